"""Finds tables whose cells are ruled, with their merged cells."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

from kgguard._features.documents.readers.pdf import alignment
from kgguard._features.documents.readers.pdf.model import (
    Frame,
    Grid,
    GridCell,
    Page,
    Rect,
    Segment,
    lines,
)

# Rules this close are one rule, as in a double border.
_SNAP = 3.5
# More than this is a drawing. Any table in it is still found by its alignment.
_MOST_RULES = 600


def find(page: Page) -> tuple[list[Grid], list[Segment]]:
    """The page's ruled tables, and the text outside them."""
    across = _joined(r for r in page.rules if r.right - r.left > r.bottom - r.top)
    down = _joined(_flipped(r) for r in page.rules if r.right - r.left <= r.bottom - r.top)
    down = [_flipped(rule) for rule in down]
    tables, rest = [], page.segments
    if len(across) + len(down) <= _MOST_RULES:
        for level, upright in _lattices(across, down):
            if found := _table(level, upright, rest, page):
                tables.append(found[0])
                rest = found[1]
    return tables, rest


def _flipped(rule: Rect) -> Rect:
    return Rect(rule.top, rule.left, rule.bottom, rule.right)


def _snapped(values: Iterable[float]) -> list[float]:
    kept: list[float] = []
    for value in sorted(values):
        if not kept or value - kept[-1] > _SNAP:
            kept.append(value)
    return kept


def _joined(rules: Iterable[Rect]) -> list[Rect]:
    """Level rules, with the pieces that each cell draws made whole."""
    pieces = list(rules)
    levels = _snapped(rule.top for rule in pieces)
    whole: list[Rect] = []
    for y, left, right in sorted(
        (levels[bisect_right(levels, r.top) - 1], r.left, r.right) for r in pieces
    ):
        if whole and whole[-1].top == y and left <= whole[-1].right + _SNAP:
            whole[-1] = whole[-1]._replace(right=max(right, whole[-1].right))
        else:
            whole.append(Rect(left, y, right, y))
    return whole


def _lattices(across: list[Rect], down: list[Rect]) -> list[tuple[list[Rect], list[Rect]]]:
    """The groups of rules that touch, smallest first."""
    groups: list[tuple[set[Rect], list[Rect]]] = []
    for wall in down:
        level = {
            rule
            for rule in across
            if rule.left - _SNAP <= wall.left <= rule.right + _SNAP
            and wall.top - _SNAP <= rule.top <= wall.bottom + _SNAP
        }
        touching = [group for group in groups if group[0] & level]
        groups = [group for group in groups if not group[0] & level]
        walls = [wall, *(each for group in touching for each in group[1])]
        groups.append((level.union(*(group[0] for group in touching)), walls))
    found = [(sorted(level), walls) for level, walls in groups if level]
    return sorted(found, key=lambda group: -max(r.right - r.left for r in group[0]))


def _table(
    across: list[Rect], down: list[Rect], segments: list[Segment], page: Page
) -> tuple[Grid, list[Segment]] | None:
    xs = _snapped(
        [*(r.left for r in down), min(r.left for r in across), max(r.right for r in across)]
    )
    ys = _snapped([*(r.top for r in across), min(r.top for r in down), max(r.bottom for r in down)])
    height, width = len(ys) - 1, len(xs) - 1
    # One tall row is a frame around columns of text.
    if width < 2 or height < 1 or (height == 1 and ys[1] - ys[0] > page.height / 2):
        return None
    walls = _edges([_flipped(rule) for rule in down], xs, ys)
    floors = _edges(across, ys, xs)
    owner: dict[tuple[int, int], tuple[int, int]] = {}
    spans: dict[tuple[int, int], tuple[int, int]] = {}
    for row in range(height):
        for column in range(width):
            if (row, column) in owner:
                continue
            right, below = column + 1, row + 1
            while right < width and (right, row) not in walls and (row, right) not in owner:
                right += 1
            while below < height and not any((below, x) in floors for x in range(column, right)):
                below += 1
            spans[row, column] = below - row, right - column
            owner.update(
                {(y, x): (row, column) for y in range(row, below) for x in range(column, right)}
            )
    held: defaultdict[tuple[int, int], list[Segment]] = defaultdict(list)
    rest: list[Segment] = []
    for each in segments:
        row = bisect_left(ys, each.baseline - 0.3 * each.size) - 1
        column = bisect_left(xs, min(each.left + 4, (each.left + each.right) / 2)) - 1
        (held[owner[row, column]] if (row, column) in owner else rest).append(each)
    if len({column for _, column in held}) < 2 and (not held or ys[0] > page.height / 5):
        return None
    inside = [each for cell in held.values() for each in cell]
    table: list[list[GridCell]] = [[] for _ in range(height)]
    for (row, column), (tall, wide) in spans.items():
        frame = Frame(page.number, xs[column], xs[column + wide] - 6)
        table[row].append(GridCell(lines(held.get((row, column), ()), frame), tall, wide))
    if height <= 3 and len(spans) == height * width:
        table = [part for cells in table for part in alignment.unruled_rows(cells)]
    order = min(each.order for each in inside)
    return Grid(table, page.number, xs[0], ys[0], xs[-1], ys[-1], order), rest


def _edges(rules: list[Rect], levels: list[float], stops: list[float]) -> set[tuple[int, int]]:
    """Each level, with each interval between stops along which it is ruled."""
    middles = [(stops[at] + stops[at + 1]) / 2 for at in range(len(stops) - 1)]
    return {
        (bisect_right(levels, rule.top) - 1, at)
        for rule in rules
        for at in range(bisect_left(middles, rule.left), bisect_right(middles, rule.right))
    }
