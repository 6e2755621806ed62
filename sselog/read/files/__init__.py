"""From paths to records: find the files, decode them, and parse the lines that are wanted."""
