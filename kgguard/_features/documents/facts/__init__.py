"""From blocks to facts, each with the context that makes it safe to read alone."""
