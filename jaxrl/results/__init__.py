"""Finished runs, and how they are shown."""
