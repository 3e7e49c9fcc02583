"""Verdicts on finished runs, and on the suite that makes them."""
