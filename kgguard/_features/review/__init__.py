"""The queue: reviewing, approving, rejecting and applying proposals."""
