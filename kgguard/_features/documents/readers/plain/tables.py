"""Finds a table that is typed with tabs, bars or aligned spaces."""

import re
from collections.abc import Sequence

from kgguard._features.documents.blocks import Cell, Paragraph, Place, Row, Table
from kgguard._features.documents.readers.markers import parse_marker, task_box
from kgguard._features.documents.readers.sheet import Budget, with_header

_LONGEST_LINE = 1_000
_TALLEST_ROW = 30
_BORDER = re.compile(r"[-=+|:─═\s]+")
_SENTENCE = re.compile(r".{4}[.!]$")
_SPACED_CELL = re.compile(r"\S+(?: \S+)*")


def table_at(lines: Sequence[str], start: int) -> tuple[Table, int] | None:
    """The table that begins at `start`, and the index of the line after it."""
    if lines[start].lstrip().startswith("+-") and _BORDER.fullmatch(lines[start]):
        start = min(start + 1, len(lines) - 1)
    first = lines[start]
    header = _cells(first, first) if len(first) <= _LONGEST_LINE else []
    # Typists also put two spaces after a sentence, a marker or a checkbox.
    if len(header) < 2 or not all(header[1:]) or any(map(_SENTENCE.search, header)):
        return None
    if (text := first.strip()).endswith(".") or parse_marker(text) or task_box(text)[1]:
        return None
    budget = Budget()
    rows, end = [(start, header)], start + 1
    for index in range(end, len(lines)):
        if not (line := lines[index]).strip() or index > rows[-1][0] + _TALLEST_ROW:
            break
        if _BORDER.fullmatch(line):
            end = index + 1
            continue
        if len(cells := _cells(line, first)) != len(header):
            break
        if cells[0] or "\t" in line:
            rows.append((index, cells))
            budget.spend(len(cells))
        else:
            # With no key of its own, it is the rest of a row that was wrapped.
            above = rows[-1][1]
            above[:] = [f"{a} {b}".strip() for a, b in zip(above, cells, strict=True)]
        # A line with only a first column is a row if another follows, and otherwise is prose.
        if any(cells[1:]) or "\t" in line or "|" in line:
            end = index + 1
        elif index > end:
            break
    laid_out = [_row(cells, Place(line=index + 1)) for index, cells in rows if index < end]
    return (Table(with_header(laid_out), laid_out[0].place), end) if laid_out[1:] else None


def _cells(line: str, first: str) -> list[str]:
    """A line's cells, or none if it does not keep to the columns of the `first` line."""
    if "|" in first:
        inner = line.strip().removeprefix("|").removesuffix("|")
        return [each.strip() for each in inner.split("|")]
    if "\t" in first.strip() and "\t\t" not in first and line.count("\t") == first.count("\t"):
        return [each.strip() for each in line.split("\t")]
    columns = [found.span() for found in _SPACED_CELL.finditer(first.expandtabs())]
    cells = [""] * len(columns)
    for found in _SPACED_CELL.finditer(line.expandtabs()):
        # Words line up on the left, and numbers on the right.
        aligned = (n for n, (a, b) in enumerate(columns) if found.start() == a or found.end() == b)
        if (at := next(aligned, None)) is None or cells[at]:
            return []
        cells[at] = found[0]
    return cells


def _row(cells: list[str], place: Place) -> Row:
    return Row(tuple(Cell((Paragraph(text, place),) if text else ()) for text in cells), place)
