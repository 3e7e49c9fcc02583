"""The user's Python: marked functions and pydantic models, how they are found, called and hashed."""
