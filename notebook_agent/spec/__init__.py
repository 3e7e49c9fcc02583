"""Files and cells become frozen definitions."""
