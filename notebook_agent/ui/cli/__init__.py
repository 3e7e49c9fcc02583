"""The commands behind both the magics and the console script."""
