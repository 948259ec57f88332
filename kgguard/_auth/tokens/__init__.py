"""Bearer tokens and OAuth access tokens."""
