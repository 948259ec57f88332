"""Limits on one document. Each is above what people bring, and is checked before the work."""

from kgguard._features.documents.blocks import Unreadable

FILE_BYTES = 1 << 28
# Of the parts of a Word or Excel file that hold text. Pictures are never unpacked.
UNPACKED_BYTES = 1 << 28
PAGES = 5_000
CELLS = 500_000
DEPTH = 64
FACTS = 100_000


def too_deep() -> Unreadable:
    """The error for nesting past the limit."""
    return Unreadable(
        f"is nested more than {DEPTH} levels deep; flatten its lists, quotes and tables"
    )


def too_many(most: int, what: str) -> Unreadable:
    """The error for a file that holds more of something than its limit."""
    return Unreadable(f"has more than {most:,} {what}; split it into smaller files")
