"""Makes blocks of a document's lines and tables, with each heading's level and item's depth.

A table's parts are joined over pages, and its header cells are told from the others.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kgguard._features.documents import limits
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
    nested,
)
from kgguard._features.documents.readers.pdf import model, paragraphs
from kgguard._features.documents.readers.pdf.model import (
    Element,
    Grid,
    GridCell,
    Line,
    Marker,
    Segment,
)
from kgguard._features.documents.readers.pdf.paragraphs import Grouper, LineJoiner, Passage

_NUMBERED = re.compile(r"(\d{1,3}(?:\.\d{1,3})*)\.? ")
_UNTAGGED = 9
_LONGEST, _LONGEST_IN_BODY_SIZE = 220, 100

# Indents that differ by less than these many points are the same. Numbers may be set flush right.
_SAME, _SAME_FOR_NUMBERS = 4.0, 11.0

_Row = list[GridCell]
# Enough rows to show how a table is set, however long it is.
_SAMPLE = 50


class Structure:
    """A document's elements, in reading order, with what is usual in them."""

    def __init__(self, elements: Sequence[Element], notes: Sequence[Sequence[Line]]) -> None:
        self._elements = elements = _with_stray_rows(elements)
        lines = [each for each in elements if isinstance(each, Line)]
        text = [line.content for line in lines]
        prose = [line.content for line in lines if paragraphs.ends_sentence(line)]
        everything = [line.content for line in model.all_lines(elements)]
        usual = model.usual_size(text if len(text) > 30 else prose or everything)
        # Small print may outweigh the body, which would make every plain line a heading.
        self._body_size = max(usual, model.usual_size(prose)) if prose else usual
        # In a typewritten document, a fixed-width font does not mean code.
        self._typewritten = 2 * sum(each.monospace for each in prose or text) > len(prose or text)
        self._grouper = Grouper(elements, self._body_size)
        self._joiner = LineJoiner(model.all_lines(elements), notes)

    def blocks(self) -> list[Block]:
        """The whole document."""
        found = _joined(self._grouper.group(self._elements))
        return nested(self._flat(found, _heading_levels(found, self._body_size)))

    def _flat(
        self, found: Sequence[Passage | Grid], levels: dict[int, int], in_cell: bool = False
    ) -> Iterator[tuple[float, Block]]:
        depths, led_in = _Depths(), False
        captions = self._captions(found)
        used = set(captions.values())
        for at, each in enumerate(found):
            if isinstance(each, Grid):
                caption = found[captions[at]] if at in captions else None
                lines = caption.lines if isinstance(caption, Passage) else None
                title = self._joiner.paragraph(lines).text if lines else ""
                yield depths.of_block(each.left - each.shift), self._table(each, title)
            elif at in levels:
                depths.close()
                yield from ((0, block) for block in self._heading(each, levels[at]))
            elif not in_cell and self._is_code(each, found[at + 1 : at + 2]):
                yield depths.of_block(each.indent), self._code(each)
            elif marker := each.marker:
                first = each.lines[0]
                titled = bool(marker.number) and len(each.lines) == 1 and first.content.bold
                item = Item(self._text(each.lines, marker.length), marker.number, marker.ticked)
                yield depths.of_item(each.indent, marker, titled, led_in), item
            elif at not in used:
                depth = depths.of_block(each.indent)
                yield from ((depth, block) for block in self._text(each.lines))
            led_in = isinstance(each, Passage) and each.lines[-1].content.text.endswith(":")

    def _is_code(self, passage: Passage, following: Sequence[Passage | Grid]) -> bool:
        if self._typewritten or passage.marker or paragraphs.ends_sentence(passage.lines[-1]):
            return False
        # A term that is defined under it, such as an option, must stay with its definition.
        defined = len(passage.lines) == 1 and any(
            isinstance(each, Passage)
            and each.indent > passage.indent + 8
            and not each.lines[0].content.monospace
            for each in following
        )
        return not defined and all(line.content.monospace for line in passage.lines)

    def _code(self, passage: Passage) -> Unread:
        code = "\n".join(self._joiner.paragraph([line]).text for line in passage.lines)
        return Unread("a code block", Place(page=passage.lines[0].frame.page), code)

    def _text(self, lines: Sequence[Line], skip: int = 0) -> tuple[Block, ...]:
        paragraph = self._joiner.paragraph(lines, skip)
        text = paragraph.text + "".join(note for _, note in paragraph.notes)
        if model.UNMAPPED not in text:
            return (paragraph,) if text.strip(model.BULLETS + " ") else ()
        unread = Unread(model.NO_MAPPING, paragraph.place)
        # A lead-in must go on governing its list.
        if text.endswith(":") and text.count(model.UNMAPPED) == 1:
            return unread, paragraph
        return (unread,)

    def _heading(self, passage: Passage, level: int) -> Iterator[Block]:
        paragraph = self._joiner.paragraph(passage.lines)
        yield Heading(paragraph.text.replace("\n", " "), level, paragraph.place)
        if model.UNMAPPED in paragraph.text:
            yield Unread(model.NO_MAPPING, paragraph.place)
        for _, note in paragraph.notes:
            yield Paragraph(note, paragraph.place)

    @staticmethod
    def _captions(found: Sequence[Passage | Grid]) -> dict[int, int]:
        """The index of each table's caption, by the table's."""
        captions: dict[int, int] = {}
        for at in (at for at, each in enumerate(found) if isinstance(each, Grid)):
            for near in (at - 1, at + 1):
                each = found[near] if 0 <= near < len(found) else None
                if not isinstance(each, Passage) or captions.get(at - 2) == near:
                    continue
                text = " ".join(line.content.text for line in each.lines)
                label = paragraphs.CAPTION.match(text)
                titled = label and text.startswith("Tab") and not text[label.end() :][:1].islower()
                if titled and model.NOTE not in text and model.UNMAPPED not in text:
                    captions[at] = near
                    break
        return captions

    def _table(self, grid: Grid, caption: str) -> Table:
        headers = _header_rows(grid)
        labelled = _has_row_headers(grid.rows[headers:])
        rows: list[Row] = []
        page = next(model.all_lines([grid])).frame.page
        for at, row in enumerate(grid.rows):
            page = min((cell.lines[0].frame.page for cell in row if cell.lines), default=page)
            # A label alone in its row would pass for a new row of column headers.
            has_value = labelled and any(cell.lines for cell in row[1:])
            label = has_value and bool(row[0].lines) and row[0].lines[0].content.bold
            cells = (
                self._cell(cell, at < headers or (label and not index))
                for index, cell in enumerate(row)
            )
            rows.append(Row(tuple(cells), Place(page=page)))
        return Table(tuple(rows), rows[0].place, caption)

    def _cell(self, cell: GridCell, header: bool) -> Cell:
        found = self._grouper.group(cell.lines)
        if len(cell.lines) == 1 or header:
            blocks = self._text(cell.lines) if cell.lines else ()
        else:
            blocks = tuple(nested(self._flat(found, {}, in_cell=True)))
        return Cell(blocks, header, cell.rows, cell.columns)


