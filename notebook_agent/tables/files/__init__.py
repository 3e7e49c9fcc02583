"""Reads and writes table files: CSV, workbooks, JSON Lines and Parquet."""
