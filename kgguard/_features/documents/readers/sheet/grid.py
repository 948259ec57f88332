"""A grid of cells, and the evidence that a row is a header, data, or a label and its value."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Paragraph, Place, Row
from kgguard._features.documents.facts.tables import flattened

# How many rows under a possible header are compared with it.
SAMPLE = 12
_LABEL_LENGTH = 120
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}-\d\d(-\d\d)?|\d{{1,4}}[/.-]\d\d?[/.-]\d{{2,4}}|(\d\d?[ -])?{_MONTH}[ -][\d, ]+)"
    r"([ T]\d\d?:.*)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+−(\s$€£¥]*\.?\d[\d.,:'\s]*(E[-+]?\d+)?[%$€£¥)\s]*|TRUE|FALSE", re.I)
# A quantity, a code or an answer. Beside one label it is not the name of a column.
_VALUE = re.compile(r"\d{1,3} \w+|[A-Z]+-\d+|(?i:yes|no|ja|nein|oui|non)")
_NO_VALUE = re.compile(r"[-–—?]*|n/?a|tb[acd]|none|null|unknown", re.IGNORECASE)
# These only settle what layout and types leave open, as in a grid of plain words.
_COLUMN_NAME = re.compile(
    r"(?:\w+[ _])?(?:action|address|amount|answer|approver|author|category|city|code|comment"
    r"|contact|cost|count|country|date|definition|department|description|detail|e-?mail|field|id"
    r"|item|key|level|limit|location|meaning|name|note|number|owner|period|phone|price|priority"
    r"|purpose|quantity|question|reason|region|requirement|retention|reviewer|role|rule|service"
    r"|setting|severity|status|system|team|term|tier|title|type|unit|value|vendor|version"
    r"|beschreibung|datum|wert|nom|valeur|responsable|nombre|fecha|valor|descripción)s?"
    r"|\w+ (?:by|on)|(?:last )?(?:approved|created|effective|exported|reviewed|updated)",
    re.IGNORECASE,
)
# The labels of a document's control table, besides those that also name columns.
_FORM_LABEL = re.compile(
    r"(?:\w+ )?(?:classification|customer|impact|law|reference|review|scope|site|summary|supplier)"
    r"|applies to|review \w+|autor|geltungsbereich|gültig ab|titel|verantwortlich|auteur|statut"
    r"|titre|作成[者日]|承認[者日]|文書名|版数?",
    re.IGNORECASE,
)
# These head a column of names, however much those look like a form's labels.
_KEY_COLUMN = re.compile(
    r"(?:attribute|data \w+|field|item|parameter|property|role|setting)s?", re.IGNORECASE
)
# A form's value, though it ends like the name of a column.
_TEAM = re.compile(r"\w+ (?:team|department)", re.IGNORECASE)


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
            raise limits.too_many(limits.CELLS, "cells")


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
    """The first column that the row uses."""
    return line.entries[0].column


def right_of(line: Line) -> int:
    """The last column that the row covers."""
    return line.entries[-1].column + line.entries[-1].columns - 1


def by_column(lines: Sequence[Line]) -> dict[int, list[Entry]]:
    """The rows' cells, by the column in which each starts."""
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


def kind_of(text: str) -> str:
    """One of "text", "number" or "date". Empty for a placeholder such as "n/a"."""
    if len(text) > 40:
        return "text"
    if _NO_VALUE.fullmatch(text):
        return ""
    return "date" if _DATE.fullmatch(text) else "number" if _NUMBER.fullmatch(text) else "text"


def _shape(text: str) -> str:
    """The same for codes of one kind, such as AC-1 and AU-12. Empty for words."""
    if len(text) > 40 or not re.search(r"\d|\w@\w|://", text):
        return ""
    return "@" if "@" in text else re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))


def is_sentence(text: str) -> bool:
    """Whether it is too long for a label, or ends as a sentence does."""
    return len(text) > _LABEL_LENGTH or (text.endswith((".", "!", "。")) and text.count(" ") > 1)


def is_marked(entry: Entry) -> bool:
    """Whether the cell is bold or filled."""
    return entry.look.bold or bool(entry.look.fill)


def words_of(line: Line) -> list[tuple[int, str]]:
    """Each cell's column and text, for comparing rows whatever their case."""
    return [(entry.column, entry.text.casefold()) for entry in line.entries]


def repeats(line: Line, header: Line) -> bool:
    """Whether the row is a copy of the header, as at the top of a printed page."""
    same_start = line.entries[0].text.casefold() == header.entries[0].text.casefold()
    return same_start and words_of(line) == words_of(header)


def usual_kind(entries: Sequence[Entry]) -> str:
    """The kind of three quarters of the cells, or empty if there is none."""
    kinds = Counter(kind for entry in entries if (kind := kind_of(entry.text)))
    return next((kind for kind, count in kinds.items() if count >= 0.75 * kinds.total()), "")


