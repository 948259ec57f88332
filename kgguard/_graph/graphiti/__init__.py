"""Graphiti's own library on a Ladybug file, outside the gate."""
