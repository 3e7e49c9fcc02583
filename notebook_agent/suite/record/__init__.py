"""`record`: asks the model again for saved cases."""
