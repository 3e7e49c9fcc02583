"""Events, state and every rule. It has no clock, runs no user code, and does not know live from offline."""
