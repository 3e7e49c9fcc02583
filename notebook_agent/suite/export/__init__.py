"""`export`: what cells define goes into the project's files."""
