"""Templates and conditions."""
