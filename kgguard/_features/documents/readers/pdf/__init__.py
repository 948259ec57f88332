"""Reads a PDF. It holds placed glyphs, so its structure is inferred from how each page looks.

In a child process (`worker`), PDFium gives each page's `objects`. `visibility` keeps what a reader
would see, and `segments` joins it into runs of text. Then `margins` takes out what is not the body,
`layout` orders the rest and finds its tables, and `structure` makes the blocks.

PDFium is native code that is not thread-safe and inflates streams without a limit. In a child, a
hostile or damaged file can cost no more than the child's limits, and cannot end the caller.
This module also finds damage for which PDFium would give only part of the text.
"""

import os
import re
import subprocess
import sys
import zlib
from contextlib import suppress

import orjson

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Block, Place, Progress, Unread, Unreadable
from kgguard._features.documents.readers.pdf import layout, margins, model
from kgguard._features.documents.readers.pdf.model import Element, Page, Rect, Segment, Tag
from kgguard._features.documents.readers.pdf.structure import Structure

OVER_LIMIT = 3

DAMAGED = "is damaged or cut short; get a whole copy, or export it to PDF again"
TOO_COMPLEX = (
    "has a page that needs too much memory or time to read; "
    "print it to a new PDF, or ingest the document that it was made from"
)
# Readers accept this much before the header and after the end marker.
_SLACK = 1024
_CHUNK = 1 << 14
_STREAM = re.compile(rb">>\s{0,8}stream\r?\n")
_DEFLATED = re.compile(rb"/Filter\s*\[?\s*/FlateDecode")
_NOT_TEXT = re.compile(rb"/Subtype\s*/(?!Form)|/Length1|/EmbeddedFile")


def read(data: bytes, progress: Progress) -> list[Block]:
    """The visible text of a PDF, in reading order. Raises `Unreadable`."""
    return to_blocks(_extract(data, progress))


def to_blocks(pages: list[Page]) -> list[Block]:
    """The structure of the text on these pages, which are changed in the process."""
    body_size = model.usual_size(segment for page in pages for segment in page.segments)
    margins.remove_running(pages, body_size)
    margins.remove_contents(pages)
    notes = margins.Footnotes(body_size)
    elements: list[Element] = []
    for page in pages:
        elements += notes.extract(layout.in_reading_order(page), page)
    blocks = Structure(elements, notes.tied).blocks()
    # These come last so that they never part a lead-in from its list.
    return blocks + [Unread(why, Place(page=page.number)) for page in pages for why in page.unread]


def _extract(data: bytes, progress: Progress) -> list[Page]:
    """What is visible on each page. Raises `Unreadable`."""
    _check_ends(data)
    pages: list[Page] = []
    with subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    ) as child:
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(data)
            for line in child.stdout:
                if not line.endswith(b"\n"):
                    break
                message = orjson.loads(line)
                if "refused" in message:
                    raise Unreadable(message["refused"])
                page = message["page"]
                page["segments"] = [
                    Segment(**each | {"tag": each["tag"] and Tag(*each["tag"])})
                    for each in page["segments"]
                ]
                page["rules"] = [Rect(*each) for each in page["rules"]]
                pages.append(Page(**page))
                progress(len(pages), message["of"])
            status = child.wait()
        finally:
            child.kill()
    if status:
        raise Unreadable(TOO_COMPLEX if status == OVER_LIMIT else DAMAGED)
    return pages


def _check_ends(data: bytes) -> None:
    """A truncated file would be rebuilt, with fewer pages or as an older revision."""
    if b"%PDF-" not in data[:_SLACK]:
        raise Unreadable("is not a PDF; give it the extension of its real format, or export a PDF")
    _, marker, after = data.rstrip(b"\0 \r\n")[-_SLACK:].rpartition(b"%%EOF")
    if not marker or b" obj" in after:
        raise Unreadable(DAMAGED)


def check_streams(data: bytes) -> None:
    """A damaged stream would be read up to the damage. The file must not be encrypted."""
    end = 0
    while found := _STREAM.search(data, end):
        dictionary = data[max(end, found.start() - 4096) : found.start()].rpartition(b" obj")[2]
        if (end := data.find(b"endstream", found.end())) < 0:
            raise Unreadable(DAMAGED)
        if _DEFLATED.search(dictionary) and not _NOT_TEXT.search(dictionary):
            _inflate(memoryview(data)[found.end() : end])


def _inflate(stream: memoryview) -> None:
    inflater, size = zlib.decompressobj(), 0
    for at in range(0, len(stream), _CHUNK):
        try:
            size += len(inflater.decompress(stream[at : at + _CHUNK]))
        except zlib.error:
            # Some writers give an empty stream as a line break alone.
            if len(stream) > 2:
                raise Unreadable(DAMAGED) from None
        if size > limits.UNPACKED_BYTES:
            raise Unreadable(TOO_COMPLEX)
    # Some writers flush a stream and never finish it.
    if size and not inflater.eof and b"\0\0\xff\xff" not in bytes(stream[-8:]):
        raise Unreadable(DAMAGED)
