"""One package for each feature. A feature owns its operations, models and helpers."""
