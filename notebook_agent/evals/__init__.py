"""Measures how good the answers are, and keeps scorecards that CI can check with no key."""
