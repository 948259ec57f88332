"""Reads a Word file as its reader would see it, with tracked changes accepted.

A story is Word's name for one flow of paragraphs and tables: the body, a text box or a note.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    Block,
    Box,
    Item,
    Paragraph,
    Place,
    Progress,
    Table,
    Unread,
    Unreadable,
)
from kgguard._features.documents.readers.docx import parts, runs
from kgguard._features.documents.readers.docx.outline import Counters, Layout, Numbering, Outline
from kgguard._features.documents.readers.docx.parts import Budget, Element, Package, Part, Unit
from kgguard._features.documents.readers.docx.runs import Content, Context, Note, Runs
from kgguard._features.documents.readers.docx.styles import (
    DELETED,
    GAP,
    HIDDEN,
    WHITE,
    Properties,
    Styles,
    colour,
    properties,
)
from kgguard._features.documents.readers.docx.tables import Grid
from kgguard._features.documents.readers.ooxml import damaged, open_package

_WRAPPERS = ("sdtContent", "customXml", "ins", "moveTo", "smartTag")
_NOT_READ = {
    "del": DELETED,
    "moveFrom": DELETED,
    "altChunk": "an embedded document",
    "m:oMath": "an equation",
    "m:oMathPara": "an equation",
}
_BLOCKS: Unit = "paragraphs and table cells"


@dataclass(frozen=True, slots=True)
class _Definitions:
    """What all the stories of one file share."""

    styles: Styles
    numbering: Numbering
    notes: Mapping[tuple[str, str], Note]
    budget: Budget


def read(data: bytes, progress: Progress) -> list[Block]:
    """The blocks of a DOCX file, or `Unreadable`. Progress is counted in pieces of its XML."""
    with open_package(data, "docx") as archive:
        try:
            return _read(Package(archive), progress)
        except RecursionError:
            raise Unreadable("nests its markup too deeply; open it in Word and save it") from None


def _read(package: Package, progress: Progress) -> list[Block]:
    Budget().spend(_BLOCKS, package.estimated_blocks())
    budget = Budget()
    styles = Styles(package.elements("styles"), budget)
    numbering = Numbering(package.elements("numbering"), styles, budget)
    notes = dict(_notes(package, _Definitions(styles, numbering, {}, budget)))
    part = package.document(progress)
    story = _Story(part, _Definitions(styles, numbering, notes, budget))
    blocks: list[Block] | None = None
    background = WHITE
    shows_background = _shows_background(package)
    for child in part.children(part.root):
        if parts.name(child) == "background" and shows_background:
            background = colour(parts.attributes(child).get("color")) or WHITE
        elif parts.name(child) == "body":
            if blocks is not None:
                raise damaged("docx")
            blocks = story.read(child, background)
    if blocks is None:
        raise damaged("docx")
    return [*blocks, *_margins(package)]


def _shows_background(package: Package) -> bool:
    return any(
        parts.name(each) == "displayBackgroundShape"
        and parts.is_on(parts.attributes(each).get("val", "1"))
        for each in package.elements("settings")
    )


def _notes(package: Package, definitions: _Definitions) -> Iterator[tuple[tuple[str, str], Note]]:
    for kind in ("footnote", "endnote"):
        for part in package.related(f"{kind}s"):
            story = _Story(part, definitions)
            for element in part.children(part.root):
                definitions.budget.spend(_BLOCKS)
                key = kind, parts.attributes(element).get("id", "")
                omitted: dict[str, None] = {}
                text = " ".join(_words(story.read(element, WHITE, Place()), omitted))
                yield key, Note(" ".join(text.split()), tuple(omitted))


def _words(blocks: Iterable[Block], omitted: dict[str, None]) -> Iterator[str]:
    """A note's text, which has no structure of its own."""
    for block in blocks:
        if isinstance(block, Unread):
            omitted[block.why] = None
        elif isinstance(block, Table):
            omitted["a table in a note"] = None
        elif isinstance(block, Item | Box):
            if isinstance(block, Item):
                yield block.number
                yield {True: "☒", False: "☐", None: ""}[block.ticked]
            yield from _words(block.blocks, omitted)
        else:
            yield block.text


def _margins(package: Package) -> Iterator[Unread]:
    for kind in ("header", "footer"):
        for element in package.elements(kind):
            shown = element.iter("{*}t", "{*}drawing", "{*}pict")
            if any(parts.name(each) != "t" or (each.text or "").strip() for each in shown):
                yield Unread(f"a running {kind}", Place())
                break


@dataclass(slots=True)
class _Draft:
    """A paragraph, which may yet be joined to the next."""

    content: Content
    boxes: list[Box]
    place: Place
    direct: Properties


