"""The model services, and what a call to one costs."""
