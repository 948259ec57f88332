"""The checks of `kg doctor` and `kg verify`."""
