"""Collects a table's rows, and lays them out as cells."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from itertools import pairwise

from kgguard._features.documents.blocks import (
    Block,
    Cell,
    Paragraph,
    Row,
    Table,
    Unread,
)
from kgguard._features.documents.readers.sheet.evidence import SAMPLE, is_form, is_label
from kgguard._features.documents.readers.sheet.grid import Area, Budget, Line, left_of, right_of

_EMPTY = Cell(())


@dataclass
class Draft:
    """A table that may still gain rows."""

    header: list[Line]
    left: int
    right: int
    area: Area | None = None
    body: list[Line] = field(default_factory=list)
    # The last row that one of its cells covers.
    bottom: int = 0

    def add(self, line: Line) -> None:
        self.body.append(line)
        self.cover(line)

    def cover(self, line: Line) -> None:
        self.left, self.right = min(self.left, left_of(line)), max(self.right, right_of(line))
        self.bottom = max(self.bottom, line.row + max(entry.rows for entry in line.entries) - 1)

    def holds(self, line: Line) -> bool:
        return self.left <= left_of(line) and right_of(line) <= self.right


def spread_groups(header: list[Line]) -> list[Line]:
    """A group's name that is not merged still covers the columns up to the next name."""
    spread = []
    for upper, lower in pairwise(header):
        entries = upper.entries
        if all(entry.columns == 1 for entry in entries):
            starts = {entry.column for entry in lower.entries}
            ends = [*(entry.column for entry in entries[1:]), right_of(lower) + 1]
            entries = tuple(
                entry._replace(columns=max(1, end - entry.column))
                if entry.column in starts and entry.rows == 1
                else entry
                for entry, end in zip(entries, ends, strict=True)
            )
        spread.append(replace(upper, entries=entries))
    return spread + header[-1:]


def table_of(draft: Draft, budget: Budget) -> Block:
    lines = draft.header + draft.body
    if not any(entry.text for line in draft.body for entry in line.entries):
        text = "; ".join(entry.text for line in lines for entry in line.entries if entry.text)
        why = "a header row with no data under it" if text else "a row with nothing to read"
        return Unread(why, lines[0].place, text)
    # Rows and columns in which no cell starts are left out, so distance costs nothing.
    starts = sorted({entry.column for line in lines for entry in line.entries})
    numbers = [line.row for line in lines]
    budget.spend(len(starts) * len(lines) - sum(len(line.entries) for line in lines))
    position = {column: index for index, column in enumerate(starts)}
    labelled = not draft.header and is_form(draft.body[:SAMPLE])
    covered_until = [0] * len(starts)
    rows = []
    for index, line in enumerate(lines):
        cells: list[Cell | None] = [None if index < until else _EMPTY for until in covered_until]
        labels = _labels(line) if labelled else ()
        for entry in line.entries:
            at, height, width = position[entry.column], 1, 1
            if entry.rows > 1 or entry.columns > 1:
                height = bisect_left(numbers, line.row + entry.rows, index + 1) - index
                width = bisect_left(starts, entry.column + entry.columns) - at
                cells[at : at + width] = [None] * width
                covered_until[at : at + width] = [index + height] * width
            content = (Paragraph(entry.text, line.place),) if entry.text else ()
            header = index < len(draft.header) or entry.column in labels
            cells[at] = Cell(content, header, height, width)
        rows.append(Row(tuple(cell for cell in cells if cell is not None), line.place))
    return Table(tuple(rows), lines[0].place)


def _labels(line: Line) -> set[int]:
    """The columns of a form's row that hold the label of the next cell."""
    return {
        label.column
        for label, value in zip(line.entries[::2], line.entries[1::2], strict=False)
        if value.text and (len(line.entries) == 2 or is_label(label, value))
    }
