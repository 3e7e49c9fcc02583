"""Values, JSON, YAML, files and limits."""
