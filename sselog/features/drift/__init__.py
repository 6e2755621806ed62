"""Whether a running process still has the configuration that a restart would give it."""