class _Story:
    """Reads the block content of one part."""

    def __init__(self, part: Part, definitions: _Definitions) -> None:
        self._part = part
        self._definitions = definitions
        self._styles = definitions.styles
        self._budget = definitions.budget
        self._runs = Runs(definitions.styles, definitions.notes)
        self._counters = Counters()
        self._count = 0
        self._depth = 0
        self._in_contents = False

    def read(self, container: Element, background: str, place: Place | None = None) -> list[Block]:
        """The blocks of a story. They are counted, unless all are to be given one `place`."""
        outer, self._runs = self._runs, Runs(self._styles, self._definitions.notes)
        blocks = self._blocks(self._content(container), Context(background), place)
        self._runs.finish()
        self._runs = outer
        return blocks

    def _content(self, parent: Element, why: str = "") -> Iterator[tuple[Element, str]]:
        """The children, out of their wrappers, each with any reason not to read its text."""
        reason = why
        for child in self._part.children(parent):
            self._budget.spend("elements between paragraphs")
            tag = parts.name(child)
            if tag == "sdtPr":
                settings = self._part.whole(child)
                gallery = parts.value(parts.first(settings, "docPartObj"), "docPartGallery")
                if gallery == "Table of Contents":
                    reason = why or runs.CONTENTS
                elif parts.is_on(parts.value(settings, "showingPlcHdr")):
                    reason = why or runs.PLACEHOLDER
            elif tag == "sdt" or tag in _WRAPPERS:
                yield from self._content(child, reason)
            elif tag == "mc:AlternateContent":
                if (branch := parts.chosen(self._part.whole(child))) is not None:
                    yield from self._content(branch, reason)
            else:
                yield child, reason

    def _holds_text(self, element: Element) -> bool:
        whole = self._part.whole(element)
        return len(whole) > 0 and next(whole.iter("{*}t", "{*}delText"), None) is not None

    def _blocks(
        self, content: Iterator[tuple[Element, str]], context: Context, fixed: Place | None
    ) -> list[Block]:
        self._depth += 1
        if self._depth > limits.DEPTH:
            raise limits.too_deep()
        outline = Outline()
        draft: _Draft | None = None
        for element, why in content:
            tag = parts.name(element)
            if tag in ("p", "tbl") and fixed is None:
                self._count += 1
            place = fixed or Place(paragraph=max(self._count, 1))
            if tag == "p":
                self._budget.spend(_BLOCKS)
                draft, joins = self._paragraph(
                    self._part.whole(element), why, context, place, draft
                )
                if not joins or not draft.content.pieces:
                    self._add(draft, outline, counted=not joins)
                    draft = None
            elif tag == "tbl":
                if draft:
                    self._add(draft, outline, counted=False)
                    draft = None
                self._table(element, why, context, place, outline)
            elif tag in _NOT_READ:
                self._budget.spend(_BLOCKS)
                outline.add_unread(Unread(_NOT_READ[tag], place))
            elif tag != "sectPr" and self._holds_text(element):
                self._budget.spend(_BLOCKS)
                outline.add_unread(Unread("text in unknown markup", place))
        if draft:
            self._add(draft, outline, counted=False)
        self._depth -= 1
        return outline.blocks()

    def _paragraph(
        self, element: Element, why: str, context: Context, place: Place, earlier: _Draft | None
    ) -> tuple[_Draft, bool]:
        """The paragraph, after any that runs on into it, and whether it runs on into the next."""
        direct = properties(parts.first(element, "pPr"))
        style = self._styles.get(direct.get("pStyle"), "paragraph")
        fill = direct.get("fill", style.paragraph.get("fill")) or context.background
        draft = earlier or _Draft(Content(), [], place, direct)
        content, start = draft.content, len(draft.content.pieces)
        self._runs.read(element, Context(fill, context.table, style), content)
        # Authors type real text after the list in a contents control, so there it takes a link.
        is_entry = why == runs.CONTENTS and element.find(".//{*}hyperlink") is not None
        if why == runs.PLACEHOLDER or is_entry or style.paragraph.get("role") == "toc":
            if content.pieces[start:] or content.text_boxes:
                content.omit(why or runs.CONTENTS)
            del content.pieces[start:]
            content.text_boxes.clear()
        self._budget.spend("characters", sum(len(text) for _, text in content.pieces[start:]))
        if len(content.pieces) > parts.ELEMENT_NODES:
            raise parts.too_large()
        for box, background in content.text_boxes:
            if blocks := self.read(box, background, place):
                draft.boxes.append(Box("", tuple(blocks), place))
        content.text_boxes.clear()

        mark = self._styles.run(
            properties(parts.first(element, "pPr", "rPr")), style, context.table
        )
        is_deleted = "del" in mark or "moveFrom" in mark
        if is_deleted or direct.get("dropCap") in ("drop", "margin"):
            # 17.13.5.15: the joined paragraph has the properties of the mark that remains.
            draft.direct = {}
            return draft, True
        draft.direct = draft.direct or direct
        # A style separator is a hidden mark too, but it ends a run-in heading.
        return draft, parts.is_on(mark.get("vanish")) and not parts.is_on(mark.get("specVanish"))

    def _add(self, draft: _Draft, outline: Outline, *, counted: bool) -> None:
        content = draft.content
        text, notes = content.text()
        if not text.replace(GAP, "").strip() and content.omitted:
            text, notes = "", [(0, note) for _, note in notes]
        layout = self._layout(draft.direct) if counted or text else Layout()
        if layout.label:
            self._budget.spend("characters", len(layout.label.text))
            if not layout.label.is_exact:
                content.omit("the format of a clause's number, which is given in digits")
        reasons = list(content.omitted)
        if runs.CONTENTS in reasons and not text:
            reasons, layout = [] if self._in_contents else [runs.CONTENTS], Layout()
            self._in_contents = True
        elif text:
            self._in_contents = False
        self._budget.spend(_BLOCKS, max(len(reasons) + len(notes) - 1, 0))
        emphasised = content.emphasised and any(map(str.isalnum, text))
        paragraph = Paragraph(text, draft.place, notes=tuple(notes), emphasised=emphasised)
        unread = [Unread(why, draft.place) for why in reasons]
        outline.add_paragraph(paragraph, layout, unread, draft.boxes)

    def _layout(self, direct: Properties) -> Layout:
        styled = self._styles.get(direct.get("pStyle"), "paragraph").paragraph
        label = self._definitions.numbering.count(direct, styled, self._counters)
        listed = label.indents if label else {}
        indents = (styled | listed if "numId" in direct else listed | styled) | direct
        level = parts.integer(direct.get("outlineLvl", styled.get("outlineLvl")), 9)
        role = styled.get("role")
        return Layout(
            label,
            0 if role == "title" else level + 1 if 0 <= level < 9 else None,
            parts.integer(indents.get("left")),
            parts.integer(indents.get("hanging")),
            role == "caption",
            parts.is_on(direct.get("keepNext", styled.get("keepNext"))),
            direct.get("pStyle", ""),
        )

    def _table(
        self, element: Element, why: str, context: Context, place: Place, outline: Outline
    ) -> None:
        grid = Grid(self._styles)
        omitted: dict[str, None] = {}
        self._budget.spend(_BLOCKS)
        for child, reason in self._content(element, why):
            tag = parts.name(child)
            if tag == "tblPr":
                grid.configure(self._part.whole(child))
            elif tag == "tr":
                omitted |= dict.fromkeys(self._row(child, reason, grid, context, place))
            elif self._holds_text(child):
                omitted[_NOT_READ.get(tag, "text in unknown markup")] = None
        if table := grid.table(place):
            outline.add_table(table, grid.left)
        for reason in omitted:
            outline.add_unread(Unread(reason, place))

    def _row(
        self, element: Element, why: str, grid: Grid, context: Context, place: Place
    ) -> Iterator[str]:
        """Adds a row to the grid, and gives the reasons for any of it that is left out."""
        settings: Properties = {}
        row: Place | None = None
        self._part.look_ahead(element)
        for child, reason in self._content(element, why):
            tag = parts.name(child)
            if tag == "trPr":
                settings = properties(self._part.whole(child))
            elif tag != "tc":
                if self._holds_text(child):
                    yield _NOT_READ.get(tag, "text in unknown markup")
            elif "del" in settings or parts.is_on(settings.get("hidden")):
                yield DELETED if "del" in settings else HIDDEN
            else:
                self._budget.spend(_BLOCKS)
                row = row or grid.start_row(settings, place)
                yield from self._cell(child, reason, grid, context, row, element)

    def _cell(
        self, element: Element, why: str, grid: Grid, context: Context, place: Place, row: Element
    ) -> Iterator[str]:
        self._part.look_ahead(element)
        if (own := parts.first(element, "tcPr")) is not None:
            self._part.whole(own)
        settings = properties(own)
        if "cellDel" in settings:
            yield DELETED
            return
        style = grid.cell_style(last_row=_is_last(row), last_column=_is_last(element))
        fill = settings.get("fill", style.cell.get("fill", ""))
        inside = replace(context, background=fill or context.background, table=style)
        grid.add_cell(settings, fill, self._blocks(self._content(element, why), inside, place))


def _is_last(element: Element) -> bool:
    return next(element.itersiblings(str(element.tag)), None) is None
