"""Searches for a better prompt, judges it on held-out rows, and saves it."""
