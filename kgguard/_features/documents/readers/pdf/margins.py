"""Takes out what is not the body: running headers, page numbers, contents and footnotes.

A line is a running header or footer only if it is near the page's edge, stands clear of the body,
and is a page number or recurs in the same position. A number in it may vary only as the page does.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby

from kgguard._features.documents.readers.pdf.model import (
    END,
    NOTE,
    RAISE,
    SUPERSCRIPT,
    Element,
    Line,
    Page,
    Segment,
    all_lines,
    bands,
    rows,
)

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

_TITLE = re.compile(
    r"(table of )?contents?|inhalt(sverzeichnis)?|sommaire|table des matières|[íi]ndice"
    r"|inhoud(sopgave)?|sumário|list of (figures|tables)",
    re.I,
)
_LEADERS = re.compile(r"(?:[.·…_] ?){4}$")
_PAGE = re.compile(r"(?:\d{1,4}|\b[ivx]{1,5})$")

_Row = list[Segment]

_OPENING = re.compile(
    rf"{RAISE}([^{END}]{{1,3}}){END} ?|(\d{{1,3}})[.)]? "
    rf"|(\d{{1,3}})(?=[A-Z][a-z ])|([*∗†‡]{{1,3}}) ?"
)
# After a number, a bracket or a unit of length, a raised number may be a power.
_BASE = re.compile(r"(?:\d|\b(?:[kcm]?m|ft|in|[a-z]))$")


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
            relative = int(found[0]) - self.page.number
            keys.append((text[: found.start()], relative, text[found.end() :]))
        return [(self.footer, round(self.size), *key) for key in keys]


def remove_running(pages: list[Page], body_size: float) -> None:
    """Takes out running headers, running footers and page numbers, and notes each kind once."""
    stacks = [_stack(page, footer) for page in pages for footer in (False, True)]
    recurring: defaultdict[tuple[object, ...], list[_Band]] = defaultdict(list)
    marginal = [band for stack in stacks for band in stack]
    for band in marginal:
        for key in band.keys():  # noqa: SIM118
            recurring[key].append(band)
    written = sum(1 for page in pages if page.segments)
    running = {band for band in marginal if _is_running(band, recurring, written, body_size)}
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


def remove_contents(pages: list[Page]) -> None:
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


class Footnotes:
    """Keeps each tied note's lines. In the text, its mark becomes its index in `tied`."""

    def __init__(self, body_size: float) -> None:
        self.tied: list[list[Line]] = []
        self._body_size = body_size
        self._unfinished: list[Line] | None = None

    def extract(self, elements: list[Element], page: Page) -> list[Element]:
        """One page's elements, without the notes that could be tied."""
        gone: set[int] = set()
        unfinished, self._unfinished = self._unfinished, None
        for _, group in groupby(elements, lambda e: e.frame if isinstance(e, Line) else None):
            column = [each for each in group if isinstance(each, Line)]
            for mark, note in self._notes(column, page):
                if not mark:
                    if unfinished is None or not note[0].content.text[0].islower():
                        continue
                    unfinished += note
                    unfinished = None
                elif not self._tie(mark, note, elements):
                    continue
                gone.update(map(id, note))
        return [each for each in elements if id(each) not in gone]

    def _notes(self, column: list[Line], page: Page) -> list[tuple[str, list[Line]]]:
        start = len(column)
        while start and column[start - 1].content.size < 0.95 * self._body_size:
            start -= 1
        start = min(start, _after_separator(column, page))
        if start == len(column):
            # Notes in the body's size are told by their raised marks alone.
            tail = range(max(0, len(column) - 12), len(column))
            start = next((at for at in tail if column[at].content.text[0] == RAISE), start)
        notes: list[tuple[str, list[Line]]] = []
        for line in column[start:]:
            found = _OPENING.match(line.content.text)
            last = notes[-1][1][-1].content if notes else None
            mark = next(filter(None, found.groups())) if found else ""
            unraised = mark.isdigit() and line.content.text[0] != RAISE
            if last and unraised and notes[-1][0].isdecimal():
                mark = mark if mark == str(int(notes[-1][0]) + 1) else ""
            if mark or not last or line.content.top - last.bottom > last.size:
                notes.append((mark, []))
            notes[-1][1].append(line)
        return notes

    def _tie(self, mark: str, note: list[Line], elements: list[Element]) -> bool:
        pattern = re.escape(f"{RAISE}{mark}{END}")
        if not mark.isalnum():
            pattern += rf"|(?<=[\w.,)]){re.escape(mark)}(?![\w*])"
        marks = [
            (line, found)
            for line in all_lines(elements)
            if line is not note[0]
            for found in re.finditer(pattern, _split_marks(line))
            if found.start()
        ]
        sure = [(line, at) for line, at in marks if not _BASE.search(at.string[: at.start()])]
        if not (chosen := sure or (marks if len(marks) == 1 else [])):
            return False
        for line, found in reversed(chosen):
            text = line.content.text
            reference = f"{NOTE}{len(self.tied)}{END}"
            line.content.text = text[: found.start()].rstrip() + reference + text[found.end() :]
        note[0].content.text = _OPENING.sub("", note[0].content.text, count=1) or " "
        self.tied.append(note)
        self._unfinished = None if note[-1].content.text[-1] in ".!?)" else note
        return True


def _after_separator(column: list[Line], page: Page) -> int:
    """The first line under the short rule that sets off the notes."""
    for at in range(len(column) - 1, max(0, len(column) - 30), -1):
        above, line, frame = column[at - 1].content, column[at].content, column[at].frame
        if _OPENING.match(line.text) and line.top > page.height / 2:
            for rule in page.rules:
                between = above.bottom + 1 < rule.top < line.top < rule.top + 1.5 * line.size
                short = 30 < rule.right - rule.left < (frame.right - frame.left) / 2
                if between and short and abs(rule.left - frame.left) < 5:
                    return at
    return len(column)


def _split_marks(line: Line) -> str:
    """Makes "1,2" two marks."""

    def split(found: re.Match[str]) -> str:
        if not re.fullmatch(r"\d+(, ?\d+)+", found[1]):
            return found[0]
        return re.sub(", ?", END + RAISE, found[0])

    text = line.content.text
    if RAISE in text and not re.search(rf"\d{RAISE}", text):
        line.content.text = SUPERSCRIPT.sub(split, text)
    return line.content.text
