"""Writes runs, contracts and definitions into the files of the project."""
