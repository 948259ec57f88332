"""The sections of the configuration file: every key, its type and its default."""
