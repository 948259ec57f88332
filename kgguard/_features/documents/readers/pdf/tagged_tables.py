"""Makes tables of the text that a PDF's tags put in cells."""

import math
from collections import defaultdict

from kgguard._features.documents.readers.pdf.model import Frame, Grid, GridCell, Segment, Tag, lines


def find(segments: list[Segment], page: int) -> tuple[list[Grid], list[Segment]]:
    """The tagged tables, and the text outside them."""
    tables: defaultdict[int, defaultdict[Tag, list[Segment]]] = defaultdict(
        lambda: defaultdict(list)
    )
    rest: list[Segment] = []
    for each in segments:
        (tables[each.tag.table][each.tag] if each.tag and each.tag.table else rest).append(each)
    found = []
    for cells in tables.values():
        inside = [each for cell in cells.values() for each in cell]
        top, bottom = min(each.top for each in inside), max(each.bottom for each in inside)
        left, right = min(each.left for each in inside), max(each.right for each in inside)
        # A table of one column, or one with other text in it, only lays out the page.
        mixed = any(top < e.baseline < bottom and left < e.left < right for e in rest if e.tag)
        if mixed or not any(tag.column for tag in cells) or not _in_order(cells):
            rest += inside
            continue
        order = min(each.order for each in inside)
        found.append(Grid(_rows(cells, page), page, left, top, right, bottom, order))
    return found, rest


def _in_order(cells: dict[Tag, list[Segment]]) -> bool:
    """Whether the tags' columns are the page's. Some writers leave out the tag of an empty cell."""
    lefts: dict[int, float] = {}
    rights: dict[int, float] = {}
    for tag, held in cells.items():
        last = tag.column + tag.columns - 1
        lefts[tag.column] = min(lefts.get(tag.column, math.inf), *(each.left for each in held))
        rights[last] = max(rights.get(last, -math.inf), *(each.right for each in held))
    return all(rights[a] < lefts[b] + 1 for a in rights for b in lefts if a < b)


def _rows(cells: dict[Tag, list[Segment]], page: int) -> list[list[GridCell]]:
    placed = {(tag.row, tag.column): tag for tag in cells}
    numbers = sorted({tag.row for tag in cells})
    width = max(tag.column + tag.columns for tag in cells)
    rights: defaultdict[tuple[int, int], float] = defaultdict(float)
    for tag, held in cells.items():
        key = tag.column, tag.columns
        rights[key] = max(rights[key], *(each.right for each in held))
    covered: set[tuple[int, int]] = set()
    rows: list[list[GridCell]] = []
    for at, row in enumerate(numbers):
        rows.append([])
        for column in range(width):
            if found := placed.get((row, column)):
                spanned = [n for n in numbers[at : at + found.rows] if n < row + found.rows]
                covered.update((n, column + x) for n in spanned for x in range(found.columns))
                frame = Frame(
                    page, min(e.left for e in cells[found]), rights[column, found.columns]
                )
                rows[-1].append(GridCell(lines(cells[found], frame), len(spanned), found.columns))
            elif (row, column) not in covered:
                rows[-1].append(GridCell([]))
    return rows
