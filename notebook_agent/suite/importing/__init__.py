"""`import`: conversations that were logged elsewhere become golden traces."""
