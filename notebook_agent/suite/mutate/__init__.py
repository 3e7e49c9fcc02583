"""`mutate`: the changes that no case notices."""
