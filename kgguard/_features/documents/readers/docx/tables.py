"""Lays out a table's merged cells, and finds its headers (ECMA-376 part 1, 17.4)."""

import re
from dataclasses import dataclass, replace

from kgguard._features.documents.blocks import (
    Block,
    Cell,
    Heading,
    Item,
    Paragraph,
    Place,
    Row,
    Table,
    Unread,
)
from kgguard._features.documents.readers.docx import styles
from kgguard._features.documents.readers.docx.parts import Element, attributes, integer, is_on
from kgguard._features.documents.readers.docx.styles import Properties, Style, Styles
from kgguard._features.documents.readers.sheet import with_header

# Word allows 63.
_WIDEST = 1_000
_LOOK_BITS = {
    "firstRow": 0x20,
    "lastRow": 0x40,
    "firstColumn": 0x80,
    "lastColumn": 0x100,
    "noHBand": 0x200,
}


@dataclass(slots=True)
class _Cell:
    blocks: list[Block]
    fill: str = ""
    columns: int = 1
    rows: int = 1
    merges_down: bool = False

    @property
    def shown(self) -> list[Block]:
        return [each for each in self.blocks if not isinstance(each, Unread)]

    @property
    def is_emphasised(self) -> bool:
        return all(isinstance(each, Paragraph) and each.emphasised for each in self.shown)


@dataclass(slots=True)
class _Row:
    place: Place
    repeats: bool
    cells: list[_Cell]

    @property
    def filled(self) -> list[_Cell]:
        return [each for each in self.cells if each.shown]


