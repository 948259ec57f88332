"""Puts a page in reading order: down each column, and across what spans them."""

from collections import Counter
from itertools import groupby, pairwise
from statistics import median

from kgguard._features.documents.readers.pdf import grids, model
from kgguard._features.documents.readers.pdf.model import (
    Element,
    Frame,
    Grid,
    Page,
    Segment,
    bands,
    drawn_together,
    rows,
)

_Placed = Segment | Grid
_MOST_GUTTERS = 12
_MOST_SPLITS = 24


def in_reading_order(page: Page) -> list[Element]:
    """The page's lines and tables."""
    tables, segments = grids.ruled_tables(page)
    tagged, segments = grids.tagged_tables(segments, page.number)
    placed: list[_Placed] = [*tables, *tagged, *segments]
    if not placed:
        return []
    left, right = min(each.left for each in placed), max(each.right for each in placed)
    # A page of short lines does not show its right margin, which is seldom over twice the left.
    right = max(right, page.width - 2 * left)
    return _ordered(placed, page, Frame(page.number, left, right), _MOST_SPLITS)


def _ordered(placed: list[_Placed], page: Page, frame: Frame, splits: int) -> list[Element]:
    found = bands(placed)
    if splits and (best := _widest_gutter(found)):
        start, end, gutter = best
        run = [each for band in found[start:end] for each in band]
        sides = [e for e in run if e.left < gutter], [e for e in run if e.left >= gutter]
        ordered = _ordered([e for band in found[:start] for e in band], page, frame, splits - 1)
        first = min(each.left for each in sides[0])
        width = max(each.right for each in sides[0]) - first
        for side in sides:
            left, right = min(each.left for each in side), max(each.right for each in side)
            right = max(right, left + min(width, 1.3 * (right - left)))
            column = Frame(page.number, left, right, frame.shift + left - first)
            ordered += _ordered(side, page, column, splits - 1)
        below = [each for band in found[end:] for each in band]
        return ordered + _ordered(below, page, frame, splits - 1)
    elements: list[Element] = []
    by_height = sorted(placed, key=lambda each: each.top)
    for is_text, group in groupby(by_height, lambda each: isinstance(each, Segment)):
        if is_text:
            text = [each for each in group if isinstance(each, Segment)]
            elements += grids.lines_and_tables(text, frame, page.rules)
            continue
        for each in group:
            if isinstance(each, Grid):
                each.shift = frame.shift
                elements.append(each)
    return elements


def _widest_gutter(found: list[list[_Placed]]) -> tuple[int, int, float] | None:
    """The bands between which a gutter parts the most text, and where it is."""
    margin = min((band[0].left for band in found), default=0)
    lefts = Counter(int(e.left) for band in found for e in band if e.left > margin + 50)
    # Blocks set side by side, each under its own heading, may have a table right beside them.
    headed = [
        (start, end)
        for start, end in drawn_together(found)
        if len(found[start]) > 1 and all(isinstance(e, Segment) and e.bold for e in found[start])
    ]
    best, most = None, 0
    for gutter in sorted(x - 1.0 for x, _ in lefts.most_common(_MOST_GUTTERS)):
        crossed = [any(e.left < gutter < e.right for e in band) for band in found]
        for blocked, group in groupby(range(len(found)), crossed.__getitem__):
            indexes = list(group)
            if blocked:
                continue
            first, last = indexes[0], indexes[-1] + 1
            within = [(start, end) for start, end in headed if first <= start and end <= last]
            for start, end in (_trimmed(found, first, last, gutter), *within):
                run = [each for band in found[start:end] for each in band]
                if len(run) > most and _are_columns(run, gutter):
                    best, most = (start, end, gutter), len(run)
    return best


def _trimmed(found: list[list[_Placed]], start: int, end: int, gutter: float) -> tuple[int, int]:
    """Without the short lines above and below the columns, which happen not to cross the gutter."""
    right = [at for at in range(start, end) if found[at][-1].left >= gutter]
    both = [at for at in right if found[at][0].left < gutter]
    if not right:
        return start, start
    last = max(each.order for at in right for each in found[at] if each.left >= gutter)
    in_turn = all(e.order <= last for at in right for e in found[at])
    for at in range(right[-1] + 1, end):
        gap = found[at][0].top - max(each.bottom for each in found[at - 1])
        if in_turn and found[at][0].order > last and gap > 8:
            end = at
            break
    if both:
        first = min(e.order for at in range(start, end) for e in found[at] if e.left < gutter)
        while start < both[0] and found[start][0].order < first:
            start += 1
    return start, end


def _are_columns(run: list[_Placed], gutter: float) -> bool:
    """Columns and tables both have gutters. A table is drawn row by row, and its rows line up."""
    text = [each for each in run if isinstance(each, Segment)]
    left = rows(each for each in text if each.left < gutter)
    right = rows(each for each in text if each.left >= gutter)
    if len(left) < 2 or not right or all(model.is_marker(row[-1].text) for row in left):
        return False
    if right[0][0].top > left[-1][0].bottom or left[0][0].top > right[-1][0].bottom + 30:
        return False
    if grids.has_labels([each for row in left for each in row]):
        return False
    size = median(each.size for each in text)
    space = min(row[0].left for row in right) - max(row[-1].right for row in left)
    # A tab or a wide space in one line is not a gutter.
    if space < 0.5 * size or (len(right) == 1 and right[0][0].top > left[0][0].bottom):
        return False
    widths = [max(row[-1].right - row[0].left for row in side) / size for side in (left, right)]
    drawing = [each.left < gutter for each in sorted(run, key=lambda each: each.order)]
    if sum(a != b for a, b in pairwise(drawing)) == 1:
        baselines = {round(row[0].baseline) for row in left}
        level = sum(round(row[0].baseline) in baselines for row in right) > 0.8 * len(right)
        if widths[0] > 8:
            return widths[1] > 8 or (len(right) < len(left) and right[0][0].top < left[0][0].bottom)
        return not level and len(right) > 2 and widths[1] > 8
    if min(widths) < 10 or min(len(left), len(right)) < 3 or widths[0] < 0.3 * widths[1]:
        return False
    starts = [
        {round(b[0].baseline) for a, b in pairwise(side) if b[0].top - a[0].bottom > 0.6 * size}
        for side in (left, right)
    ]
    if len(starts[0] & starts[1]) > 0.6 * len(starts[0]) and len(starts[0]) < len(left) - 1:
        return False
    return all(_wraps(side) for side in (left, right))


def _wraps(side: list[list[Segment]]) -> bool:
    wrapped = sum(
        b[0].text[0].islower() and a[-1].text[-1] not in ".!?" and " " in a[-1].text
        for a, b in pairwise(side)
    )
    return wrapped >= 0.35 * len(side)
