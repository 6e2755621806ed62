"""Adapters that feed other libraries' traffic to a Recorder."""
