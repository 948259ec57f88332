"""Finding the files in the workspace that still hold erased text."""
