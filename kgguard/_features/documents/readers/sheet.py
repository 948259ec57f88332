"""From a grid of cells to blocks: titles, header rows, tables and notes.

A grid seldom says which row is its header, so that is judged from evidence. A wrong header makes
false facts, and a missing one only makes poorer facts. So a row that looks like data is never a
header, and a table that has a header keeps it until there is evidence of another.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise, takewhile
from typing import NamedTuple

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    Block,
    Box,
    Cell,
    Heading,
    Paragraph,
    Place,
    Row,
    Table,
    Unread,
    Unreadable,
)

# How many rows under a possible header are compared with it.
_SAMPLE = 12
_HEADER_ROWS = 5
_TITLE_ROWS = 3
_LABEL_LENGTH = 120
_EMPTY = Cell(())
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}-\d\d(-\d\d)?|\d{{1,4}}[/.-]\d\d?[/.-]\d{{2,4}}|(\d\d?[ -])?{_MONTH}[ -][\d, ]+)"
    r"([ T]\d\d?:.*)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+−(\s$€£¥]*\.?\d[\d.,:'\s]*(E[-+]?\d+)?[%$€£¥)\s]*|TRUE|FALSE", re.I)
_NO_VALUE = re.compile(r"[-–—?]*|n/?a|tb[acd]|none|null|unknown", re.IGNORECASE)
_NOTE = re.compile(r"[*†]|\w+( \w+)?: \S")
# An exporter's comment or time stamp. As a title it would change every fact at each export.
_STAMP = re.compile(r"#|\w+( \w+)?: \d+[-/.]\d+[-/.]\d")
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


def blocks(lines: Sequence[Line], hints: Hints, budget: Budget) -> list[Block]:
    """The grid's blocks in reading order. The caller has spent the budget for its entries."""
    found: list[Block] = []
    sizes: dict[Heading, float] = {}
    for panel, beside in _panels(lines, hints):
        scanned = _Scanner(panel, hints, budget, sizes).scan()
        found += _boxed(scanned) if beside else scanned
    return _under_sheet_title(found, sizes)


# What a row looks like.


def _kind(text: str) -> str:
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


def _is_sentence(text: str) -> bool:
    return len(text) > _LABEL_LENGTH or (text.endswith((".", "!", "。")) and text.count(" ") > 1)


def _marked(entry: Entry) -> bool:
    return entry.look.bold or bool(entry.look.fill)


def _left(line: Line) -> int:
    return line.entries[0].column


def _right(line: Line) -> int:
    return line.entries[-1].column + line.entries[-1].columns - 1


def _words(line: Line) -> list[tuple[int, str]]:
    return [(entry.column, entry.text.casefold()) for entry in line.entries]


def _repeats(line: Line, header: Line) -> bool:
    same_start = line.entries[0].text.casefold() == header.entries[0].text.casefold()
    return same_start and _words(line) == _words(header)


def _by_column(lines: Sequence[Line]) -> dict[int, list[Entry]]:
    columns: dict[int, list[Entry]] = {}
    for line in lines:
        for entry in line.entries:
            columns.setdefault(entry.column, []).append(entry)
    return columns


def _usual_kind(entries: Sequence[Entry]) -> str:
    kinds = Counter(kind for entry in entries if (kind := _kind(entry.text)))
    return next((kind for kind, count in kinds.items() if count >= 0.75 * kinds.total()), "")


def _typed(line: Line, columns: dict[int, list[Entry]]) -> list[Entry]:
    """The entries that are of another kind than the numbers or dates under them."""
    return [
        entry
        for entry in line.entries
        if (kind := _kind(entry.text)) in ("text", "date")
        and _usual_kind(columns.get(entry.column, ())) not in ("", "text", kind)
    ]


def _named(entries: Sequence[Entry]) -> int:
    return sum(bool(_COLUMN_NAME.fullmatch(entry.text)) for entry in entries)


def _styled(line: Line, below: Sequence[Line]) -> bool:
    """It is bold or filled, and the rows under it are not alike, as they are in stripes."""
    entries = line.entries[1:] or line.entries
    if not all(map(_marked, entries)):
        return False
    columns = _by_column(below)
    under = [other.look == e.look for e in entries for other in columns.get(e.column, ())]
    if all(entry.look.bold for entry in entries):
        return not under or not all(under)
    return bool(under) and sum(under) < len(under) / 4


