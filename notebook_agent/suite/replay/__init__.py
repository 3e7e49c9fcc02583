"""Plays cases and golden traces, and judges them against their expectations and contracts."""
