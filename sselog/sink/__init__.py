"""The queue, its writer thread, and the files they keep."""
