"""JSON Schemas, and how a value is judged by one."""
