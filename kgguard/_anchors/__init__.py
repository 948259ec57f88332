"""Anchors: checkpoints published to witnesses, a timestamp authority, or a folder."""
