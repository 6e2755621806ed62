"""One file for each kind of finding. Each opens with its rule, and has a pure `find`."""
