"""A thin client of `kg service`. It holds keys, files and a pin, and opens no workspace."""
