"""`forget` and `prune`: takes ended runs off the disk."""
