"""Reading facts: search, look-ups, timelines and walks, for the CLI and for MCP."""
