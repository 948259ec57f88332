"""A reader for each format. Each gives blocks, and has no rule about what they mean."""
