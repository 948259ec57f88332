"""Decides whether text of one colour can be seen on another."""

from collections.abc import Iterable

# Out of 255, in the channel that differs most. Word's palest usable grey, D9D9D9, differs by 38.
_LEAST_CONTRAST = 32


def is_invisible(ink: Iterable[float], paper: Iterable[float]) -> bool:
    """Each colour is its red, green and blue, from 0 to 255."""
    return all(abs(one - other) < _LEAST_CONTRAST for one, other in zip(ink, paper, strict=True))
