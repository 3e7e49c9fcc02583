"""Events, state and every rule. It has no clock and runs no user code. Approvers hold only for live runs."""
