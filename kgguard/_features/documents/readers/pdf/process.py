"""Runs PDFium in a child process, and finds damage for which it would give only part of the text.

PDFium is native code that is not thread-safe and inflates streams without a limit. In a child, a
hostile or damaged file can cost no more than the child's limits, and cannot end the caller.
"""

import os
import re
import subprocess
import sys
import zlib
from contextlib import suppress

import orjson

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Progress, Unreadable
from kgguard._features.documents.readers.pdf.model import Page, Rect, Segment, Tag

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


def extract(data: bytes, progress: Progress) -> list[Page]:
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