class Grid:
    """One table, built a row at a time."""

    def __init__(self, styles: Styles) -> None:
        self._styles = styles
        self._rows: list[_Row] = []
        # The cell that covers each starting column, in the last row and in this one.
        self._above: dict[int, _Cell] = {}
        self._here: dict[int, _Cell] = {}
        self._column = 0
        self._style = Style()
        self._look: set[str] = set()
        self.left = 0

    def configure(self, settings: Element) -> None:
        """Takes the table's `tblPr`."""
        direct = styles.properties(settings)
        self._style = Style(cell=direct).over(self._styles.get(direct.get("tblStyle"), "table"))
        self.left = integer(self._style.cell.get("left"))
        look = settings.find("{*}tblLook")
        given = {"val": "04A0"} if look is None else attributes(look)
        mask = given.get("val", "")
        bits = int(mask, 16) if re.fullmatch(r"[0-9A-Fa-f]{1,4}", mask) else 0
        self._look = {
            key
            for key, bit in _LOOK_BITS.items()
            if (is_on(given[key]) if key in given else bits & bit)
        }
        if look is None and "firstRow" not in self._style.regions:
            self._look.discard("firstRow")

    def start_row(self, settings: Properties, place: Place) -> Place:
        """Begins a row of the table at `place`, and gives the row's own place."""
        if place.row is None:
            place = replace(place, row=len(self._rows) + 1)
        self._above, self._here = self._here, {}
        self._column = min(max(integer(settings.get("gridBefore")), 0), _WIDEST)
        skipped = [_Cell([], columns=self._column)] if self._column else []
        self._rows.append(_Row(place, is_on(settings.get("tblHeader")), skipped))
        return place

    def cell_style(self, *, last_row: bool, last_column: bool) -> Style:
        """What the table's style gives the next cell."""
        band = (len(self._rows) - ("firstRow" in self._look)) % 2
        applies = {
            "wholeTable": True,
            "band1Horz" if band else "band2Horz": "noHBand" not in self._look,
            "firstCol": self._column == 0 and "firstColumn" in self._look,
            "lastCol": last_column and "lastColumn" in self._look,
            "firstRow": len(self._rows) == 1 and "firstRow" in self._look,
            "lastRow": last_row and "lastRow" in self._look,
        }
        style = self._style
        for region, active in applies.items():
            if active and region in self._style.regions:
                style = self._style.regions[region].over(style)
        return style

    def add_cell(self, settings: Properties, fill: str, blocks: list[Block]) -> None:
        """Adds the next cell of the row, or extends the merged cell that covers it."""
        row = self._rows[-1]
        cell = _Cell(_in_cell(blocks, row.place), "" if fill == styles.WHITE else fill)
        cell.columns = min(max(integer(settings.get("gridSpan")), 1), _WIDEST)
        column, self._column = self._column, self._column + cell.columns
        cell.merges_down = "vMerge" in settings
        above = self._above.get(column)
        fits = (
            above and above.merges_down and (above.columns == cell.columns or "hMerge" in settings)
        )
        if above and fits and settings.get("vMerge") == "continue":
            above.rows += 1
            owner = self._here[column] = above
        elif settings.get("hMerge") == "continue" and self._here:
            owner = self._here[start := next(reversed(self._here))]
            owner.columns = max(owner.columns, self._column - start)
        else:
            row.cells.append(cell)
            self._here[column] = cell
            return
        if cell.blocks:
            owner.blocks.append(Unread("text covered by a merged cell", row.place))

    def table(self, place: Place) -> Table | None:
        """The table, if it has any rows."""
        headers = self._header_rows()
        labels = self._has_row_labels(self._rows[headers:])
        rows = []
        for index, row in enumerate(self._rows):
            # A label with no value beside it would be taken for a row of column headers.
            label = row.cells[0] if labels and _is_labelled(row) else None
            cells = tuple(
                Cell(tuple(each.blocks), index < headers or each is label, each.rows, each.columns)
                for each in row.cells
            )
            rows.append(Row(cells, row.place))
        return Table(tuple(rows) if headers else with_header(rows), place) if rows else None

    def _header_rows(self) -> int:
        rows = self._rows
        count = next((n for n, row in enumerate(rows) if not row.repeats), len(rows))
        # Some authors mark every row to repeat.
        if 0 < count < len(rows):
            return count
        if not rows or _is_form(rows[0]):
            return 0
        count = 0
        while count < min(len(rows) - 1, 4) and self._stands_out(count):
            count += 1
            # More headers follow only a title row, or one that groups columns.
            if all(each.columns == 1 for each in rows[count - 1].cells):
                break
        if count or len(rows) < 2:
            return count
        if rows[0].repeats:
            return 1
        is_uniform = len({each.is_emphasised for each in rows[0].filled}) == 1
        return int(is_uniform and "firstRow" in self._look and "firstRow" in self._style.regions)

    def _stands_out(self, index: int) -> bool:
        filled = self._rows[index].filled
        below = [row.filled for row in self._rows[index + 1 : index + 6] if row.filled]
        if not filled or not below:
            return False
        # A label whose value is empty is not a header.
        if len(filled) == 1 and len(cells := self._rows[index].cells) > 1 and filled[0] is cells[0]:
            return False
        if all(each.is_emphasised for each in filled) and not all(
            each.is_emphasised for row in below for each in row
        ):
            return True
        # Banded rows are shaded too, but their shade comes back two rows on.
        later = self._rows[index + 2 : index + 3] or self._rows[index + 1 :]
        return all(each.fill for each in filled) and all(
            row.cells and row.cells[-1].fill != filled[-1].fill for row in later
        )

    @staticmethod
    def _has_row_labels(body: list[_Row]) -> bool:
        full = [row for row in body if len(row.filled) > 1 and row.cells[0].shown]
        return sum(map(_is_labelled, full)) * 2 > len(full)


def _is_form(row: _Row) -> bool:
    """Whether it reads "Owner:" and then a value, however it is formatted."""
    colons = [_text(each).endswith(":") for each in row.filled]
    return colons[:2] == [True, False]


def _is_labelled(row: _Row) -> bool:
    if len(filled := row.filled) < 2 or filled[0] is not row.cells[0]:
        return False
    first, second = filled[:2]
    return (first.is_emphasised and not second.is_emphasised) or (
        bool(first.fill) and not second.fill
    )


def _text(cell: _Cell) -> str:
    return " ".join(each.text for each in cell.shown if isinstance(each, Paragraph))


def _in_cell(blocks: list[Block], place: Place) -> list[Block]:
    """A heading or a number with nothing under it is simply the cell's text."""
    shown = [each for each in blocks if not isinstance(each, Unread)]
    unread = [each for each in blocks if isinstance(each, Unread)]
    match shown:
        case [Heading(text=text)]:
            return [Paragraph(text, place, emphasised=True), *unread]
        case [Item(blocks=(), number=number)] if number:
            return [Paragraph(number, place), *unread]
    return blocks
