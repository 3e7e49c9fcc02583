"""Answers from the model and from real functions."""
