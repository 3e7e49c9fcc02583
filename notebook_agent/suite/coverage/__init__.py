"""`coverage`: what no case reaches, and the files that would reach it."""
