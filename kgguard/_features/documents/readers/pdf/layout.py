"""Puts a page in reading order: down each column, and across what spans them.

Its tables are found by their rules, by their tags, or by the white space between columns.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby, pairwise, product
from statistics import median

from kgguard._features.documents.readers.pdf import model
from kgguard._features.documents.readers.pdf.model import (
    Element,
    Frame,
    Grid,
    GridCell,
    Page,
    Rect,
    Segment,
    Tag,
    bands,
    drawn_together,
    lines,
    rows,
)

_Placed = Segment | Grid
_MOST_GUTTERS = 12
_MOST_SPLITS = 24

# Rules this close are one rule, as in a double border.
_SNAP = 3.5
# More than this is a drawing. Any table in it is still found by its alignment.
_MOST_RULES = 600

_Band = list[Segment]
_Columns = list[tuple[float, float]]


def in_reading_order(page: Page) -> list[Element]:
    """The page's lines and tables."""
    tables, segments = _ruled_tables(page)
    tagged, segments = _tagged_tables(segments, page.number)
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
            elements += _lines_and_tables(text, frame, page.rules)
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
    if _has_labels([each for row in left for each in row]):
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


def _ruled_tables(page: Page) -> tuple[list[Grid], list[Segment]]:
    """The page's ruled tables, and the text outside them."""
    across = _joined(r for r in page.rules if r.right - r.left > r.bottom - r.top)
    down = _joined(_flipped(r) for r in page.rules if r.right - r.left <= r.bottom - r.top)
    down = [_flipped(rule) for rule in down]
    tables, rest = [], page.segments
    if len(across) + len(down) <= _MOST_RULES:
        for level, upright in _lattices(across, down):
            if found := _ruled_table(level, upright, rest, page):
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


def _ruled_table(
    across: list[Rect], down: list[Rect], segments: list[Segment], page: Page
) -> tuple[Grid, list[Segment]] | None:
    ends = min(r.left for r in across), max(r.right for r in across)
    xs = _snapped([*(r.left for r in down), *ends])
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
            owner |= dict.fromkeys(product(range(row, below), range(column, right)), (row, column))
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
        table = [part for cells in table for part in _unruled_rows(cells)]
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


def _tagged_tables(segments: list[Segment], page: int) -> tuple[list[Grid], list[Segment]]:
    """The tagged tables, and the text outside them."""
    tables: dict[int, dict[Tag, list[Segment]]] = defaultdict(lambda: defaultdict(list))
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
        found.append(Grid(_tagged_rows(cells, page), page, left, top, right, bottom, order))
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


def _tagged_rows(cells: dict[Tag, list[Segment]], page: int) -> list[list[GridCell]]:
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


def _lines_and_tables(segments: list[Segment], frame: Frame, rules: list[Rect]) -> list[Element]:
    """The lines and tables of one column of a page."""
    found = _tall_rows(bands(segments))
    elements: list[Element] = []
    at = 0
    while at < len(found):
        end = _extent(found, at) if _has_cells(found[at]) else at
        if end > at and (table := _aligned_table(found[at:end], frame, rules)):
            elements.append(table)
            at = end
        else:
            elements += lines(_with_marker_first(found[at]), frame)
            at += 1
    return elements


def _unruled_rows(cells: list[GridCell]) -> list[list[GridCell]]:
    """The rows of a ruled row, in a table that rules its columns but not each of its rows."""
    baselines = {tuple(round(line.content.baseline) for line in cell.lines) for cell in cells}
    if (
        len(baselines) > 1
        or len(cells[0].lines) < 2
        or any(
            all(line.content.text[0].islower() for line in cell.lines[1:])
            != cell.lines[0].content.text[0].islower()
            for cell in cells
        )
        or all(cell.lines[0].content.bold for cell in cells)
    ):
        return [cells]
    return [[GridCell([cell.lines[at]]) for cell in cells] for at in range(len(cells[0].lines))]


def _has_labels(segments: list[Segment]) -> bool:
    """Whether a narrow column of words stands before the rest, as the labels of rows do."""
    words = [each for each in segments if not model.is_marker(each.text)]
    columns = _columns(words)
    if len(columns) < 2 or columns[0][1] - columns[0][0] > 8 * segments[0].size:
        return False
    labels = [each for each in words if each.left <= columns[0][1]]
    rest = [each for each in words if each.left > columns[0][1]]
    # A short heading over an indented list is above its text, where a label is beside it.
    beside = any(band[0].left <= columns[0][1] < band[-1].left for band in bands(words))
    return beside or (
        min(each.top for each in labels) > min(each.bottom for each in rest)
        and not any(each.bold for each in labels)
    )


