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
from kgguard._features.documents.readers.pdf.integrity import DAMAGED, TOO_COMPLEX, check_ends
from kgguard._features.documents.readers.pdf.model import Page, Rect, Segment, Tag

OVER_LIMIT = 3


def extract(data: bytes, progress: Progress) -> list[Page]:
    """What is visible on each page. Raises `Unreadable`."""
    check_ends(data)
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