def typed_entries(line: Line, columns: dict[int, list[Entry]]) -> list[Entry]:
    """The entries that are of another kind than the numbers or dates under them."""
    return [
        entry
        for entry in line.entries
        if (kind := kind_of(entry.text)) in ("text", "date")
        and usual_kind(columns.get(entry.column, ())) not in ("", "text", kind)
    ]


def count_names(entries: Sequence[Entry]) -> int:
    """How many of the cells hold a common name of a column, such as "Owner"."""
    return sum(bool(_COLUMN_NAME.fullmatch(entry.text)) for entry in entries)


def _styled(line: Line, below: Sequence[Line]) -> bool:
    """It is bold or filled, and the rows under it are not alike, as they are in stripes."""
    entries = line.entries[1:] or line.entries
    if not all(map(is_marked, entries)):
        return False
    columns = by_column(below)
    under = [other.look == e.look for e in entries for other in columns.get(e.column, ())]
    if all(entry.look.bold for entry in entries):
        return not under or not all(under)
    return bool(under) and sum(under) < len(under) / 4


def is_label(entry: Entry, value: Entry) -> bool:
    """Whether the first cell labels the second, by its colon or its bold type."""
    return not value.text.endswith(":") and (
        entry.text.endswith(":") or (entry.look.bold and not value.look.bold)
    )


def is_form(lines: Sequence[Line]) -> bool:
    """Its first row is a label and a value, as are the others."""
    first = lines[0].entries
    if len(first) > 1 and is_label(first[0], first[1]):
        return True
    if len(first) % 2 or any(len(line.entries) != len(first) for line in lines):
        return False
    values = [entry for entry in first[1::2] if not _TEAM.fullmatch(entry.text)]
    if count_names(values) or _KEY_COLUMN.fullmatch(first[0].text):
        return False
    labels = [label for line in lines for label in line.entries[::2]]
    known = [bool(count_names([each]) or _FORM_LABEL.fullmatch(each.text)) for each in labels]
    if len(first) > 2:
        return len(lines) > 1 and sum(known) >= 0.75 * len(known)
    if any(kind_of(label.text) != "text" for label in labels):
        return False
    kinds = {kind_of(line.entries[1].text) for line in lines[1:]}
    return {"date", "number"} <= kinds or (
        known[0] and 2 * sum(known[1:]) >= max(1, len(known) - 1)
    )


def are_headings(numbers: list[str], styled: bool) -> bool:
    """Numbers head columns when they are years, or count up in a row that stands out."""
    if not all(number.isdecimal() for number in numbers):
        return False
    values = list(dict.fromkeys(map(int, numbers)))
    steps = {after - before for before, after in pairwise(values)}
    if all(1900 <= value <= 2100 for value in values):
        return styled or steps in ({1}, {-1})
    return styled and steps == {1}


class Evidence(IntEnum):
    """How strongly a row seems to be a header. `DATA` means that it is none."""

    DATA = 0
    NONE = 1
    CONTENT = 2
    STYLE = 3


def header_evidence(line: Line, below: Sequence[Line], frozen: bool = False) -> Evidence:
    """How strongly a row seems to be the header of the rows below it."""
    entries = [entry for entry in line.entries if entry.text]
    if not entries:
        return Evidence.DATA
    below = [other for other in below if not repeats(other, line)]
    columns = by_column(below)
    styled = _styled(line, below)
    if styled and frozen:
        return Evidence.STYLE
    typed = typed_entries(line, columns)
    numbers = [entry.text for entry in entries if kind_of(entry.text) == "number"]
    if numbers and not (below and are_headings(numbers, styled or frozen)):
        return Evidence.DATA
    alike = 0
    for entry in entries:
        under = [other.text for other in columns.get(entry.column, ())]
        kind, shape = kind_of(entry.text), _shape(entry.text)
        if kind == "date" and entry not in typed:
            return Evidence.DATA
        if kind == "number":
            alike += sum(t.isdecimal() and abs(int(t[:9]) - int(entry.text)) < 9 for t in under) > 0
        elif kind == "text":
            shaped = shape and 2 * sum(_shape(text) == shape for text in under) > len(under)
            alike += bool(shaped) or (entry.text in under and not count_names([entry]))
    if styled and 2 * alike < len(entries):
        return Evidence.STYLE
    if is_form([line, *below]):
        return Evidence.DATA
    if 2 * count_names(entries) > len(entries) + alike:
        return Evidence.CONTENT
    if alike > len(typed) / 2:
        return Evidence.DATA
    if typed or numbers or frozen:
        return Evidence.CONTENT
    if any(is_sentence(entry.text) for entry in entries):
        return Evidence.DATA
    if len(entries) == 2 and _VALUE.fullmatch(entries[1].text):
        return Evidence.DATA
    if count_names(entries[1:]) and 2 * count_names(entries) >= len(entries):
        return Evidence.CONTENT
    if len({entry.text for entry in entries}) <= len(entries) / 2:
        return Evidence.DATA
    # One sentence, split at its commas.
    if len(entries) > 1 and entries[0].text[0].isupper():
        rest = entries[1:]
        if all(entry.text[0].islower() and " " in entry.text for entry in rest):
            return Evidence.DATA
    return Evidence.NONE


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
