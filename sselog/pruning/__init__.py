"""What `sselog prune` does: it reads a log or an export to decide, and the sink rewrites it."""
