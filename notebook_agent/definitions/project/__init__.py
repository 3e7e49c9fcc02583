"""Finds the project, and reads and links its config, skills and cells."""
