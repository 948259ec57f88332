"""Makes blocks of a document's lines and tables."""

from collections.abc import Iterator, Sequence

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
from kgguard._features.documents.readers.pdf import headings, tables
from kgguard._features.documents.readers.pdf.lists import Depths
from kgguard._features.documents.readers.pdf.markers import BULLETS
from kgguard._features.documents.readers.pdf.model import (
    NOTE,
    UNMAPPED,
    Element,
    Grid,
    GridCell,
    Line,
    all_lines,
    usual_size,
)
from kgguard._features.documents.readers.pdf.paragraphs import (
    CAPTION,
    Grouper,
    Passage,
    ends_sentence,
)
from kgguard._features.documents.readers.pdf.wording import Wording

_NO_MAPPING = "text with no Unicode mapping; it needs OCR"


class Structure:
    """A document's elements, in reading order, with what is usual in them."""

    def __init__(self, elements: Sequence[Element], notes: Sequence[Sequence[Line]]) -> None:
        self._elements = elements = tables.with_stray_rows(elements)
        text = [each.content for each in elements if isinstance(each, Line)]
        prose = [
            each.content for each in elements if isinstance(each, Line) and ends_sentence(each)
        ]
        everything = [line.content for line in all_lines(elements)]
        usual = usual_size(text if len(text) > 30 else prose or everything)
        # Small print may outweigh the body, which would make every plain line a heading.
        self._body_size = max(usual, usual_size(prose)) if prose else usual
        # In a typewritten document, a fixed-width font does not mean code.
        self._typewritten = 2 * sum(each.monospace for each in prose or text) > len(prose or text)
        self._grouper = Grouper(elements, self._body_size)
        self._wording = Wording(all_lines(elements), notes)

    def blocks(self) -> list[Block]:
        """The whole document."""
        found = tables.joined(self._grouper.group(self._elements))
        return nested(self._flat(found, headings.levels(found, self._body_size)))

    def _flat(
        self, found: Sequence[Passage | Grid], levels: dict[int, int], in_cell: bool = False
    ) -> Iterator[tuple[float, Block]]:
        depths, led_in = Depths(), False
        captions = self._captions(found)
        used = set(captions.values())
        for at, each in enumerate(found):
            if isinstance(each, Grid):
                caption = found[captions[at]] if at in captions else None
                title = (
                    self._wording.paragraph(caption.lines).text
                    if isinstance(caption, Passage)
                    else ""
                )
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
        if self._typewritten or passage.marker or ends_sentence(passage.lines[-1]):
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
        code = "\n".join(self._wording.paragraph([line]).text for line in passage.lines)
        return Unread("a code block", Place(page=passage.lines[0].frame.page), code)

    def _text(self, lines: Sequence[Line], skip: int = 0) -> tuple[Block, ...]:
        paragraph = self._wording.paragraph(lines, skip)
        text = paragraph.text + "".join(note for _, note in paragraph.notes)
        if UNMAPPED not in text:
            return (paragraph,) if text.strip(BULLETS + " ") else ()
        unread = Unread(_NO_MAPPING, paragraph.place)
        # A lead-in must go on governing its list.
        if text.endswith(":") and text.count(UNMAPPED) == 1:
            return unread, paragraph
        return (unread,)

    def _heading(self, passage: Passage, level: int) -> Iterator[Block]:
        paragraph = self._wording.paragraph(passage.lines)
        yield Heading(paragraph.text.replace("\n", " "), level, paragraph.place)
        if UNMAPPED in paragraph.text:
            yield Unread(_NO_MAPPING, paragraph.place)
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
                label = CAPTION.match(text)
                titled = label and text.startswith("Tab") and not text[label.end() :][:1].islower()
                if titled and NOTE not in text and UNMAPPED not in text:
                    captions[at] = near
                    break
        return captions

    def _table(self, grid: Grid, caption: str) -> Table:
        headers = tables.header_rows(grid)
        labelled = tables.has_row_headers(grid.rows[headers:])
        rows: list[Row] = []
        page = next(all_lines([grid])).frame.page
        for at, row in enumerate(grid.rows):
            page = min((cell.lines[0].frame.page for cell in row if cell.lines), default=page)
            # A label alone in its row would pass for a new row of column headers.
            label = (
                labelled
                and any(cell.lines for cell in row[1:])
                and row[0].lines != []
                and row[0].lines[0].content.bold
            )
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