def _tall_rows(found: list[_Band]) -> list[_Band]:
    """Joins the bands of a row that has a short label and cells of several paragraphs.

    White space does not show where such a row ends, but it is drawn whole before the next.
    """
    joined: list[_Band] = []
    label_edge = math.inf
    for group in (found[start:end] for start, end in drawn_together(found)):
        row = sorted((each for band in group for each in band), key=lambda each: each.left)
        columns = _columns(_words(row))
        labels = [each for each in _words(row) if each.left < columns[0][1]]
        tall = len(columns) > 1 and len(group) > len(labels) and len(labels) <= 2
        if row[0].left > label_edge and _gap(joined[-1], row) < 1.5 * row[0].size:
            joined[-1] = sorted(joined[-1] + row, key=lambda each: each.left)
        else:
            joined += [row] if tall else group
            label_edge = columns[0][1] if tall else math.inf
    return joined


def _with_marker_first(band: _Band) -> _Band:
    """A clause's number in a cell of its own may be centred beside the clause's lines."""
    if len(band) > 2 and model.is_marker(band[0].text) and band[0].right < band[1].left:
        band[0].baseline = min(each.baseline for each in band)
    return band


def _under_headers(columns: _Columns, found: list[_Band]) -> _Columns:
    """A centred header may be clear of the short cells under it, and is still of their column."""

    def holds(column: tuple[float, float], bands: list[_Band]) -> bool:
        return any(column[0] <= each.left <= column[1] for band in bands for each in band)

    columns = list(columns)
    for header in [each for each in columns if not holds(each, found[1:])]:
        at = bisect_right(columns, (header[0], math.inf)) - 1
        beside = (n for n in (at - 1, at + 1) if 0 <= n < len(columns))
        near = [n for n in beside if not holds(columns[n], found[:1])]
        if near:
            other = min(
                near, key=lambda n: max(columns[n][0] - header[1], header[0] - columns[n][1])
            )
            first, second = sorted((at, other))
            columns[first : second + 1] = [(columns[first][0], columns[second][1])]
    return columns


def _columns(segments: Iterable[Segment], known: Iterable[tuple[float, float]] = ()) -> _Columns:
    columns: _Columns = []
    for left, right in sorted([*known, *((each.left, each.right) for each in segments)]):
        if columns and left < columns[-1][1] + 1.5:
            columns[-1] = columns[-1][0], max(right, columns[-1][1])
        else:
            columns.append((left, right))
    return columns


def _words(band: _Band) -> _Band:
    return [each for each in band if each.text not in model.BULLETS]


def _has_cells(band: _Band) -> bool:
    """Whether it has two cells. An item's marker and its text are not two."""
    cells = _words(band)
    count = len(_columns(cells))
    if count == 2 and model.is_marker(cells[0].text) and cells[1].text[0] not in "☐☑☒":
        return False
    return count > 1


def _gap(above: _Band, below: _Band) -> float:
    return min(each.top for each in below) - max(each.bottom for each in above)


def _extent(found: list[_Band], start: int) -> int:
    """The end of the bands that keep to the columns of the first."""
    columns = _columns(_words(found[start]))
    size, end, widest = found[start][0].size, start + 1, 0.0
    for at in range(start + 1, len(found)):
        band, gap = _words(found[at]), _gap(found[at - 1], found[at])
        wider = _columns(band, columns)
        lefts = [left for left, _ in wider]
        kept = len({bisect_right(lefts, left) for left, _ in columns}) == len(columns)
        allowed = 1.5 * max(widest, size) if at > start + 2 else 3 * size
        if not band or not kept or gap > allowed:
            break
        if band[0].size > 1.15 * size or at - end > 12:
            break
        alone = len(_columns(band)) == 1 and band[0].left < columns[0][1]
        if not alone:
            if at > end and gap > 0.6 * size and found[at - 1][0].text.endswith((":", ".")):
                break
            end, widest = at + 1, max(widest, gap)
        elif at == end and gap < 0.5 * size and (band[0].text[0].islower() or gap < widest - 1.5):
            end = at + 1
        columns = wider
    return end


