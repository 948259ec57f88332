"""Two facts under one heading share words that say nothing of how alike they are."""

import re

from kgguard._citation import SEPARATOR, innermost

_BOUNDARY = re.compile(rf"{SEPARATOR}|[.:?!] |[。：？！] ?")


def shared_context(one: str, other: str, context: int = 0) -> int:
    """How many characters of context both begin with. Each keeps some words of its own.

    The first `context` characters of `one` are known to be context, and so are its headings.
    """
    most = max(context, len(one) - len(innermost(one)))
    if not most:
        return 0
    ends = (found.end() for found in _BOUNDARY.finditer(one, 0, most))
    shared = (end for end in ends if other.startswith(one[:end]))
    return max((end for end in shared if end < min(len(one), len(other))), default=0)


def comparable(one: str, other: str, context: int = 0) -> tuple[str, str]:
    """The two without the context that they share, or the headings that only one has."""
    if (SEPARATOR in one) != (SEPARATOR in other):
        return innermost(one), innermost(other)
    cut = shared_context(one, other, context)
    return one[cut:], other[cut:]
