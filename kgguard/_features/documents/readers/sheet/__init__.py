"""From a grid of cells to blocks: titles, header rows, tables and notes.

A grid seldom says which row is its header, so that is judged from evidence. A wrong header makes
false facts, and a missing one only makes poorer facts. So a row that looks like data is never a
header, and a table that has a header keeps it until there is evidence of another.
"""

from collections.abc import Sequence
from dataclasses import replace

from kgguard._features.documents.blocks import Block, Heading
from kgguard._features.documents.readers.sheet.grid import Area, Budget, Entry, Hints, Line, Look
from kgguard._features.documents.readers.sheet.headers import with_header
from kgguard._features.documents.readers.sheet.panels import boxed, panels_of
from kgguard._features.documents.readers.sheet.scanner import Scanner

__all__ = ["Area", "Budget", "Entry", "Hints", "Line", "Look", "blocks", "with_header"]


def blocks(lines: Sequence[Line], hints: Hints, budget: Budget) -> list[Block]:
    """The grid's blocks in reading order. The caller has spent the budget for its entries."""
    found: list[Block] = []
    sizes: dict[Heading, float] = {}
    for panel, beside in panels_of(lines, hints):
        scanned = Scanner(panel, hints, budget, sizes).scan()
        found += boxed(scanned) if beside else scanned
    return _under_sheet_title(found, sizes)


def _under_sheet_title(found: list[Block], sizes: dict[Heading, float]) -> list[Block]:
    """The first title governs later ones only if it is the largest: they may be its opposites."""
    tops = [block for block in found if isinstance(block, Heading) and block.level == 1]
    if len(tops) < 2 or tops[0] is not found[0]:
        return found
    if any(sizes[top] >= sizes[tops[0]] for top in tops[1:]):
        return found
    later = found.index(tops[1])
    return found[:later] + [
        replace(block, level=block.level + 1) if isinstance(block, Heading) else block
        for block in found[later:]
    ]
