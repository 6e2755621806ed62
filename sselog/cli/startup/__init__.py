"""A folder for PYTHONPATH, which must hold nothing but `sitecustomize`."""
