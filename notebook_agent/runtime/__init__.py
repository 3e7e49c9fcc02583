"""Holds a run or a chat: takes its lease, catches up, applies a command, and drives it."""
