"""Works out how deep each item is, from its indent and from the kind of its number."""

from typing import NamedTuple

from kgguard._features.documents import limits
from kgguard._features.documents.readers.pdf.markers import Marker

# Indents that differ by less than these many points are the same. Numbers may be set flush right.
_SAME, _SAME_FOR_NUMBERS = 4.0, 11.0


class _Level(NamedTuple):
    indent: float
    kind: str
    number: str
    # A clause that is only a title holds the paragraphs under it, indented or not.
    titled: bool


class Depths:
    """The items that are open at one point of a document."""

    def __init__(self) -> None:
        self._open: list[_Level] = []

    def close(self) -> None:
        """Ends every list."""
        self._open.clear()

    def of_block(self, indent: float) -> int:
        """The depth of a paragraph or a table."""
        while self._open:
            last = self._open[-1]
            if indent > last.indent + (-_SAME if last.titled else _SAME):
                break
            self._open.pop()
        return len(self._open)

    def of_item(self, indent: float, marker: Marker, titled: bool, led_in: bool) -> int:
        """The depth of an item. `led_in`: the block before it ends with a colon."""
        kind = self._kind(marker)
        slack = _SAME_FOR_NUMBERS if marker.number else _SAME
        alike = [(at, level) for at, level in enumerate(self._open) if level.kind == kind]
        siblings = [at for at, level in alike if abs(level.indent - indent) < slack] or [
            at for at, level in alike if ".1" in kind or _follows(level.number, marker.number)
        ]
        if siblings:
            del self._open[siblings[-1] :]
        else:
            while self._open and not _holds(self._open[-1], indent, kind, led_in):
                self._open.pop()
                led_in = False
        del self._open[limits.DEPTH // 4 :]
        self._open.append(_Level(indent, kind, marker.number, titled))
        return len(self._open) - 1

    def _kind(self, marker: Marker) -> str:
        """(i) is a letter after (h), and a numeral elsewhere."""
        for level in reversed(self._open):
            if _follows(level.number, marker.number):
                return level.kind
            if level.kind == marker.kind:
                break
        return marker.kind


def _follows(before: str, number: str) -> bool:
    if not number or len(before) != len(number):
        return False
    return [ord(b) - ord(a) for a, b in zip(before, number, strict=True) if a != b] == [1]


def _holds(parent: _Level, indent: float, kind: str, led_in: bool) -> bool:
    decimal = all(set(each) <= set("1.") for each in (parent.kind, kind))
    if decimal and len(kind) > len(parent.kind):
        return True
    if abs(indent - parent.indent) > _SAME:
        return indent > parent.indent
    if decimal:
        return False
    return led_in or (bool(parent.number) and (kind != "1" or parent.kind in ("I", "A")))
