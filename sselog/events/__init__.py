"""An event, its values, its size, its session and its envelope. Nothing here does I/O."""
