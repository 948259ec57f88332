"""The three indexes of entries. They say where to look, and are never evidence."""
