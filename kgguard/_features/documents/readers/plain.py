"""Reads plain text, whose structure is shown only by markers, indents and blank lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    COLONS,
    Block,
    Cell,
    Heading,
    Item,
    Paragraph,
    Place,
    Row,
    Table,
    nested,
)
from kgguard._features.documents.readers.markers import Marker, Markers, parse_marker, task_box
from kgguard._features.documents.readers.sheet import Budget, with_header

_RULE = re.compile(r"([-=_*~^#+─═])(?: ?\1){2,}")
_HASHES = re.compile(r"(#{1,6})[ \t]+(?=\S)")
_STOPS = tuple(".,;:!?。，；：！？")
# A line this long may have been broken only because it reached the margin.
_WRAPPED = 55
_HEADING_LENGTH = 70

_LONGEST_LINE = 1_000
_TALLEST_ROW = 30
_BORDER = re.compile(r"[-=+|:─═\s]+")
_SENTENCE = re.compile(r".{4}[.!]$")
_SPACED_CELL = re.compile(r"\S+(?: \S+)*")


@dataclass(slots=True)
class _Passage:
    """Consecutive lines that make one paragraph, item or heading."""

    line: int
    indent: int
    lines: list[str]
    marker: Marker | None
    after_blank: bool
    # How it is marked as a heading, if it is one.
    heading: str = ""
    table: Table | None = None

    @property
    def is_short(self) -> bool:
        text = self.lines[0].rstrip("\"'”’)")
        return len(self.lines) == 1 and len(text) <= _HEADING_LENGTH and not text.endswith(_STOPS)

    @property
    def leads_in(self) -> bool:
        return self.lines[-1].endswith(COLONS)


def read(text: str) -> list[Block]:
    """The blocks of a text that has LF line endings."""
    passages = list(_passages(text.split("\n")))
    _mark_numbered_headings(passages)
    return nested(_with_depths(passages))


def _passages(lines: list[str]) -> Iterator[_Passage]:
    markers = Markers(lines)
    last: _Passage | None = None
    after_blank = True
    latest: dict[str, Marker] = {}
    table_end = 0
    for number, line in enumerate(lines, 1):
        if number <= table_end:
            continue
        text = line.strip()
        if not text or _RULE.fullmatch(text):
            if last:
                if text and len(last.lines) == 1 and _can_be_underlined(last):
                    last.heading = last.heading or text[0]
                yield last
            last, after_blank = None, True
            continue
        indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        may_start = not last or last.heading or last.is_short or last.lines[-1].endswith(_STOPS)
        if may_start and (found := _table_at(lines, number - 1)):
            if last:
                yield last
            table, table_end = found
            yield _Passage(number, indent, [text], None, after_blank, table=table)
            last, after_blank = None, False
            continue
        marker = markers.match(text)
        marker = marker.after(latest.values()) if marker and text[marker.end :] else None
        if last and marker and _is_wrapped_number(last, marker, latest.get(marker.style)):
            marker = None
        hashes = _HASHES.match(text)
        below = lines[number].strip() if number < len(lines) else ""
        underlined = bool(_RULE.fullmatch(below)) and abs(len(below) - len(text)) <= 1
        if hashes and last and not last.heading and text[hashes.end()].islower():
            hashes = None
        if last and not (marker or hashes or underlined) and _continues(last, text, indent):
            last.lines.append(text)
            continue
        if last:
            yield last
        last = _Passage(number, indent, [text], marker, after_blank)
        if hashes and text[hashes.end() :].rstrip("# "):
            last.heading, last.lines = hashes[1] + " ", [text[hashes.end() :]]
        elif marker:
            latest[marker.style] = marker
        elif after_blank and _is_capitals(last) and _has_text_under(lines, number):
            last.heading = "capitals"
        after_blank = False
    if last:
        yield last


def _can_be_underlined(passage: _Passage) -> bool:
    bullet = passage.marker is not None and not passage.marker.value
    return not bullet and not passage.lines[0].endswith((".", ";", ","))


def _is_capitals(passage: _Passage) -> bool:
    text = passage.lines[0]
    cased = sum(map(str.isupper, text)) if passage.is_short and text.isupper() else 0
    return cased >= 3 and cased * 2 > len(text) and task_box(text)[0] is None


def _has_text_under(lines: list[str], index: int) -> bool:
    """False for the last line, and for one that starts a paragraph or a column of names."""
    if index < len(lines) and (below := lines[index].strip()):
        return not below.isupper() and not below[0].islower()
    return any(lines[each].strip() for each in range(index, len(lines)))


def _is_wrapped_number(last: _Passage, marker: Marker, previous: Marker | None) -> bool:
    """As in "is set out in clause" above "4.2 The rest": the number belongs to the sentence."""
    above = last.lines[-1]
    if not marker.value or last.heading or above.endswith(_STOPS):
        return False
    if last.marker and last.marker.style == marker.style and len(marker.value) == 1:
        return False
    if previous and previous.value == (*marker.value[:-1], marker.value[-1] - 1):
        return False
    return marker.value[-1] > 1 and not (last.marker and len(above) < _WRAPPED)


def _continues(last: _Passage, text: str, indent: int) -> bool:
    if last.heading or task_box(text)[0] is not None:
        return False
    above = last.lines[-1]
    fresh = text[0].isupper() and (len(above) < _WRAPPED or above.endswith(_STOPS))
    if last.marker or task_box(last.lines[0])[0] is not None:
        if indent > last.indent:
            return True
        return not fresh or (len(above) >= _WRAPPED and not text.endswith(":"))
    # Lines indented under a lead-in are its items, even with no marker.
    if last.leads_in and indent >= last.indent + 2:
        return False
    return not (indent + 2 <= last.indent and fresh and not last.after_blank)


def _mark_numbered_headings(passages: list[_Passage]) -> None:
    """A series is headings throughout or not at all, or a clause would fall under its sibling."""
    every: list[list[int]] = []
    awaiting: dict[tuple[str, tuple[int, ...]], list[list[int]]] = {}
    for index, passage in enumerate(passages):
        if not (marker := passage.marker) or not marker.value or passage.heading:
            continue
        if waiting := awaiting.get((marker.style, marker.value)):
            series = waiting.pop()
        else:
            every.append(series := [])
        series.append(index)
        following = (*marker.value[:-1], marker.value[-1] + 1)
        awaiting.setdefault((marker.style, following), []).append(series)
    for series in every:
        if _are_headings(passages, series):
            for index in series:
                marker = passages[index].marker
                passages[index].heading = marker.style if marker else ""


def _are_headings(passages: list[_Passage], series: list[int]) -> bool:
    first = passages[series[0]]
    if not first.marker or first.marker.style.strip("().") in ("a", "i"):
        return False
    if series[0] and passages[series[0] - 1].leads_in:
        return False
    if len(first.marker.value) > 1 and not any(
        each.heading for each in passages[max(series[0] - 3, 0) : series[0]]
    ):
        return False
    members = set(series)
    return all(
        passages[index].is_short
        and passages[index].after_blank
        and index + 1 < len(passages)
        and index + 1 not in members
        for index in series
    )


def _with_depths(passages: list[_Passage]) -> Iterator[tuple[float, Block]]:
    parents: list[_Passage] = []
    styles: list[str] = []
    lead_in: _Passage | None = None
    for index, passage in enumerate(passages):
        if passage.heading:
            parents, lead_in = [], None
            yield 0, Heading(passage.lines[0], _level(passage, styles), Place(line=passage.line))
            continue
        if passage.table:
            if not (parents and parents[-1].leads_in):
                _close(parents, passage)
            yield len(parents), passage.table
            continue
        marker = passage.marker
        start = marker.end if marker else 0
        ticked, length = task_box(passage.lines[0][start:])
        _close(parents, passage)
        if len(parents) >= limits.DEPTH:
            raise limits.too_deep()
        if lead_in and passage.indent < lead_in.indent + 2:
            lead_in = None
        if marker or ticked is not None or (lead_in and not parents):
            text = _paragraph(passage, start + length, False)
            yield len(parents), Item((text,), _number(marker), ticked)
            parents.append(passage)
            continue
        alone = passage.after_blank and passage.is_short and index + 1 < len(passages)
        yield len(parents), _paragraph(passage, 0, alone and not parents)
        if passage.leads_in and not parents:
            lead_in = passage


def _level(passage: _Passage, styles: list[str]) -> int:
    """As in reStructuredText, a style of heading ranks below those that are open above it."""
    if passage.heading.endswith("# "):
        level = len(passage.heading) - 1
        styles[:] = ["# "] * level
        return level
    style = passage.heading
    if style in styles:
        del styles[styles.index(style) :]
    elif style in ("=", "-"):
        # An underline is a stronger mark than a number.
        styles[:] = takewhile(lambda each: not each.endswith((".", ")", "1")), styles)
    styles.append(style)
    return len(styles)


def _close(parents: list[_Passage], passage: _Passage) -> None:
    """Removes the open items that `passage` is not part of."""
    marker = passage.marker
    if marker and len(marker.value) > 1:
        for depth in reversed(range(len(parents))):
            value = outer.value if (outer := parents[depth].marker) else ()
            numeric = outer is not None and outer.style.startswith("1")
            if numeric and len(value) < len(marker.value) and marker.value[: len(value)] == value:
                del parents[depth + 1 :]
                return
    while parents and parents[-1].indent > passage.indent + 1:
        parents.pop()
    # One space of difference comes of aligning "9." with "10.".
    first = len(parents)
    while first and parents[first - 1].indent >= passage.indent - 1:
        first -= 1
    if marker and first < len(parents):
        styles = [each.marker.style if each.marker else "" for each in parents]
        if marker.style in styles[first:]:
            first = styles.index(marker.style, first)
        elif len(marker.value) < 2 and _holds(parents[-1], marker):
            return
    del parents[first:]


def _holds(parent: _Passage, marker: Marker) -> bool:
    """Whether an item holds a list of another style that follows it at the same indent."""
    numbered = parent.marker is not None and bool(parent.marker.value)
    return parent.leads_in or (numbered and (marker.opens_subclause or not marker.value))


def _number(marker: Marker | None) -> str:
    if not marker or not marker.value or marker.style in ("1.", "1)", "a.", "a)", "i.", "i)"):
        return ""
    return marker.text.rstrip(".") if len(marker.value) > 1 else marker.text


def _paragraph(passage: _Passage, start: int, emphasised: bool) -> Paragraph:
    lines = [passage.lines[0][start:], *passage.lines[1:]]
    offsets = accumulate(len(line) + 1 for line in lines[:-1])
    later = tuple((at, Place(line=n)) for n, at in enumerate(offsets, passage.line + 1))
    return Paragraph("\n".join(lines), Place(line=passage.line), later, emphasised=emphasised)


def _table_at(lines: Sequence[str], start: int) -> tuple[Table, int] | None:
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
    laid_out = [_table_row(cells, Place(line=index + 1)) for index, cells in rows if index < end]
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


def _table_row(cells: list[str], place: Place) -> Row:
    return Row(tuple(Cell((Paragraph(text, place),) if text else ()) for text in cells), place)