class _Rank(NamedTuple):
    """Sorts the most prominent first."""

    smallness: int
    light: bool
    lower_case: bool
    tagged: int
    depth: int
    slanted: bool


def _heading_levels(found: Sequence[Passage | Grid], body_size: float) -> dict[int, int]:
    """The level of each heading, by its index in `found`."""
    passages = {at: each for at, each in enumerate(found) if isinstance(each, Passage)}
    lines = [line.content for each in passages.values() for line in each.lines]
    bold_body = 0.8 * sum(len(e.text) for e in lines) < sum(len(e.text) for e in lines if e.bold)
    typewritten = 2 * sum(each.monospace for each in lines) > len(lines)
    rated = {at: _rank(each, body_size, bold_body, typewritten) for at, each in passages.items()}
    ranks = {at: rank for at, rank in rated.items() if rank}
    # A clause that is only a title would wrongly govern the next clause, if that has no title.
    plain = {each.marker.kind for at, each in passages.items() if each.marker and at not in ranks}
    for at in list(ranks):
        marker, size = passages[at].marker, passages[at].lines[0].content.size
        if marker and marker.kind in plain and size < 1.08 * body_size:
            numbered_apart = marker.kind == "1" and not _has_plain_sibling(at, passages, ranks)
            if not numbered_apart:
                del ranks[at]
    title = _title(ranks, passages)
    order = sorted({rank for at, rank in ranks.items() if at != title})
    return {at: 0 if at == title else order.index(rank) + 1 for at, rank in ranks.items()}


def _has_plain_sibling(at: int, passages: dict[int, Passage], ranks: dict[int, _Rank]) -> bool:
    """Whether the next clause that has its kind of number follows on from it, with no title."""
    own = passages[at].marker
    assert own
    for other in range(at + 1, at + 40):
        marker = passages[other].marker if other in passages else None
        if marker and marker.kind == own.kind:
            return other not in ranks and int(marker.number) == int(own.number) + 1
    return False


def _title(ranks: dict[int, _Rank], passages: dict[int, Passage]) -> int | None:
    counts = Counter(rank[:3] for rank in ranks.values())
    first = list(ranks)[:3]
    if not first:
        return None
    at = min(first, key=ranks.__getitem__)
    unique = ranks[at][:3] == min(counts) and counts[ranks[at][:3]] == 1
    first_page = next(iter(passages.values())).lines[0].frame.page
    opening = at < 6 and passages[at].lines[0].frame.page == first_page
    prose_before = any(
        paragraphs.ends_sentence(passages[k].lines[-1]) for k in range(at) if k in passages
    )
    numbered = _NUMBERED.match(passages[at].lines[0].content.text)
    return at if unique and opening and not prose_before and not numbered else None


