"""Anchors: checkpoints published to witnesses, a timestamp authority, or a folder."""

from kgguard._anchors.files import latest_witnessed

__all__ = ["latest_witnessed"]
