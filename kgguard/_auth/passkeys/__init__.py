"""Passkeys: the WebAuthn ceremonies, and the sessions that they open."""
