"""Removes running headers, running footers and page numbers.

A line is one of them only if it is near the page's edge, stands clear of the body, and either is a
page number or recurs in the same position. A number in it may vary only as the page's does.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from kgguard._features.documents.readers.pdf.model import END, RAISE, Page, Segment, bands

_PAGE_NUMBER = re.compile(
    r"(?:(?:page|p\.|seite|página|pagina|side|strona) ?)?[-–—\[( ]*"
    r"(?:\d{1,4}|(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3}))[-–—\]) ]*(?:(?:of|/|von|de|sur|di|van) ?\d+)?",
    re.I,
)
_NUMBER = re.compile(r"\d{1,9}")
_DIVISION = re.compile(r"\w+ \d+[.:]?")
# As shares of the page's height: where a margin may reach, and where no body text is set.
_MARGIN, _EDGE = 0.17, 0.075
_MOST_LINES = 5


@dataclass(slots=True, eq=False)
class _Band:
    page: Page
    segments: list[Segment]
    # From the page's edge to the band's baseline, and from the band to the next one inward.
    depth: float
    clearance: float
    footer: bool

    @property
    def text(self) -> str:
        return " ".join(segment.text for segment in self.segments)

    @property
    def size(self) -> float:
        return max(segment.size for segment in self.segments)

    @property
    def position(self) -> tuple[bool, int]:
        return self.footer, round(self.depth / 4)

    def keys(self) -> list[tuple[object, ...]]:
        """Its text, and that text with each number in turn counted from the page's."""
        text = self.text
        keys: list[tuple[object, ...]] = [(text,)]
        for found in list(_NUMBER.finditer(text))[-6:]:
            keys.append(
                (text[: found.start()], int(found[0]) - self.page.number, text[found.end() :])
            )
        return [(self.footer, round(self.size), *key) for key in keys]


def remove(pages: list[Page], body_size: float) -> None:
    """Takes them out of each page, and notes each kind once."""
    stacks = [_stack(page, footer) for page in pages for footer in (False, True)]
    recurring: defaultdict[tuple[object, ...], list[_Band]] = defaultdict(list)
    for band in (band for stack in stacks for band in stack):
        for key in band.keys():  # noqa: SIM118
            recurring[key].append(band)
    written = sum(1 for page in pages if page.segments)
    running = {
        band
        for stack in stacks
        for band in stack
        if _is_running(band, recurring, written, body_size)
    }
    # A header that names the section changes its text, but not its position.
    positions = Counter(
        (band.position, band.size) for stack in stacks for band in _clear(stack, running)
    )
    running |= {
        stack[0]
        for stack in stacks
        if stack
        and positions[stack[0].position, stack[0].size] >= max(2, written / 2)
        and stack[0].depth < _EDGE * stack[0].page.height
    }
    noted = set()
    for stack in stacks:
        for band in _clear(stack, running):
            gone = set(map(id, band.segments))
            band.page.segments = [each for each in band.page.segments if id(each) not in gone]
            why = "running footers" if band.footer else "running headers"
            why = "page numbers" if _PAGE_NUMBER.fullmatch(band.text) else why
            if why not in noted:
                noted.add(why)
                band.page.unread.append(why)


def _stack(page: Page, footer: bool) -> list[_Band]:
    """The bands in one margin, from the edge inward."""
    found = bands(page.segments)[:: -1 if footer else 1]
    stack = []
    for at, band in enumerate(found[:_MOST_LINES]):
        depth = page.height - band[0].baseline if footer else band[0].baseline
        if depth > _MARGIN * page.height:
            break
        inner = found[at + 1] if at + 1 < len(found) else []
        gaps = (max(b.top - a.bottom, a.top - b.bottom) for a in band[:20] for b in inner[:20])
        stack.append(_Band(page, band, depth, min(gaps, default=page.height), footer))
    return stack


def _clear(stack: list[_Band], running: set[_Band]) -> list[_Band]:
    """The outermost running bands, up to the last that white space parts from the body."""
    count = 0
    for at, band in enumerate(stack):
        if band not in running:
            break
        at_edge = band.depth < _EDGE * band.page.height
        if band.clearance > (0.6 if at_edge else 1.3) * band.size:
            count = at + 1
    return stack[:count]


def _is_running(
    band: _Band, recurring: dict[tuple[object, ...], list[_Band]], pages: int, body_size: float
) -> bool:
    text, at_edge = band.text, band.depth < _EDGE * band.page.height
    small = band.size < 0.95 * body_size
    mark = f"{RAISE}{text.split(' ', 1)[0]}{END}"
    is_note = band.footer and " " in text and any(mark in each.text for each in band.page.segments)
    if is_note or text.startswith(RAISE):
        return False
    if _PAGE_NUMBER.fullmatch(text) and band.size < 1.3 * body_size:
        return True
    for at, key in enumerate(band.keys()):
        others = recurring[key]
        count = sum(abs(other.depth - band.depth) < 3 for other in others[:50])
        if count < 2 or (len(others) < 0.4 * pages and not (at_edge or (small and count > 2))):
            continue
        sentence = text.endswith((".", ":", ";")) and not small
        heading = band.size > 1.1 * body_size or (band.segments[0].bold and not small)
        if at == 0 and (
            at_edge or not (sentence or (heading and len(others) < max(3, 0.8 * pages)))
        ):
            return True
        division = heading and not band.footer and (not at_edge or _DIVISION.fullmatch(text))
        if at > 0 and not sentence and not division:
            return True
    for segment in (band.segments[0], band.segments[-1]):
        if _PAGE_NUMBER.fullmatch(segment.text) and len(band.segments) > 1:
            if at_edge and not segment.text.isdigit():
                return True
            if segment.text == str(band.page.number) and band.clearance > 2 * band.size:
                return (at_edge or segment is band.segments[-1]) and not text.endswith(".")
    # One page has nothing to be compared with.
    return pages == 1 and (small or band.size < 9) and band.depth < 0.05 * band.page.height
