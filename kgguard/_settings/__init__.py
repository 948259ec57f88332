"""The configuration file: its YAML, its sections, and redirects from migrated paths."""
