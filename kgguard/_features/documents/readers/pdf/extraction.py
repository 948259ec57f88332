"""Opens a PDF with PDFium, and takes what is visible from each page."""

from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Unreadable
from kgguard._features.documents.readers.pdf import glyphs, graphics, segments, tags, visibility
from kgguard._features.documents.readers.pdf.integrity import DAMAGED, TOO_COMPLEX, check_streams
from kgguard._features.documents.readers.pdf.model import Page

PAGE_CHARACTERS = 100_000
PAGE_SEGMENTS = 10_000
CHARACTERS = 30_000_000
# PDFium keeps what it has parsed until the document is closed.
_PAGES_BETWEEN_OPENINGS = 50


def pages(data: bytes) -> Iterator[tuple[Page, int]]:
    """Each page, with the number of pages. Raises `Unreadable`."""
    document = _open(data)
    count, characters = len(document), 0
    if count > limits.PAGES:
        raise Unreadable(f"has {count:,} pages, and the limit is {limits.PAGES:,}; split it")
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise Unreadable("is an XFA form, whose text is not on its pages; print it to a new PDF")
    if raw.FPDF_GetSecurityHandlerRevision(document) < 0:
        check_streams(data)
    for number in range(1, count + 1):
        if number % _PAGES_BETWEEN_OPENINGS == 0:
            document.close()
            document = _open(data)
        with closing(document[number - 1]) as source:
            page = _read_page(source, number)
        # A segment costs as much memory as a short line, however little text it has.
        characters += sum(max(len(segment.text), 40) for segment in page.segments)
        if characters > CHARACTERS:
            raise Unreadable(f"has more text than the limit of {CHARACTERS:,} characters; split it")
        yield page, count


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(
                "is encrypted; save a copy with no password, and ingest that"
            ) from None
        raise Unreadable(DAMAGED) from None


def _read_page(page: pdfium.PdfPage, number: int) -> Page:
    objects = graphics.objects(page)
    glyphs.drop_replacement_text(objects.texts)
    with closing(page.get_textpage()) as text:
        if text.count_chars() > PAGE_CHARACTERS:
            raise Unreadable(TOO_COMPLEX)
        found = glyphs.extract(page, text)
    drawn = graphics.extract(page, objects)
    seen = visibility.inspect(page, objects.texts, found, drawn)
    width, height = page.get_size()
    joined = segments.join(seen.words, drawn, tags.extract(page, objects.texts))
    if len(joined) > PAGE_SEGMENTS:
        raise Unreadable(TOO_COMPLEX)
    return Page(number, width, height, joined, drawn.rules, seen.unread)
