"""Joins a table's parts over pages, and tells which cells are headers."""

from collections.abc import Sequence

from kgguard._features.documents.readers.pdf.model import (
    Element,
    Grid,
    GridCell,
    Line,
    Segment,
    is_marker,
)
from kgguard._features.documents.readers.pdf.paragraphs import Passage

_Row = list[GridCell]
# Enough rows to show how a table is set, however long it is.
_SAMPLE = 50


def joined(found: Sequence[Passage | Grid]) -> list[Passage | Grid]:
    """A table that goes on over a page is one table, without its repeated header."""
    kept: list[Passage | Grid] = []
    for each in found:
        last = kept[-1] if kept else None
        if not (isinstance(each, Grid) and isinstance(last, Grid) and _append(last, each)):
            kept.append(each)
    return kept


def with_stray_rows(elements: Sequence[Element]) -> list[Element]:
    """A row that is alone on its page looks like a line, until it is seen beside its table."""
    found = list(elements)
    for at, line in enumerate(elements):
        if not isinstance(line, Line) or not line.parts or is_marker(line.parts[0].text):
            continue
        for table in (*elements[max(0, at - 1) : at], *elements[at + 1 : at + 2]):
            if isinstance(table, Grid) and abs(table.page - line.frame.page) == 1:
                cells = [GridCell([Line(part, line.frame)]) for part in line.parts]
                text = line.content
                row = Grid(
                    [cells], line.frame.page, text.left, text.top, text.right, text.bottom, 0
                )
                if _fit(row, table):
                    found[at] = row
    return found


def _extents(table: Grid) -> list[tuple[float, float]]:
    """How far the text of each column reaches. Empty if a column has none, or cells are merged."""
    if any(cell.rows * cell.columns > 1 for row in table.rows[-_SAMPLE:] for cell in row):
        return []
    columns = [_content(list(cells)) for cells in zip(*table.rows[-_SAMPLE:], strict=False)]
    if not all(columns):
        return []
    return [(min(e.left for e in column), max(e.right for e in column)) for column in columns]


def _fit(part: Grid, table: Grid) -> bool:
    """Gives a part the columns of its table, where some are empty on the part's page."""
    columns, own = _extents(table), _extents(part)
    if not columns or not own:
        return False
    places = []
    for left, right in own:
        overlaps = [min(right, end) - max(left, start) for start, end in columns]
        if sum(overlap > 0 for overlap in overlaps) > 1 or max(overlaps) < -40:
            return False
        places.append(overlaps.index(max(overlaps)))
    if len(set(places)) < len(places):
        return False
    for row in part.rows:
        cells = dict(zip(places, row, strict=False))
        row[:] = [cells.get(at, GridCell([])) for at in range(len(columns))]
    return True


def header_rows(table: Grid) -> int:
    """How many rows at the top name the columns."""
    rows = table.rows[:_SAMPLE]
    if len(rows) < 2:
        return 0
    first = rows[0]
    tagged = [all(e.tag and e.tag.header for e in _content(row)) for row in rows[:4]]
    if tagged[0] and False in tagged and _content(first):
        return tagged.index(False)
    count = 0
    while count < min(3, len(rows) - 1) and _stands_out(rows[count], rows[count + 1 :]):
        count += 1
        if all(cell.rows == cell.columns == 1 for cell in rows[count - 1]):
            break
    if count:
        return count
    # In a plain table, a wrong header would be attached to every row, so it needs evidence.
    texts = _texts(first)
    if any(len(t) > 40 or t.endswith((":", ".")) or any(map(str.isdigit, t)) for t in texts):
        return 0
    if has_row_headers(rows):
        return 0
    figures = len(rows) > 2 and all(
        any(map(str.isdigit, _texts(row)[-1])) for row in rows[1:] if row
    )
    return int(len(first) > 2 or figures or table.ruled_header)


def has_row_headers(rows: Sequence[_Row]) -> bool:
    """Whether the first column alone is bold."""
    firsts = [each for row in rows for each in _content(row[:1])]
    others = [each for row in rows for each in _content(row[1:])]
    return bool(firsts) and all(e.bold for e in firsts) and not all(e.bold for e in others)


def _content(row: _Row) -> list[Segment]:
    return [line.content for cell in row for line in cell.lines]


def _texts(row: _Row) -> list[str]:
    return [" ".join(each.text for each in _content([cell])) for cell in row]


def _stands_out(row: _Row, below: Sequence[_Row]) -> bool:
    own = [each for each in _content(row) if any(map(str.isalnum, each.text))]
    rest = [each for other in below[:4] for each in _content(other)]
    return bool(own) and any(
        all(getattr(each, style) for each in own) and not all(getattr(each, style) for each in rest)
        for style in ("bold", "shaded", "stressed")
    )


def _append(table: Grid, part: Grid) -> bool:
    widths = [sum(cell.columns for cell in each.rows[0]) for each in (table, part)]
    elsewhere = part.page == table.page + 1 or (
        part.page == table.page and part.shift > table.shift
    )
    if not elsewhere or (widths[0] != widths[1] and not _fit(part, table)):
        return False
    rows = part.rows
    repeated, most = 0, min(len(rows), header_rows(table) or 1)
    while repeated < most and _texts(rows[repeated]) == _texts(table.rows[repeated]):
        repeated += 1
    if not repeated and all(each.bold for each in _content(rows[0])) and len(_content(rows[0])) > 1:
        return False
    rows = rows[repeated:]
    if rows and len(rows[0]) == len(table.rows[-1]) and _is_rest_of(table.rows[-1], rows[0]):
        for cell, rest in zip(table.rows[-1], rows.pop(0), strict=True):
            cell.lines += rest.lines
    table.rows += rows
    table.page, table.shift = part.page, part.shift
    return True


def _is_rest_of(above: _Row, row: _Row) -> bool:
    """Whether the page broke inside a row."""
    texts = _texts(row)
    runs_on = any(
        b[:1].islower() and a[:1].isupper() and " " in a and a[-1] not in ".!?"
        for a, b in zip(_texts(above), texts, strict=True)
    )
    return all(cell.rows == 1 for cell in row) and (not texts[0] or runs_on)
