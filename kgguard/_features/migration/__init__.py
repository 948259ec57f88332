"""Moving in from graphiti-local."""
