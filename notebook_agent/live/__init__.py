"""Answers from the SDK and from real actions, the SQLite store, and budgets."""