def _is_label(entry: Entry, value: Entry) -> bool:
    return not value.text.endswith(":") and (
        entry.text.endswith(":") or (entry.look.bold and not value.look.bold)
    )


def _is_form(lines: Sequence[Line]) -> bool:
    """Its first row is a label and a value, as are the others."""
    first = lines[0].entries
    if len(first) > 1 and _is_label(first[0], first[1]):
        return True
    if any(len(line.entries) != 2 for line in lines) or _named(first[1:]):
        return False
    labels = [line.entries[0] for line in lines]
    if any(_kind(label.text) != "text" for label in labels):
        return False
    kinds = {_kind(line.entries[1].text) for line in lines[1:]}
    return {"date", "number"} <= kinds or 2 * _named(labels[1:]) >= max(1, len(labels) - 1)


def _are_headings(numbers: list[str], styled: bool) -> bool:
    """Numbers head columns when they are years, or count up in a row that stands out."""
    if not all(number.isdecimal() for number in numbers):
        return False
    values = list(dict.fromkeys(map(int, numbers)))
    steps = {after - before for before, after in pairwise(values)}
    if all(1900 <= value <= 2100 for value in values):
        return styled or steps in ({1}, {-1})
    return styled and steps == {1}


class _Evidence(IntEnum):
    DATA = 0
    NONE = 1
    CONTENT = 2
    STYLE = 3


def _evidence(line: Line, below: Sequence[Line], frozen: bool = False) -> _Evidence:
    """How strongly a row seems to be the header of the rows below it."""
    entries = [entry for entry in line.entries if entry.text]
    if not entries:
        return _Evidence.DATA
    below = [other for other in below if not _repeats(other, line)]
    columns = _by_column(below)
    styled = _styled(line, below)
    if styled and frozen:
        return _Evidence.STYLE
    typed = _typed(line, columns)
    numbers = [entry.text for entry in entries if _kind(entry.text) == "number"]
    if numbers and not (below and _are_headings(numbers, styled or frozen)):
        return _Evidence.DATA
    alike = 0
    for entry in entries:
        under = [other.text for other in columns.get(entry.column, ())]
        kind, shape = _kind(entry.text), _shape(entry.text)
        if kind == "date" and entry not in typed:
            return _Evidence.DATA
        if kind == "number":
            alike += sum(t.isdecimal() and abs(int(t[:9]) - int(entry.text)) < 9 for t in under) > 0
        elif kind == "text":
            shaped = shape and 2 * sum(_shape(text) == shape for text in under) > len(under)
            alike += bool(shaped) or (entry.text in under and not _named([entry]))
    if styled and 2 * alike < len(entries):
        return _Evidence.STYLE
    if _is_form([line, *below]):
        return _Evidence.DATA
    if 2 * _named(entries) > len(entries) + alike:
        return _Evidence.CONTENT
    if alike > len(typed) / 2:
        return _Evidence.DATA
    if typed or numbers or frozen:
        return _Evidence.CONTENT
    if any(_is_sentence(entry.text) for entry in entries):
        return _Evidence.DATA
    if _named(entries[1:]) and 2 * _named(entries) >= len(entries):
        return _Evidence.CONTENT
    if len({entry.text for entry in entries}) <= len(entries) / 2:
        return _Evidence.DATA
    # One sentence, split at its commas.
    if len(entries) > 1 and entries[0].text[0].isupper():
        rest = entries[1:]
        if all(entry.text[0].islower() and " " in entry.text for entry in rest):
            return _Evidence.DATA
    return _Evidence.NONE


# Tables side by side.


def _runs(lines: Sequence[Line]) -> Iterator[list[Line]]:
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


def _split(lines: Sequence[Line], cuts: list[int]) -> list[list[Line]]:
    parts: list[list[Line]] = [[] for _ in range(len(cuts) + 1)]
    for line in lines:
        shares: dict[int, list[Entry]] = {}
        for entry in line.entries:
            shares.setdefault(bisect_right(cuts, entry.column), []).append(entry)
        for index, entries in shares.items():
            parts[index].append(Line(line.row, line.place, tuple(entries)))
    return parts


def _gaps(lines: Sequence[Line]) -> list[int]:
    """The first column after each stretch of empty ones."""
    gaps: list[int] = []
    reach = None
    for column, width in sorted({(e.column, e.columns) for line in lines for e in line.entries}):
        if reach is not None and column > reach:
            gaps.append(column)
        reach = max(reach or 0, column + width)
    return gaps


