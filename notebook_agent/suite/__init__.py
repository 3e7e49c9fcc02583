"""Judges and keeps the tests: replay, validate, coverage, mutate, save, record, rename and export."""
