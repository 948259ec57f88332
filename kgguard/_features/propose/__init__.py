"""Proposing facts and retirements, and checking them first."""
