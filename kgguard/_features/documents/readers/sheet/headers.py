"""Finds the header of a table in a document, where the author did not mark one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kgguard._features.documents.blocks import Paragraph, Row
from kgguard._features.documents.readers.sheet.evidence import SAMPLE, Evidence, header_evidence
from kgguard._features.documents.readers.sheet.grid import Entry, Line, Look, right_of
from kgguard._features.documents.tables import flattened


def with_header(rows: Sequence[Row]) -> tuple[Row, ...]:
    """The first row under any title is the header, unless it looks like data or like a form."""
    lines = list(_lines(rows[:SAMPLE]))
    width = max(map(right_of, lines), default=0) + 1
    while lines and lines[0].entries[0].columns == width > 1:
        del lines[0]
    marked = list(rows)
    for at, line in enumerate(lines[:-1]):
        # One filled cell is a label whose value is empty.
        is_label = len(line.entries) == 1 and right_of(line) == 0 < width - 1
        if is_label or header_evidence(line, lines[at + 1 :]) == Evidence.DATA:
            break
        cells = tuple(replace(cell, header=True) for cell in rows[line.row].cells)
        marked[line.row] = Row(cells, line.place)
        # More headers follow only a row that groups columns.
        if not any(_is_divided(entry, lines[at + 1]) for entry in line.entries):
            break
    return tuple(marked)


def _is_divided(entry: Entry, below: Line) -> bool:
    return sum(0 <= each.column - entry.column < entry.columns for each in below.entries) > 1


def _lines(rows: Sequence[Row]) -> Iterator[Line]:
    # By its first column: the last row that a cell covers, and the column after it.
    reaching: dict[int, tuple[int, int]] = {}
    for number, row in enumerate(rows):
        entries, column = [], 0
        for cell in row.cells:
            while column in reaching and reaching[column][0] >= number:
                column = reaching[column][1]
            reaching[column] = number + cell.rows - 1, column + cell.columns
            if text := flattened(cell.blocks):
                bold = all(each.emphasised for each in cell.blocks if isinstance(each, Paragraph))
                entries.append(Entry(column, text, Look(bold), cell.rows, cell.columns))
            column += cell.columns
        if entries:
            yield Line(number, row.place, tuple(entries))
