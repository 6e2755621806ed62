"""Ties each call to its turn, its agent and its tags."""
