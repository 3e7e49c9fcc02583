"""Many rows at a time, and table files."""