def _rank(passage: Passage, body_size: float, bold_body: bool, typewritten: bool) -> _Rank | None:
    lines = [line.content for line in passage.lines]
    text = " ".join(line.text for line in lines)
    marker, size = passage.marker, lines[0].size
    if len(text) > _LONGEST or paragraphs.CAPTION.match(text) or (marker and not marker.number):
        return None
    if not any(map(str.isalpha, text)) or text[-1] in ",;":
        return None
    bold = all(line.bold for line in lines)
    slanted = all(line.stressed for line in lines)
    capitals = text.isupper() and sum(map(str.isalpha, text)) > 4
    capitals = capitals and (typewritten or not lines[0].monospace)
    numbered = _NUMBERED.match(text)
    sentence = text[-1] in ".。" and not (marker and len(text.split()) < 7 and bold)
    tagged = lines[0].tag.heading if lines[0].tag else 0
    if size >= 1.08 * body_size or tagged:
        if sentence and not (bold and size > 1.25 * body_size and len(lines) == 1):
            return None
    elif (
        sentence
        or text[-1] == ":"
        or len(text) > _LONGEST_IN_BODY_SIZE
        or size < 0.8 * body_size
        or (marker and marker.kind[0] not in "1IA")
        or not (
            (bold and not bold_body)
            or (capitals and len(lines) == 1 and not re.search(r"\d{3}|:", text))
            or (slanted and numbered)
        )
    ):
        return None
    depth = numbered[1].count(".") if numbered else 0
    # In larger type a heading may be an acronym, and is no more prominent for it.
    return _Rank(
        -round(2 * size),
        not bold,
        not (capitals and size < 1.08 * body_size),
        tagged or _UNTAGGED,
        depth,
        slanted,
    )


class _Level(NamedTuple):
    indent: float
    kind: str
    number: str
    # A clause that is only a title holds the paragraphs under it, indented or not.
    titled: bool


class _Depths:
    """The items that are open at one point of a document."""

    def __init__(self) -> None:
        self._open: list[_Level] = []

    def close(self) -> None:
        """Ends every list."""
        self._open.clear()

    def of_block(self, indent: float) -> int:
        """The depth of a paragraph or a table."""
        while self._open:
            last = self._open[-1]
            if indent > last.indent + (-_SAME if last.titled else _SAME):
                break
            self._open.pop()
        return len(self._open)

    def of_item(self, indent: float, marker: Marker, titled: bool, led_in: bool) -> int:
        """The depth of an item. `led_in`: the block before it ends with a colon."""
        kind = self._kind(marker)
        slack = _SAME_FOR_NUMBERS if marker.number else _SAME
        alike = [(at, level) for at, level in enumerate(self._open) if level.kind == kind]
        siblings = [at for at, level in alike if abs(level.indent - indent) < slack] or [
            at for at, level in alike if ".1" in kind or _follows(level.number, marker.number)
        ]
        if siblings:
            del self._open[siblings[-1] :]
        else:
            while self._open and not _holds(self._open[-1], indent, kind, led_in):
                self._open.pop()
                led_in = False
        del self._open[limits.DEPTH // 4 :]
        self._open.append(_Level(indent, kind, marker.number, titled))
        return len(self._open) - 1

    def _kind(self, marker: Marker) -> str:
        """(i) is a letter after (h), and a numeral elsewhere."""
        for level in reversed(self._open):
            if _follows(level.number, marker.number):
                return level.kind
            if level.kind == marker.kind:
                break
        return marker.kind


def _follows(before: str, number: str) -> bool:
    if not number or len(before) != len(number):
        return False
    return [ord(b) - ord(a) for a, b in zip(before, number, strict=True) if a != b] == [1]


def _holds(parent: _Level, indent: float, kind: str, led_in: bool) -> bool:
    decimal = all(set(each) <= set("1.") for each in (parent.kind, kind))
    if decimal and len(kind) > len(parent.kind):
        return True
    if abs(indent - parent.indent) > _SAME:
        return indent > parent.indent
    if decimal:
        return False
    return led_in or (bool(parent.number) and (kind != "1" or parent.kind in ("I", "A")))


def _joined(found: Sequence[Passage | Grid]) -> list[Passage | Grid]:
    """A table that goes on over a page is one table, without its repeated header."""
    kept: list[Passage | Grid] = []
    for each in found:
        last = kept[-1] if kept else None
        if not (isinstance(each, Grid) and isinstance(last, Grid) and _append(last, each)):
            kept.append(each)
    return kept


def _with_stray_rows(elements: Sequence[Element]) -> list[Element]:
    """A row that is alone on its page looks like a line, until it is seen beside its table."""
    found = list(elements)
    for at, line in enumerate(elements):
        if not isinstance(line, Line) or not line.parts or model.is_marker(line.parts[0].text):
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


def _header_rows(table: Grid) -> int:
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
    if _has_row_headers(rows):
        return 0
    figures = len(rows) > 2 and all(
        any(map(str.isdigit, _texts(row)[-1])) for row in rows[1:] if row
    )
    return int(len(first) > 2 or figures or table.ruled_header)


def _has_row_headers(rows: Sequence[_Row]) -> bool:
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
    repeated, most = 0, min(len(rows), _header_rows(table) or 1)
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