def _cuts(run: list[Line], hints: Hints) -> list[int]:
    """The columns at which another table starts. An empty column alone may be only a spacer."""
    areas = [area for area in hints.areas if area.top <= run[-1].row and area.bottom >= run[0].row]
    cuts = {
        area.left
        for area in areas
        if any(o.right < area.left and o.top <= area.bottom and area.top <= o.bottom for o in areas)
    }
    wide = [line for line in run if len(line.entries) > 1]
    gaps = [g for g in _gaps(wide) if not any(a.left < g <= a.right for a in areas)]
    if not gaps:
        return sorted(cuts)
    parts = [[line for line in part if len(line.entries) > 1] for part in _split(run, gaps)]
    for gap, (left, right) in zip(gaps, pairwise(parts), strict=True):
        if not left or len(right) < 2:
            continue
        keys = [line.entries[0] for line in right[1:_SAMPLE]]
        if _is_form(right[:_SAMPLE]):
            separate = not hints.tabular
        elif _evidence(right[0], right[1:_SAMPLE]) == _Evidence.DATA:
            separate = False
        else:
            repeated = left[0].entries[0].text == right[0].entries[0].text
            keyed = _usual_kind(keys) == "text" and not hints.tabular
            separate = repeated or keyed or left[0].row != right[0].row
        if separate or any(area.left == gap for area in areas):
            cuts.add(gap)
    return sorted(cuts)


def _panels(lines: Sequence[Line], hints: Hints) -> Iterator[tuple[list[Line], bool]]:
    """Stretches with one table across, and whether each has another beside it."""
    runs = list(_runs(lines))
    above: list[Line] = []
    at = 0
    while at < len(runs):
        run = runs[at]
        at += 1
        if not (cuts := _cuts(run, hints)):
            above += run
            continue
        while at < len(runs) and set(cuts) <= set(_gaps(runs[at])):
            run += runs[at]
            at += 1
        titles = _common_titles(run, cuts[0])
        run = run[len(titles) :]
        if above and not titles:
            shares = _split(above[-1:], cuts)
            if all(share and len(share[0].entries) == 1 for share in shares):
                run.insert(0, above.pop())
        yield above + titles, False
        above = []
        for part in _split(run, cuts):
            yield part, True
    yield above, False


def _common_titles(run: list[Line], cut: int) -> list[Line]:
    """A title that starts over a later table is that table's alone."""
    return list(takewhile(lambda line: len(line.entries) == 1 and _left(line) < cut, run))


def _boxed(flat: list[Block]) -> list[Block]:
    """Headings as boxes, so that they do not govern the table beside theirs."""
    tail: list[Block] = []
    levels: list[float] = []
    for block in reversed(flat):
        if isinstance(block, Heading):
            inside: list[Block] = []
            while levels and levels[-1] > block.level:
                levels.pop()
                inside.append(tail.pop())
            tail.append(Box(block.text, tuple(inside), block.place))
            levels.append(block.level)
        else:
            tail.append(block)
            levels.append(float("inf"))
    return tail[::-1]


def _under_sheet_title(found: list[Block], sizes: dict[Heading, float]) -> list[Block]:
    """The first title governs later ones only if it is the largest: they may be its opposites."""
    tops = [block for block in found if isinstance(block, Heading) and block.level == 1]
    if len(tops) < 2 or tops[0] is not found[0]:
        return found
    if any(sizes[top] >= sizes[tops[0]] for top in tops[1:]):
        return found
    later = found.index(tops[1])
    return found[:later] + [
        replace(block, level=block.level + 1) if isinstance(block, Heading) else block
        for block in found[later:]
    ]


# One table under another.


@dataclass
class _Draft:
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
        self.left, self.right = min(self.left, _left(line)), max(self.right, _right(line))
        self.bottom = max(self.bottom, line.row + max(entry.rows for entry in line.entries) - 1)

    def holds(self, line: Line) -> bool:
        return self.left <= _left(line) and _right(line) <= self.right


