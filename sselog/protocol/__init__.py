"""Wire formats, with no I/O: SSE framing, provider dialects and their requests."""
