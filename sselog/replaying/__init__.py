"""Answers requests from a log, by their fingerprints."""
