"""Separates tables that stand one under another, and the titles and notes between them."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from itertools import pairwise

from kgguard._features.documents.blocks import Block, Cell, Heading, Paragraph, Row, Table, Unread
from kgguard._features.documents.readers.sheet.grid import (
    SAMPLE,
    Area,
    Budget,
    Evidence,
    Hints,
    Line,
    Look,
    are_headings,
    by_column,
    count_names,
    header_evidence,
    is_form,
    is_label,
    is_marked,
    is_sentence,
    kind_of,
    left_of,
    repeats,
    right_of,
    runs_of,
    typed_entries,
    usual_kind,
    words_of,
)

_EMPTY = Cell(())

_HEADER_ROWS = 5
_TITLE_ROWS = 3
_NOTE = re.compile(r"[*†]|\w+( \w+)?: \S")
_DATE = r"\d+[-/.]\d+[-/.]\d+"
# A comment or a dated remark is no title.
_STAMP = re.compile(rf"#|\w+( \w+)?: {_DATE}")
# Carried into the rows under it, this would change every fact at each export.
_EXPORT_TIME = re.compile(
    rf"#? ?(exported|generated|downloaded|printed)( on| at)?:? {_DATE}[\dT :.+Z-]*( ?UTC)?",
    re.IGNORECASE,
)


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
        """Append a row to its body."""
        self.body.append(line)
        self.cover(line)

    def cover(self, line: Line) -> None:
        """Widen its bounds to take in a row."""
        self.left, self.right = min(self.left, left_of(line)), max(self.right, right_of(line))
        self.bottom = max(self.bottom, line.row + max(entry.rows for entry in line.entries) - 1)

    def holds(self, line: Line) -> bool:
        """Whether the row stays within its columns."""
        return self.left <= left_of(line) and right_of(line) <= self.right


def _spread_groups(header: list[Line]) -> list[Line]:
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


def _table_of(draft: Draft, budget: Budget) -> Block:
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


@dataclass
class Scanner:
    """Reads a panel from the top. A lone cell waits until the next wider row shows what it is."""

    lines: list[Line]
    hints: Hints
    budget: Budget
    # The size of each heading's font.
    sizes: dict[Heading, float]
    found: list[Block] = field(default_factory=list)
    table: Draft | None = None
    lone: list[Line] = field(default_factory=list)
    areas: dict[int, list[Area]] = field(default_factory=dict)

    def scan(self) -> list[Block]:
        """The panel's blocks, in reading order."""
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
        if table and table.header and any(repeats(line, each) for each in table.header):
            if not any(self._set_off(lone) for lone in self.lone[:1]):
                self._continue(table, line)
                table.bottom = max(table.bottom, line.row)
            else:
                header = table.header
                self._close(before_table=True)
                self.table = Draft(header, table.left, table.right, bottom=line.row)
            return 1
        if table and line.row <= max(table.bottom, table.area.bottom if table.area else 0):
            self._continue(table, line)
            table.add(line)
            return 1
        if len(line.entries) == 1 and not (left_of(line) > self._margin(at) and self._groups(at)):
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
        return min(map(left_of, self.lines[at : at + _HEADER_ROWS]))

    def _set_off(self, line: Line) -> bool:
        """A lone cell has a blank row above it, or stands out."""
        entry = line.entries[0]
        return is_marked(entry) or (self.table is not None and line.row > self.table.bottom + 1)

    def _below(self, at: int) -> list[Line]:
        """A sample of the rows that the line at `at` could head."""
        below: list[Line] = []
        line = last = self.lines[at]
        for other in self.lines[at + 1 : at + 1 + SAMPLE]:
            if other.row > last.row + 1 and (len(below) > 1 or right_of(other) > right_of(line)):
                break
            if len(other.entries) > 1:
                if below and other.row > last.row + 1 and count_names(other.entries) > 1:
                    break
                below.append(other)
            last = other
        return below

    def _evidence(self, at: int) -> Evidence:
        line = self.lines[at]
        return header_evidence(line, self._below(at), line.row == self.hints.frozen)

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
        # Whether a cell of the upper row has several under it.
        spans = ((entry.column, entry.column + entry.columns) for entry in upper.entries)
        divided = any(bisect_left(starts, b) - bisect_left(starts, a) > 1 for a, b in spans)
        gapped = any(column not in tops for column in starts)
        bold = all(entry.look.bold for entry in upper.entries + lower.entries)
        doubled = any(one.text == other.text != "" for one, other in pairwise(upper.entries))
        if not (gapped or bold or doubled):
            return False
        if any(entry.text.endswith(":") or is_sentence(entry.text) for entry in upper.entries):
            return False
        numbers = [entry.text for entry in upper.entries if kind_of(entry.text) == "number"]
        if numbers and not are_headings(numbers, styled=True):
            return False
        evidence = Evidence.STYLE if self._area(at + 1) else self._evidence(at + 1)
        if divided:
            wide = {entry.column for entry in upper.entries if entry.columns > 1}
            clear = not any(column in tops and column not in wide for column in starts)
            tall = any(entry.rows > 1 for entry in upper.entries) and evidence > Evidence.DATA
            return tall or evidence >= (Evidence.NONE if clear else Evidence.CONTENT)
        if evidence < Evidence.CONTENT or len(upper.entries) < 2:
            return False
        if not gapped:
            # Bold alone may only pick out the first row of data.
            look = lower.entries[-1].look
            painted = look.fill and look == upper.entries[-1].look
            typed = typed_entries(lower, by_column(self._below(at + 1)))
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
        if len(header.entries) < 2 or left_of(line) <= left_of(header):
            return False
        if any(kind_of(e.text) == "number" for e in header.entries + line.entries):
            return False
        columns = by_column(self._below(at))
        words = [entry for entry in line.entries if kind_of(entry.text)]
        short = all(len(entry.text) < 16 for entry in words)
        keyed = len(columns.get(left_of(header), ())) == len(self._below(at))
        return bool(words) and short and keyed and typed_entries(line, columns) == words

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
        if evidence == Evidence.DATA or self._is_preamble(at, evidence):
            return 0
        alone = not self._below(at) and (bool(self.lone) or not self.hints.tabular)
        return 0 if evidence == Evidence.NONE and (alone or self.hints.header_hidden) else 1

    def _is_preamble(self, at: int, evidence: Evidence) -> bool:
        """It is a remark, such as who made the sheet, above a wider or surer header."""
        line = self.lines[at]
        if at + 1 in self.areas and self._area(min(at + 1, len(self.lines) - 1)):
            return True
        names = count_names(line.entries) if count_names(line.entries[1:]) else 0
        for later in range(at + 1, min(at + SAMPLE, len(self.lines))):
            other = self.lines[later]
            apart = other.row > self.lines[later - 1].row + 1
            surer = count_names(other.entries) > max(1, count_names(line.entries))
            if later == at + 1 and len(other.entries) > 1:
                then = self._evidence(later)
                if evidence == Evidence.NONE and then == Evidence.STYLE:
                    return True
                if evidence == Evidence.NONE and other.row == self.hints.frozen:
                    return then > evidence
                if apart and surer and then >= max(evidence, Evidence.CONTENT):
                    return True
            if len(other.entries) > len(line.entries):
                rows_between = later - at - 1
                heads = evidence >= Evidence.CONTENT and rows_between > (evidence < Evidence.STYLE)
                if heads or (names and not surer):
                    return False
                return self._evidence(later) >= Evidence.CONTENT
        return False

    def _is_doubtful(self, at: int, table: Draft) -> bool:
        """Plain words, set well apart, could be more rows or a new table, so they get no header."""
        line = self.lines[at]
        spaced = line.row > table.bottom + 2 and not self.hints.tabular
        if not (spaced or any(map(self._set_off, self.lone))) or not table.body:
            return False
        if not table.header or is_marked(table.header[-1].entries[-1]) or not table.holds(line):
            return False
        below = self._below(at)
        known = {word for other in table.body[-SAMPLE:] for word in words_of(other)}
        if not below or any(word in known for other in (line, *below) for word in words_of(other)):
            return False
        return self._evidence(at) == Evidence.NONE and self._belongs(at, table)

    def _belongs(self, at: int, table: Draft) -> bool:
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
            return stray and self._evidence(at) < Evidence.CONTENT and left_of(line) == table.left
        evidence = self._evidence(at)
        if evidence == Evidence.STYLE:
            return False
        if not table.header:
            return not titled and evidence < Evidence.CONTENT
        if not table.body:
            return True
        above = by_column(table.body[-SAMPLE:])
        clashes = sum(
            {kind_of(entry.text), usual_kind(above.get(entry.column, ()))}
            in ({"text", "number"}, {"text", "date"}, {"number", "date"})
            for entry in line.entries
        )
        narrower = all(right_of(other) < table.right for other in (line, *below))
        if evidence == Evidence.DATA:
            form = is_form([line, *below]) and not is_form(table.body[-SAMPLE:])
            # A bold label beside a number is more often a total.
            label, value = line.entries[0], line.entries[-1]
            labelled = label.text.endswith(":") or (
                label.look.bold and kind_of(value.text) == "text"
            )
            return not (form and (narrower or labelled)) and 2 * clashes <= len(line.entries)
        labels = {text for _, text in words_of(table.header[-1])}
        if any(text in labels for _, text in words_of(line) if text):
            return False
        if any(map(is_marked, table.header[-1].entries)):
            return not (titled and narrower and evidence == Evidence.CONTENT)
        typed = typed_entries(line, by_column(below))
        new_types = any(usual_kind(above.get(e.column, ())) in ("", "text") for e in typed)
        known = {entry.text for entries in above.values() for entry in entries}
        names = count_names([entry for entry in line.entries if entry.text not in known])
        if new_types or len(typed) + names > 1:
            return False
        return not (titled and below and (narrower or evidence == Evidence.CONTENT))

    def _interrupts(self, at: int, table: Draft) -> bool:
        """The line at `at` is a header, though no blank row or title is above it."""
        line = self.lines[at]
        if not table.header:
            wider = len(line.entries) > len(table.body[-1].entries)
            marked = is_marked(line.entries[-1]) or line.row == self.hints.frozen
            if len(table.body) > SAMPLE or not (wider or marked):
                return False
            needed = Evidence.NONE if wider and self.hints.tabular else Evidence.CONTENT
            return self._groups(at) or self._evidence(at) >= needed
        look = table.header[-1].entries[-1].look
        if not table.body or not look.bold or line.entries[-1].look != look:
            return False
        sure = 2 * count_names(line.entries) >= len(line.entries) or bool(look.fill)
        return sure and bool(self._below(at)) and self._evidence(at) == Evidence.STYLE

    def _open(self, at: int, depth: int, area: Area | None = None) -> None:
        line = self.lines[at]
        self._close(before_table=True)
        header = _spread_groups(self.lines[at : at + depth])
        self.table = table = Draft(header, left_of(line), right_of(line), area)
        for each in header:
            table.cover(each)
        if not header:
            table.add(line)

    def _continue(self, table: Draft, following: Line) -> None:
        """Puts the waiting cells in the table, those that name a section as full-width bands."""
        for line in self.lone:
            entry = line.entries[0]
            blank_above = line.row > table.bottom + 1 and following.row == line.row + 1
            stands_out = is_marked(entry) and entry.look != following.entries[0].look
            if entry.column <= table.left and (stands_out or blank_above or entry.columns > 2):
                width = max(table.right, right_of(following)) - entry.column + 1
                line = replace(line, entries=(entry._replace(columns=width),))
            table.add(line)
        self.lone = []

    def _close(self, before_table: bool) -> None:
        lone, self.lone = self.lone, []
        if table := self.table:
            longest = max((len(line.entries[0].text) for line in table.body[-SAMPLE:]), default=0)
            taken = 0
            for line in lone:
                entry = line.entries[0]
                remark = _NOTE.match(entry.text) or (
                    is_sentence(entry.text) and len(entry.text) > 2 * longest
                )
                if line.row > table.bottom + 1 or entry.columns > 1 or remark:
                    break
                if before_table and is_marked(entry):
                    break
                table.add(line)
                taken += 1
            lone = lone[taken:]
            self.found.append(_table_of(table, self.budget))
        self._texts(lone, before_table, table.bottom if table else None)
        self.table = None

    def _texts(self, lone: list[Line], before_table: bool, after: int | None) -> None:
        """Lone cells outside a table: titles, notes and lists."""
        level = 0
        looks: list[Look] = []
        runs = list(runs_of(lone))
        for run in runs:
            leads = before_table and (len(run) <= _TITLE_ROWS or run is runs[-1])
            if not (leads and len(run) <= _TITLE_ROWS) and _is_list(run):
                last = run.pop() if leads and is_marked(run[-1].entries[0]) else None
                column = left_of(run[0])
                self.found.append(
                    _table_of(Draft(run[:1], column, column, body=run[1:]), self.budget)
                )
                run, level, looks = [last] if last else [], 0, []
            for index, line in enumerate(run):
                entry = line.entries[0]
                if not entry.text:
                    continue
                text = " ".join(entry.text.split())
                if _EXPORT_TIME.fullmatch(text):
                    self.found.append(Unread("the time of an export", line.place))
                    continue
                near = leads and index < _TITLE_ROWS and level < _TITLE_ROWS
                trails = after is not None and line.row == after + 1 and not entry.look.bold
                remark = _STAMP.match(text) or (_NOTE.match(text) and (after or level))
                heads = before_table or line is not lone[-1]
                if entry.look.bold or text.endswith(":"):
                    is_title = heads and (text.endswith(":") or not is_sentence(text))
                else:
                    is_title = near and not (trails or remark or is_sentence(text))
                if not is_title:
                    # The first cell of a list may be what gives the others their meaning.
                    opens = index == 0 and len(run) > 1 and not (trails or remark)
                    self.found.append(Paragraph(entry.text, line.place, emphasised=opens))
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
        runs = list(runs_of(self.lines[:SAMPLE]))
        start = next((self.lines.index(run[0]) for run in runs if len(run) > 1), 0)
        if header_evidence(self.lines[start], self.lines[start + 1 : SAMPLE]) < Evidence.CONTENT:
            start = 0
        self._texts(self.lines[:start], True, None)
        first, *rest = self.lines[start:]
        headed = header_evidence(first, rest[:SAMPLE]) > Evidence.DATA
        body = [line for line in rest if not repeats(line, first)] if headed else [first, *rest]
        table = Draft([first] if headed else [], 0, 0, body=body)
        return [*self.found, _table_of(table, self.budget)]


def _is_list(run: list[Line]) -> bool:
    """One column under a header."""
    sample = run[1:SAMPLE]
    if not sample or any(left_of(line) != left_of(run[0]) for line in run):
        return False
    if any(is_sentence(line.entries[0].text) for line in sample):
        return False
    return header_evidence(run[0], sample) >= Evidence.CONTENT
