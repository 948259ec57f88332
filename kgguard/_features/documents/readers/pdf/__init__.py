"""Reads a PDF. It holds placed glyphs, so its structure is inferred from how each page looks.

In a child process (`process`, `worker`), PDFium gives each page's `objects`. `visibility` keeps
what a reader would see, and `segments` joins it into runs of text. Then `margins` takes out what
is not the body, `columns` orders the rest, `grids` finds tables, and `structure` makes the blocks.
"""

from kgguard._features.documents.blocks import Block, Progress, Unread
from kgguard._features.documents.readers.pdf import columns, margins, process
from kgguard._features.documents.readers.pdf.model import Element, Page, usual_size
from kgguard._features.documents.readers.pdf.structure import Structure


def read(data: bytes, progress: Progress) -> list[Block]:
    """The visible text of a PDF, in reading order. Raises `Unreadable`."""
    return to_blocks(process.extract(data, progress))


def to_blocks(pages: list[Page]) -> list[Block]:
    """The structure of the text on these pages, which are changed in the process."""
    body_size = usual_size(segment for page in pages for segment in page.segments)
    margins.remove_running(pages, body_size)
    margins.remove_contents(pages)
    notes = margins.Footnotes(body_size)
    elements: list[Element] = []
    for page in pages:
        elements += notes.extract(columns.in_reading_order(page), page)
    blocks = Structure(elements, notes.tied).blocks()
    # These come last so that they never part a lead-in from its list.
    return blocks + [Unread(why, page.place) for page in pages for why in page.unread]
