"""Random sequences of live work, judged by an oracle that knows only the public API."""
