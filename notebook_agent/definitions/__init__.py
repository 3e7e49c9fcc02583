"""Config, skills, schemas, templates, conditions and marked functions, and finding the project."""
