"""Agents over HTTP. It needs the `http` extra."""
