"""Reads a Word file as its reader would see it, with tracked changes accepted."""

from collections.abc import Iterable, Iterator

from kgguard._features.documents.blocks import (
    Block,
    Box,
    Item,
    Place,
    Progress,
    Table,
    Unread,
    Unreadable,
)
from kgguard._features.documents.readers.docx.budget import Budget
from kgguard._features.documents.readers.docx.numbering import Numbering
from kgguard._features.documents.readers.docx.parts import Package, attributes, is_on, name
from kgguard._features.documents.readers.docx.runs import Note
from kgguard._features.documents.readers.docx.story import Definitions, Story
from kgguard._features.documents.readers.docx.styles import WHITE, Styles, colour
from kgguard._features.documents.readers.ooxml import damaged, open_package


def read(data: bytes, progress: Progress) -> list[Block]:
    """The blocks of a DOCX file, or `Unreadable`. Progress is counted in pieces of its XML."""
    with open_package(data, "docx") as archive:
        try:
            return _read(Package(archive), progress)
        except RecursionError:
            raise Unreadable("nests its markup too deeply; open it in Word and save it") from None


def _read(package: Package, progress: Progress) -> list[Block]:
    Budget().spend("paragraphs and table cells", package.estimated_blocks())
    budget = Budget()
    styles = Styles(package.elements("styles"), budget)
    numbering = Numbering(package.elements("numbering"), styles, budget)
    notes = dict(_notes(package, Definitions(styles, numbering, {}, budget)))
    part = package.document(progress)
    story = Story(part, Definitions(styles, numbering, notes, budget))
    blocks: list[Block] | None = None
    background = WHITE
    shows_background = _shows_background(package)
    for child in part.children(part.root):
        if name(child) == "background" and shows_background:
            background = colour(attributes(child).get("color")) or WHITE
        elif name(child) == "body":
            if blocks is not None:
                raise damaged("docx")
            blocks = story.read(child, background)
    if blocks is None:
        raise damaged("docx")
    return [*blocks, *_margins(package)]


def _shows_background(package: Package) -> bool:
    return any(
        name(each) == "displayBackgroundShape" and is_on(attributes(each).get("val", "1"))
        for each in package.elements("settings")
    )


def _notes(package: Package, definitions: Definitions) -> Iterator[tuple[tuple[str, str], Note]]:
    for kind in ("footnote", "endnote"):
        for part in package.related(f"{kind}s"):
            story = Story(part, definitions)
            for element in part.children(part.root):
                definitions.budget.spend("paragraphs and table cells")
                key = kind, attributes(element).get("id", "")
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
            if any(name(each) != "t" or (each.text or "").strip() for each in shown):
                yield Unread(f"a running {kind}", Place())
                break
