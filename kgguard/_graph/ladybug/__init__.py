"""The graph in an embedded Ladybug file."""
