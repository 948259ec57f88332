"""A grid of cells, as a workbook or a CSV file gives it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    Place,
    Unreadable,
)


class Look(NamedTuple):
    """What makes a cell stand out. `fill` is only compared, and is empty for none."""

    bold: bool = False
    fill: str = ""
    size: float = 0


class Entry(NamedTuple):
    """A cell that shows something. Its text is empty if that cannot be read, such as an error."""

    column: int
    text: str
    look: Look = Look()
    rows: int = 1
    columns: int = 1


@dataclass(frozen=True, slots=True)
class Line:
    """A row that has entries, from left to right. A jump in `row` is a blank row."""

    row: int
    place: Place
    entries: tuple[Entry, ...]


@dataclass(frozen=True, slots=True)
class Area:
    """A table that the file declares. Its bounds are inclusive."""

    top: int
    left: int
    bottom: int
    right: int
    headed: bool = True


@dataclass
class Budget:
    """Counts a file's cells, the empty ones inside its tables included."""

    spent: int = 0

    def spend(self, cells: int) -> None:
        """Raises `Unreadable` past the limit."""
        self.spent += cells
        if self.spent > limits.CELLS:
            raise Unreadable(f"has more than {limits.CELLS:,} cells; split it into smaller files")


@dataclass(frozen=True, slots=True)
class Hints:
    """What a file says about its layout."""

    areas: Sequence[Area] = ()
    # The last row that stays in view while the others scroll.
    frozen: int = 0
    # The row that would be the header is hidden.
    header_hidden: bool = False
    # As in CSV: the grid is meant as a table, and starts with a header unless that looks wrong.
    tabular: bool = False


def left_of(line: Line) -> int:
    return line.entries[0].column


def right_of(line: Line) -> int:
    return line.entries[-1].column + line.entries[-1].columns - 1


def by_column(lines: Sequence[Line]) -> dict[int, list[Entry]]:
    columns: dict[int, list[Entry]] = {}
    for line in lines:
        for entry in line.entries:
            columns.setdefault(entry.column, []).append(entry)
    return columns


def runs_of(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """The lines between blank rows."""
    run: list[Line] = []
    reach = 0
    for line in lines:
        if run and line.row > reach:
            yield run
            run = []
        run.append(line)
        reach = max(reach, line.row + max(entry.rows for entry in line.entries))
    if run:
        yield run
