"""Answers from fixtures, and a store in memory."""
