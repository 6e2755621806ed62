"""Keeps text out of the log: redaction across deltas, the text-free mode, request shapes."""
