"""Runs PDFium in a child process.

PDFium is native code that is not thread-safe and inflates streams without a limit. In a child, a
hostile or damaged file can cost no more than the child's limits, and cannot end the caller.
"""

import os
import subprocess
import sys
from contextlib import suppress

import orjson

from kgguard._features.documents.blocks import Progress, Unreadable
from kgguard._features.documents.readers.pdf.model import Page, Rect, Segment

OVER_LIMIT = 3
DAMAGED = "is damaged or cut short; get a whole copy, or export it to PDF again"
TOO_COMPLEX = (
    "has a page that needs too much memory or time to read; "
    "print it to a new PDF, or ingest the document that it was made from"
)
# Readers accept this much before the header and after the end marker.
_SLACK = 1024


def extract(data: bytes, progress: Progress) -> list[Page]:
    """What is visible on each page. Raises `Unreadable`."""
    if b"%PDF-" not in data[:_SLACK]:
        raise Unreadable("is not a PDF; give it the extension of its real format, or export a PDF")
    # PDFium would rebuild a truncated file, and silently give fewer pages or an older revision.
    _, marker, after = data.rstrip(b"\0 \r\n").rpartition(b"%%EOF")
    if not marker or len(after) > _SLACK or b" obj" in after:
        raise Unreadable(DAMAGED)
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
                page["segments"] = [Segment(**each) for each in page["segments"]]
                page["rules"] = [Rect(*each) for each in page["rules"]]
                pages.append(Page(**page))
                progress(len(pages), message["of"])
            status = child.wait()
        finally:
            child.kill()
    if status:
        raise Unreadable(TOO_COMPLEX if status == OVER_LIMIT else DAMAGED)
    return pages
