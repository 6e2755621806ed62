"""What the commands draw on a terminal. Logged text is made safe in `terminal`."""
