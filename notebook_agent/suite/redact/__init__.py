"""Stand-ins for the values that must stay out of saved cases."""
