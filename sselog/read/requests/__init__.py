"""What was sent to a model: finding a call, rebuilding its request, and comparing two."""
