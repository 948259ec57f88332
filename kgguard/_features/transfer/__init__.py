"""Snapshots: exporting, restoring, and adopting a graph that Graphiti wrote."""
