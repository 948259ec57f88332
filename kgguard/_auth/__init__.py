"""The ways to log in. Each is an `Authenticator`."""
