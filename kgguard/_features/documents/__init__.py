"""Documents: reading them, turning them into cited facts, and following their versions."""