def _aligned_table(found: list[_Band], frame: Frame, rules: list[Rect]) -> Grid | None:
    segments = [each for band in found for each in band]
    columns = _under_headers(_columns(_words(segments)), found)
    rights = [right for _, right in columns[:-1]]

    def column(segment: Segment) -> int:
        return bisect_right(rights, segment.left)

    full = [band for band in found if len({column(each) for each in _words(band)}) > 1]
    size = segments[0].size
    widest = max((b[0] - a[1] for a, b in pairwise(columns)), default=0)
    height = len(rows(segments))
    if len(columns) < 2 or (len(full) < 2 and height < 4 and (height < 2 or widest < 1.5 * size)):
        return None
    # The wide spaces of justified lines may fall under each other by chance.
    if widest < 1.5 * size:
        cells = [
            [e for band in found for e in _words(band) if column(e) == at]
            for at in range(1, len(columns))
        ]
        uneven = len(full) == height == 2 and len(full[0]) != len(full[1])
        if uneven or not all(map(_aligned, cells)):
            return None
    table, ruled = [], _ruled(found, columns, rules)
    for group in _aligned_rows(found, columns, ruled):
        cells = [[each for each in group if column(each) == at] for at in range(len(columns))]
        frames = (Frame(frame.page, *edges) for edges in columns)
        table.append([GridCell(held) for held in map(lines, cells, frames)])
    top, bottom = found[0][0].top, found[-1][0].bottom
    left, right = columns[0][0], columns[-1][1]
    ruled_header = len(ruled) > 1 and ruled[0] and not any(ruled[1:])
    return Grid(table, frame.page, left, top, right, bottom, 0, frame.shift, ruled_header)


def _aligned(cells: list[Segment]) -> bool:
    """Whether two cells of a column share a left edge or a centre, or are all short."""
    firsts = [row[0] for row in rows(cells)]
    return all(len(each.text) < 12 for each in cells) or any(
        abs(a.left - b.left) < 0.5 or abs(a.left + a.right - b.left - b.right) < 1
        for a, b in pairwise(firsts)
    )


def _ruled(found: list[_Band], columns: _Columns, rules: list[Rect]) -> list[bool]:
    """Whether a rule runs between each band and the next."""
    left, right = columns[0]
    levels = sorted(rule.top for rule in rules if rule.left < left + 2 and rule.right > right - 2)
    return [
        bisect_right(levels, max(each.bottom for each in above) + 0.5)
        < bisect_right(levels, min(each.top for each in below))
        for above, below in pairwise(found)
    ]


def _runs_on(above: _Band, band: _Band, columns: _Columns) -> bool:
    """Whether a cell of prose fills its column and goes on in this band."""
    return any(
        abs(a.left - b.left) < 1
        and b.text[0].islower()
        and a.text[-1].isalpha()
        and a.text.count(" ") > 4
        and a.text.split()[0] != b.text.split()[0]
        and any(0 <= right - a.right < 0.15 * (right - left) for left, right in columns)
        for a in above[-len(columns) :]
        for b in band
    )


def _aligned_rows(found: list[_Band], columns: _Columns, ruled: list[bool]) -> list[_Band]:
    """Joins the bands of a row whose cells wrap."""
    edge = columns[0][1]
    gaps = [_gap(above, below) for above, below in pairwise(found)]
    tight = min([*gaps, 0.6 * found[0][0].size])
    spaced = [rule or gap > tight + 1.5 for rule, gap in zip(ruled, gaps, strict=True)]
    parted = ruled if sum(ruled) > 1 else spaced
    # One wide gap or rule sets off the header, and says nothing of the other rows.
    trusted = any(parted[1:]) and not all(parted)
    groups = [list(found[0])]
    for band, apart, rule in zip(found[1:], parted, ruled, strict=True):
        opens = band[0].left < edge and any(each.left < edge for each in groups[-1])
        first = min(groups[-1], key=lambda each: (each.left >= edge, each.baseline))
        wrapped = band[0].text[0].islower() and not first.text[0].islower()
        complete = len(_columns(band)) == len(columns)
        if band[0].left > edge and len(_columns(_words(band))) == 1 and len(groups) > 1:
            # A cell's second paragraph.
            new = rule
        elif trusted:
            new = apart or (opens and complete and not any(e.text[0].islower() for e in band))
        elif all(parted):
            new = band[0].left < edge or not band[0].text[0].islower()
        else:
            fresh = complete and not any(each.text[0].islower() for each in band[1:])
            wrapped = wrapped or (any(parted) and _runs_on(groups[-1], band, columns))
            new = apart or (opens and (not wrapped or fresh or first.bold != band[0].bold))
        under_header = (
            len(groups) == 1 and all(each.bold for each in groups[0]) and not band[-1].bold
        )
        if new or under_header or (opens and len(rows(band)) > 3):
            groups.append([])
        groups[-1] += band
    return groups
