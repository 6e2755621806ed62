"""The parts of the Recorder."""
