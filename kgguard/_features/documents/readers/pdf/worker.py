"""The child process: a PDF on standard input, and a line of JSON for each page on its output."""

import os
import resource
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import orjson
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Unreadable
from kgguard._features.documents.readers import pdf
from kgguard._features.documents.readers.pdf import objects, segments, visibility
from kgguard._features.documents.readers.pdf.model import Page

PAGE_CHARACTERS = 100_000
PAGE_SEGMENTS = 10_000
CHARACTERS = 30_000_000
# PDFium keeps what it has parsed until the document is closed.
_PAGES_BETWEEN_OPENINGS = 50

# Beyond the file itself.
MEMORY_BYTES = 350 << 20
PAGE_CPU_SECONDS = 30


def read_pages(data: bytes) -> Iterator[tuple[Page, int]]:
    """Each page, with the number of pages. Raises `Unreadable`."""
    document = _open(data)
    count, characters = len(document), 0
    if count > limits.PAGES:
        raise Unreadable(f"has {count:,} pages, and the limit is {limits.PAGES:,}; split it")
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise Unreadable("is an XFA form, whose text is not on its pages; print it to a new PDF")
    if raw.FPDF_GetSecurityHandlerRevision(document) < 0:
        pdf.check_streams(data)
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
        raise Unreadable(pdf.DAMAGED) from None


def _read_page(page: pdfium.PdfPage, number: int) -> Page:
    held = objects.objects_of(page)
    objects.drop_replacement_text(held.texts)
    with closing(page.get_textpage()) as text:
        if text.count_chars() > PAGE_CHARACTERS:
            raise Unreadable(pdf.TOO_COMPLEX)
        found = objects.glyphs_of(page, text)
    drawn = objects.graphics_of(page, held)
    words, unread = visibility.inspect(page, held.texts, found, drawn)
    width, height = page.get_size()
    joined = segments.join(words, drawn, objects.tags_of(page, held.texts))
    if len(joined) > PAGE_SEGMENTS:
        raise Unreadable(pdf.TOO_COMPLEX)
    return Page(number, width, height, joined, drawn.rules, unread)


class _Watchdog(threading.Thread):
    """Ends the process when it passes a limit. It polls, since macOS ignores RLIMIT_AS."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._ceiling = _resident_bytes() + MEMORY_BYTES
        self.reset()

    def reset(self) -> None:
        """Starts the time allowed for one page."""
        self._deadline = time.process_time() + PAGE_CPU_SECONDS

    def run(self) -> None:
        while _resident_bytes() < self._ceiling and time.process_time() < self._deadline:
            time.sleep(0.02)
        os._exit(pdf.OVER_LIMIT)


def _resident_bytes() -> int:
    if sys.platform == "linux":
        # Here getrusage would report the parent's peak.
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _send(message: dict[str, object]) -> None:
    sys.stdout.buffer.write(orjson.dumps(message, default=list, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def _serve(data: bytes) -> None:
    watchdog = _Watchdog()
    watchdog.start()
    for page, count in read_pages(data):
        _send({"page": page, "of": count})
        watchdog.reset()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        _serve(sys.stdin.buffer.read())
    except Unreadable as error:
        _send({"refused": str(error)})
    except MemoryError:
        sys.exit(pdf.OVER_LIMIT)
