"""Short forms of a reader's blocks, for tests to compare."""

import re

from kgguard._features.documents.blocks import (
    Box,
    Heading,
    Item,
    Paragraph,
    Table,
    Unread,
    descendants,
)
from kgguard._features.documents.facts import meaning

_WORD = re.compile(r"Word\d+")


def outline(blocks):
    """An item is a list, a box a dict, and a table a tuple of rows. Unread blocks are left out."""
    return [_outline(each) for each in blocks if not isinstance(each, Unread)]


def _outline(block):
    match block:
        case Heading():
            return f"{'#' * block.level or 'title:'} {block.text}"
        case Item():
            marks = [each for each in (block.number, block.ticked) if each not in ("", None)]
            return marks + outline(block.blocks)
        case Box():
            return {block.title: outline(block.blocks)}
        case Table():
            return tuple([_cell(cell) for cell in row.cells] for row in block.rows)
    return block.text


def _cell(cell):
    inner = outline(cell.blocks) or [""]
    return inner[0] if len(inner) == 1 and isinstance(inner[0], str) else inner


def facts(blocks):
    """What would be signed."""
    return [each.fact for each in meaning.read(blocks).passages if each.states]


def unread(blocks):
    """The cause, line and text of each block that was left out."""
    return [(b.why, b.place.line, b.text) for b in descendants(blocks) if isinstance(b, Unread)]


def words_by_line(document):
    """Each marked word, such as Word7, with its line: in a source text, or as blocks cite it."""
    if isinstance(document, str):
        lines = enumerate(document.split("\n"), 1)
        return [(word, number) for number, line in lines for word in _WORD.findall(line)]
    found = []
    for block in descendants(document):
        if isinstance(block, Heading | Paragraph | Box):
            places = [(0, block.place), *getattr(block, "later", ())]
            for word in _WORD.finditer(block.title if isinstance(block, Box) else block.text):
                found.append((word[0], [p.line for at, p in places if at <= word.start()][-1]))
    return found
