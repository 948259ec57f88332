"""Removes a table of contents."""

import re
from collections import Counter

from kgguard._features.documents.readers.pdf.model import Page, Segment, rows

_TITLE = re.compile(
    r"(table of )?contents?|inhalt(sverzeichnis)?|sommaire|table des matières|[íi]ndice"
    r"|inhoud(sopgave)?|sumário|list of (figures|tables)",
    re.I,
)
_LEADERS = re.compile(r"(?:[.·…_] ?){4}$")
_PAGE = re.compile(r"(?:\d{1,4}|\b[ivx]{1,5})$")

_Row = list[Segment]


def remove(pages: list[Page]) -> None:
    """Takes out each run of titles with page numbers. A price list looks the same, so the titles
    must also be found elsewhere in the document, or stand under a word for "contents".
    """
    known: Counter[str] = Counter()
    for page in pages:
        known.update(_key(segment.text) for segment in page.segments if not _leads(segment.text))
    for page in pages:
        found = rows(page.segments)
        entries = [(at, title) for at, row in enumerate(found) if (title := _entry(row))]
        runs: list[list[tuple[int, str]]] = []
        for at, title in entries:
            # A long title wraps, which leaves one row without a number.
            between = found[runs[-1][-1][0] + 1 : at] if runs else None
            if between is None or len(between) > 1 or (between and between[0][-1].text[-1] in ".:"):
                runs.append([])
            runs[-1].append((at, title))
        gone: set[int] = set()
        for run in runs:
            first, last = run[0][0], run[-1][0]
            titled = first > 0 and bool(_TITLE.fullmatch(found[first - 1][0].text.rstrip(":")))
            own = Counter(_key(s.text) for at, _ in run for s in found[at] if not _leads(s.text))
            echoed = sum(known[key] > own[key] for _, title in run if (key := _key(title)))
            numbers = [
                int(n[0]) for at, _ in run if (n := re.search(r"\d{1,4}$", found[at][-1].text))
            ]
            rising = numbers == sorted(numbers) and max(numbers, default=0) <= len(pages)
            headed = first > 0 and len(found[first - 1]) > 1
            if titled or (len(run) > 2 and rising and not headed and echoed > 0.6 * len(run)):
                gone.update(id(each) for row in found[first - titled : last + 1] for each in row)
        if gone:
            page.segments = [each for each in page.segments if id(each) not in gone]
            page.unread.append("a table of contents")


def _key(text: str) -> str:
    return "".join(filter(str.isalpha, text[:60])).lower()[:25]


def _leads(text: str) -> bool:
    return "...." in text or ". . ." in text


def _entry(row: _Row) -> str:
    text = " ".join(segment.text for segment in row)
    if not (page := _PAGE.search(text, max(0, len(text) - 6))):
        return ""
    title = text[: page.start()].rstrip()
    apart = len(row) > 1 and row[-1].text == page[0]
    return title if apart or _LEADERS.search(title[-10:]) else ""