@dataclass
class _Scanner:
    """Reads a panel from the top. A lone cell waits until the next wider row shows what it is."""

    lines: list[Line]
    hints: Hints
    budget: Budget
    # The size of each heading's font.
    sizes: dict[Heading, float]
    found: list[Block] = field(default_factory=list)
    table: _Draft | None = None
    lone: list[Line] = field(default_factory=list)
    areas: dict[int, list[Area]] = field(default_factory=dict)

    def scan(self) -> list[Block]:
        if self.hints.tabular and all(len(line.entries) == 1 for line in self.lines):
            return self._one_column()
        rows = [line.row for line in self.lines]
        for area in self.hints.areas:
            self.areas.setdefault(bisect_left(rows, area.top), []).append(area)
        at = 0
        while at < len(self.lines):
            at += self._step(at)
        self._close(before_table=False)
        return self.found

    def _step(self, at: int) -> int:
        """Takes the line at `at`, with any header rows under it, and says how many it took."""
        line, table = self.lines[at], self.table
        if area := self._area(at):
            headed = area.headed and area.top == line.row
            depth = int(headed) if area.bottom > area.top or not headed else self._stacked(at)
            self._open(at, depth, area)
            return max(depth, 1)
        if table and table.header and any(_repeats(line, each) for each in table.header):
            if not any(self._set_off(lone) for lone in self.lone[:1]):
                self._continue(table, line)
                table.bottom = max(table.bottom, line.row)
            else:
                header = table.header
                self._close(before_table=True)
                self.table = _Draft(header, table.left, table.right, bottom=line.row)
            return 1
        if table and line.row <= max(table.bottom, table.area.bottom if table.area else 0):
            self._continue(table, line)
            table.add(line)
            return 1
        if len(line.entries) == 1 and not (_left(line) > self._margin(at) and self._groups(at)):
            self.lone.append(line)
            return 1
        if table and self._is_doubtful(at, table):
            self._open(at, 0)
            return 1
        if table and self._belongs(at, table):
            self._continue(table, line)
            table.add(line)
            return 1
        depth = self._header_depth(at)
        self._open(at, depth)
        return max(depth, 1)

    def _area(self, at: int) -> Area | None:
        line = self.lines[at]
        for area in self.areas.get(at, ()):
            inside = sum(area.left <= entry.column <= area.right for entry in line.entries)
            # A filter is sometimes set on the title above the header.
            if line.row <= area.bottom and inside > (area.left < area.right):
                return area
        return None

    def _margin(self, at: int) -> int:
        return min(map(_left, self.lines[at : at + _HEADER_ROWS]))

    def _set_off(self, line: Line) -> bool:
        """A lone cell has a blank row above it, or stands out."""
        entry = line.entries[0]
        return _marked(entry) or (self.table is not None and line.row > self.table.bottom + 1)

    def _below(self, at: int) -> list[Line]:
        """A sample of the rows that the line at `at` could head."""
        below: list[Line] = []
        line = last = self.lines[at]
        for other in self.lines[at + 1 : at + 1 + _SAMPLE]:
            if other.row > last.row + 1 and (len(below) > 1 or _right(other) > _right(line)):
                break
            if len(other.entries) > 1:
                if below and other.row > last.row + 1 and _named(other.entries) > 1:
                    break
                below.append(other)
            last = other
        return below

    def _evidence(self, at: int) -> _Evidence:
        line = self.lines[at]
        return _evidence(line, self._below(at), line.row == self.hints.frozen)

    def _groups(self, at: int) -> bool:
        """The line at `at` is a header row, and the next one divides it into more headers."""
        if at + 1 >= len(self.lines):
            return False
        upper, lower = self.lines[at], self.lines[at + 1]
        if lower.row > upper.row + 1:
            return False
        if self._are_units(upper, at + 1):
            return True
        if len(lower.entries) < 2:
            return False
        tops = {entry.column: entry for entry in upper.entries}
        starts = [entry.column for entry in lower.entries]
        divided = [
            entry
            for entry in upper.entries
            if bisect_left(starts, entry.column + entry.columns) - bisect_left(starts, entry.column)
            > 1
        ]
        gapped = any(column not in tops for column in starts)
        bold = all(entry.look.bold for entry in upper.entries + lower.entries)
        doubled = any(one.text == other.text != "" for one, other in pairwise(upper.entries))
        if not (gapped or bold or doubled):
            return False
        if any(entry.text.endswith(":") or _is_sentence(entry.text) for entry in upper.entries):
            return False
        numbers = [entry.text for entry in upper.entries if _kind(entry.text) == "number"]
        if numbers and not _are_headings(numbers, styled=True):
            return False
        evidence = _Evidence.STYLE if self._area(at + 1) else self._evidence(at + 1)
        if divided:
            wide = {entry.column for entry in upper.entries if entry.columns > 1}
            clear = not any(column in tops and column not in wide for column in starts)
            tall = any(entry.rows > 1 for entry in upper.entries) and evidence > _Evidence.DATA
            return tall or evidence >= (_Evidence.NONE if clear else _Evidence.CONTENT)
        if evidence < _Evidence.CONTENT:
            return False
        if len(upper.entries) < 2:
            return False
        if not gapped:
            # Bold alone may only pick out the first row of data.
            look = lower.entries[-1].look
            painted = look.fill and look == upper.entries[-1].look
            typed = _typed(lower, _by_column(self._below(at + 1)))
            return bool(painted or typed or lower.row == self.hints.frozen)
        # Names that are spaced out, the last with several columns under it, are those of groups.
        spaced = list(tops) != starts[: len(tops)]
        look = upper.entries[-1].look
        alike = look.fill and look == lower.entries[-1].look
        interlocked = not set(tops) <= set(starts)
        return spaced and bool(alike or interlocked or upper.entries[-1].column < starts[-1])

    def _are_units(self, header: Line, at: int) -> bool:
        """The line at `at` has no key, and only short words over columns of numbers."""
        line = self.lines[at]
        if len(header.entries) < 2 or _left(line) <= _left(header):
            return False
        if any(_kind(e.text) == "number" for e in header.entries + line.entries):
            return False
        columns = _by_column(self._below(at))
        words = [entry for entry in line.entries if _kind(entry.text)]
        short = all(len(entry.text) < 16 for entry in words)
        keyed = len(columns.get(_left(header), ())) == len(self._below(at))
        return bool(words) and short and keyed and _typed(line, columns) == words

    def _stacked(self, at: int) -> int:
        depth = 1
        while depth < _HEADER_ROWS and self._groups(at + depth - 1):
            depth += 1
        return depth

    def _header_depth(self, at: int) -> int:
        """How many header rows a table that starts at `at` has."""
        if (depth := self._stacked(at)) > 1:
            return depth
        evidence = self._evidence(at)
        if evidence == _Evidence.DATA or self._is_preamble(at, evidence):
            return 0
        alone = not self._below(at) and (bool(self.lone) or not self.hints.tabular)
        return 0 if evidence == _Evidence.NONE and (alone or self.hints.header_hidden) else 1

    def _is_preamble(self, at: int, evidence: _Evidence) -> bool:
        """It is a remark, such as who made the sheet, above a wider or surer header."""
        line = self.lines[at]
        if at + 1 in self.areas and self._area(min(at + 1, len(self.lines) - 1)):
            return True
        names = _named(line.entries) if _named(line.entries[1:]) else 0
        for later in range(at + 1, min(at + _SAMPLE, len(self.lines))):
            other = self.lines[later]
            apart = other.row > self.lines[later - 1].row + 1
            surer = _named(other.entries) > max(1, _named(line.entries))
            if later == at + 1 and len(other.entries) > 1:
                then = self._evidence(later)
                if evidence == _Evidence.NONE and then == _Evidence.STYLE:
                    return True
                if evidence == _Evidence.NONE and other.row == self.hints.frozen:
                    return then > evidence
                if apart and surer and then >= max(evidence, _Evidence.CONTENT):
                    return True
            if len(other.entries) > len(line.entries):
                rows_between = later - at - 1
                heads = evidence >= _Evidence.CONTENT and rows_between > (
                    evidence < _Evidence.STYLE
                )
                if heads or (names and not surer):
                    return False
                return self._evidence(later) >= _Evidence.CONTENT
        return False

    def _is_doubtful(self, at: int, table: _Draft) -> bool:
        """Plain words, set well apart, could be more rows or a new table, so they get no header."""
        line = self.lines[at]
        spaced = line.row > table.bottom + 2 and not self.hints.tabular
        if not (spaced or any(map(self._set_off, self.lone))) or not table.body:
            return False
        if not table.header or _marked(table.header[-1].entries[-1]) or not table.holds(line):
            return False
        below = self._below(at)
        known = {word for other in table.body[-_SAMPLE:] for word in _words(other)}
        if not below or any(word in known for other in (line, *below) for word in _words(other)):
            return False
        return self._evidence(at) == _Evidence.NONE and self._belongs(at, table)

    def _belongs(self, at: int, table: _Draft) -> bool:
        """The line at `at` is one more row of the table above it."""
        line = self.lines[at]
        titled = any(map(self._set_off, self.lone))
        apart = titled or line.row > table.bottom + 1 + len(self.lone)
        if not apart:
            return not self._interrupts(at, table)
        below = self._below(at)
        declared = table.area and table.area.bottom > table.area.top
        if declared or self._groups(at):
            return False
        if not table.holds(line):
            # One row that is too long is not a new table.
            stray = not titled and all(map(table.holds, below[:1]))
            return stray and self._evidence(at) < _Evidence.CONTENT and _left(line) == table.left
        evidence = self._evidence(at)
        if evidence == _Evidence.STYLE:
            return False
        if not table.header:
            return not titled and evidence < _Evidence.CONTENT
        if not table.body:
            return True
        above = _by_column(table.body[-_SAMPLE:])
        clashes = sum(
            {_kind(entry.text), _usual_kind(above.get(entry.column, ()))}
            in ({"text", "number"}, {"text", "date"}, {"number", "date"})
            for entry in line.entries
        )
        narrower = all(_right(other) < table.right for other in (line, *below))
        if evidence == _Evidence.DATA:
            form = _is_form([line, *below]) and not _is_form(table.body[-_SAMPLE:])
            # A bold label beside a number is more often a total.
            label, value = line.entries[0], line.entries[-1]
            labelled = label.text.endswith(":") or (label.look.bold and _kind(value.text) == "text")
            return not (form and (narrower or labelled)) and 2 * clashes <= len(line.entries)
        labels = {text for _, text in _words(table.header[-1])}
        if any(text in labels for _, text in _words(line) if text):
            return False
        if any(map(_marked, table.header[-1].entries)):
            return not (titled and narrower and evidence == _Evidence.CONTENT)
        typed = _typed(line, _by_column(below))
        new_types = any(_usual_kind(above.get(e.column, ())) in ("", "text") for e in typed)
        known = {entry.text for entries in above.values() for entry in entries}
        names = _named([entry for entry in line.entries if entry.text not in known])
        if new_types or len(typed) + names > 1:
            return False
        return not (titled and below and (narrower or evidence == _Evidence.CONTENT))

    def _interrupts(self, at: int, table: _Draft) -> bool:
        """The line at `at` is a header, though no blank row or title is above it."""
        line = self.lines[at]
        if not table.header:
            wider = len(line.entries) > len(table.body[-1].entries)
            marked = _marked(line.entries[-1]) or line.row == self.hints.frozen
            if len(table.body) > _SAMPLE or not (wider or marked):
                return False
            needed = _Evidence.NONE if wider and self.hints.tabular else _Evidence.CONTENT
            return self._groups(at) or self._evidence(at) >= needed
        look = table.header[-1].entries[-1].look
        if not table.body or not look.bold or line.entries[-1].look != look:
            return False
        sure = 2 * _named(line.entries) >= len(line.entries) or bool(look.fill)
        return sure and bool(self._below(at)) and self._evidence(at) == _Evidence.STYLE

    def _open(self, at: int, depth: int, area: Area | None = None) -> None:
        line = self.lines[at]
        self._close(before_table=True)
        header = _spread(self.lines[at : at + depth])
        self.table = table = _Draft(header, _left(line), _right(line), area)
        for each in header:
            table.cover(each)
        if not header:
            table.add(line)

    def _continue(self, table: _Draft, following: Line) -> None:
        """Puts the waiting cells in the table, those that name a section as full-width bands."""
        for line in self.lone:
            entry = line.entries[0]
            blank_above = line.row > table.bottom + 1 and following.row == line.row + 1
            stands_out = _marked(entry) and entry.look != following.entries[0].look
            if entry.column <= table.left and (stands_out or blank_above or entry.columns > 2):
                width = max(table.right, _right(following)) - entry.column + 1
                line = replace(line, entries=(entry._replace(columns=width),))
            table.add(line)
        self.lone = []

    def _close(self, before_table: bool) -> None:
        lone, self.lone = self.lone, []
        if table := self.table:
            longest = max((len(line.entries[0].text) for line in table.body[-_SAMPLE:]), default=0)
            taken = 0
            for line in lone:
                entry = line.entries[0]
                remark = _NOTE.match(entry.text) or (
                    _is_sentence(entry.text) and len(entry.text) > 2 * longest
                )
                if line.row > table.bottom + 1 or entry.columns > 1 or remark:
                    break
                if before_table and _marked(entry):
                    break
                table.add(line)
                taken += 1
            lone = lone[taken:]
            self.found.append(_table(table, self.budget))
        self._texts(lone, before_table, table.bottom if table else None)
        self.table = None

    def _texts(self, lone: list[Line], before_table: bool, after: int | None) -> None:
        """Lone cells outside a table: titles, notes and lists."""
        level = 0
        looks: list[Look] = []
        runs = list(_runs(lone))
        for run in runs:
            leads = before_table and (len(run) <= _TITLE_ROWS or run is runs[-1])
            if not (leads and len(run) <= _TITLE_ROWS) and _is_list(run):
                last = run.pop() if leads and _marked(run[-1].entries[0]) else None
                column = _left(run[0])
                self.found.append(
                    _table(_Draft(run[:1], column, column, body=run[1:]), self.budget)
                )
                run, level, looks = [last] if last else [], 0, []
            for index, line in enumerate(run):
                entry = line.entries[0]
                if not entry.text:
                    continue
                text = " ".join(entry.text.split())
                near = leads and index < _TITLE_ROWS and level < _TITLE_ROWS
                trails = after is not None and line.row == after + 1 and not entry.look.bold
                remark = _STAMP.match(text) or (_NOTE.match(text) and (after or level))
                heads = before_table or line is not lone[-1]
                if entry.look.bold or text.endswith(":"):
                    is_title = heads and (text.endswith(":") or not _is_sentence(text))
                else:
                    is_title = near and not (trails or remark or _is_sentence(text))
                if not is_title:
                    self.found.append(Paragraph(entry.text, line.place))
                    continue
                # A title that looks like an earlier one, with text between them, is its sibling.
                if looks and not isinstance(self.found[-1], Heading):
                    level = looks.index(entry.look) if entry.look in looks else min(level, 1)
                level = min(level + 1, _TITLE_ROWS + 1)
                looks[level - 1 :] = [entry.look]
                heading = Heading(text, level, line.place)
                self.sizes[heading] = entry.look.size
                self.found.append(heading)

    def _one_column(self) -> list[Block]:
        if not self.lines:
            return []
        runs = list(_runs(self.lines[:_SAMPLE]))
        start = next((self.lines.index(run[0]) for run in runs if len(run) > 1), 0)
        if _evidence(self.lines[start], self.lines[start + 1 : _SAMPLE]) < _Evidence.CONTENT:
            start = 0
        self._texts(self.lines[:start], True, None)
        first, *rest = self.lines[start:]
        headed = _evidence(first, rest[:_SAMPLE]) > _Evidence.DATA
        body = [line for line in rest if not _repeats(line, first)] if headed else [first, *rest]
        table = _Draft([first] if headed else [], 0, 0, body=body)
        return [*self.found, _table(table, self.budget)]


def _is_list(run: list[Line]) -> bool:
    """One column under a header."""
    sample = run[1:_SAMPLE]
    if not sample or any(_left(line) != _left(run[0]) for line in run):
        return False
    if any(_is_sentence(line.entries[0].text) for line in sample):
        return False
    return _evidence(run[0], sample) >= _Evidence.CONTENT


def _spread(header: list[Line]) -> list[Line]:
    """A group's name that is not merged still covers the columns up to the next name."""
    spread = []
    for upper, lower in pairwise(header):
        entries = upper.entries
        if all(entry.columns == 1 for entry in entries):
            starts = {entry.column for entry in lower.entries}
            ends = [*(entry.column for entry in entries[1:]), _right(lower) + 1]
            entries = tuple(
                entry._replace(columns=max(1, end - entry.column))
                if entry.column in starts and entry.rows == 1
                else entry
                for entry, end in zip(entries, ends, strict=True)
            )
        spread.append(replace(upper, entries=entries))
    return spread + header[-1:]


def _table(draft: _Draft, budget: Budget) -> Block:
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
    is_form = not draft.header and _is_form(draft.body[:_SAMPLE])
    covered_until = [0] * len(starts)
    rows = []
    for index, line in enumerate(lines):
        cells: list[Cell | None] = [None if index < until else _EMPTY for until in covered_until]
        labels = _labels(line) if is_form else ()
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
        if value.text and (len(line.entries) == 2 or _is_label(label, value))
    }
