"""A page's text, its list markers and its geometry.

Lengths are in points, from the top left of the upright page.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

# Private-use characters never survive extraction, so these cannot come from a document.
RAISE, NOTE, END = "\ue000", "\ue001", "\ue002"
SUPERSCRIPT = re.compile(f"{RAISE}([^{END}]*){END}")
UNMAPPED = "\ufffd"
NO_MAPPING = "text with no Unicode mapping; it needs OCR"

BULLETS = "•●○◦▪▫■‣⁃∙·◆◇♦❖➢➤►▶"
_BOXES = dict.fromkeys("☐□❏❐❑❒◻⬜", False) | dict.fromkeys("☑☒⊠✅🗹🗷", True)
_ROMAN = r"(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})"
_COUNTER = rf"\d{{1,3}}|[a-zA-Z]|{_ROMAN}|{_ROMAN.upper()}"
_MARKER = re.compile(
    rf"(?:[{BULLETS}*-] ?)?(?P<box>[{''.join(_BOXES)}]\ufe0f?|\[[ xX]?\]) ?"
    rf"|(?P<bullet>[{BULLETS}]) ?|(?P<dash>[-–—*∗o§{UNMAPPED}]) "
    # A cross says something, so it opens an item and stays in its text.
    r"|(?P<sign>(?=[✓✔✗✘❌] ))"
    rf"|(?P<number>\((?:{_COUNTER})\)|(?:{_COUNTER})[.)]|(?:\d{{1,3}}|[A-Z])(?:\.\d{{1,3}})+\.?"
    r"|(?P<bare>\d{1,2}))(?: |(?<=\d\.)(?=[A-Z][a-z]))"
)


class Rect(NamedTuple):
    """An upright rectangle."""

    left: float
    top: float
    right: float
    bottom: float


class Tag(NamedTuple):
    """A heading's level, or a cell's place in one of the page's tables, which count from 1."""

    heading: int = 0
    table: int = 0
    row: int = 0
    column: int = 0
    rows: int = 1
    columns: int = 1
    header: bool = False


@dataclass(slots=True)
class Segment:
    """Text on one baseline with no wide gap in it: a line of a column, or of a cell."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    # Its position in the order of drawing.
    order: int
    bold: bool = False
    # Italic, underlined or in another colour.
    stressed: bool = False
    monospace: bool = False
    shaded: bool = False
    tag: Tag | None = None

    @property
    def top(self) -> float:
        """The top of its capitals."""
        return self.baseline - 0.7 * self.size

    @property
    def bottom(self) -> float:
        """The foot of its descenders."""
        return self.baseline + 0.15 * self.size


@dataclass(slots=True)
class Page:
    """What is visible on a page, and the causes for which anything else was left out."""

    number: int
    width: float
    height: float
    segments: list[Segment]
    rules: list[Rect]
    unread: list[str]


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """A column or a cell, in which text wraps. `shift` is its distance from the first column."""

    page: int
    left: float
    right: float
    shift: float = 0.0


@dataclass(slots=True)
class Line:
    """All of a frame's text on one baseline. `tabbed`: a wide gap follows its first word."""

    content: Segment
    frame: Frame
    tabbed: bool = False
    # Its segments, if it has several. They are cells if a table turns out to adjoin it.
    parts: Sequence[Segment] = ()


@dataclass(slots=True)
class GridCell:
    """A table's cell, before its lines are joined."""

    lines: list[Line]
    rows: int = 1
    columns: int = 1


@dataclass(slots=True)
class Grid:
    """A table's part on one page."""

    rows: list[list[GridCell]]
    page: int
    left: float
    top: float
    right: float
    bottom: float
    order: int
    shift: float = 0.0
    # A rule parts the first row from the second, and no other rows.
    ruled_header: bool = False


Element = Line | Grid
_Placed = TypeVar("_Placed", bound=Segment | Grid)


def usual_size(segments: Iterable[Segment]) -> float:
    """The font size of most of the text."""
    sizes: Counter[float] = Counter()
    for segment in segments:
        sizes[segment.size] += len(segment.text)
    return max(sizes, key=sizes.__getitem__, default=10.0)


def bands(placed: Iterable[_Placed]) -> list[list[_Placed]]:
    """Groups that white space parts across the whole width, top first, each from the left."""
    found: list[list[_Placed]] = []
    bottom = float("-inf")
    for each in sorted(placed, key=lambda each: each.top):
        if each.top >= bottom:
            found.append([])
        found[-1].append(each)
        bottom = max(bottom, each.bottom)
    return [sorted(band, key=lambda each: each.left) for band in found]


def drawn_together(found: Sequence[Sequence[_Placed]]) -> list[tuple[int, int]]:
    """The ranges of bands that are each drawn whole before anything below them."""
    earliest = list(accumulate((min(e.order for e in band) for band in reversed(found)), min))[::-1]
    latest = list(accumulate((max(e.order for e in band) for band in found), max))
    starts = [at for at in range(len(found)) if not at or earliest[at] > latest[at - 1]]
    return list(pairwise([*starts, len(found)]))


def rows(segments: Iterable[Segment]) -> list[list[Segment]]:
    """Groups that share a baseline, top first, each from the left."""
    found: list[list[Segment]] = []
    for each in sorted(segments, key=lambda each: each.baseline):
        first = found[-1][0] if found else None
        if first is None or each.baseline - first.baseline > 0.4 * min(each.size, first.size):
            found.append([])
        found[-1].append(each)
    return [sorted(row, key=lambda each: each.left) for row in found]


def _merged(row: Sequence[Segment]) -> Segment:
    """The segments of one row as one, in the style of its words and not of its bullet."""
    if len(row) == 1:
        return row[0]
    words = [each for each in row[1:] if any(map(str.isalnum, each.text))] or row
    if len(row[0].text) > 8 or row[0].text.isalpha():
        words = row
    main = max(words, key=lambda each: len(each.text))
    return Segment(
        " ".join(each.text for each in row),
        row[0].left,
        max(each.right for each in row),
        main.baseline,
        main.size,
        main.order,
        all(each.bold for each in words),
        all(each.stressed for each in words),
        all(each.monospace for each in words),
        main.shaded,
        main.tag,
    )


def lines(segments: Iterable[Segment], frame: Frame) -> list[Line]:
    """The lines that these segments make in a frame."""
    return [
        Line(_merged(row), frame, " " not in row[0].text, row)
        if len(row) > 1
        else Line(row[0], frame)
        for row in rows(segments)
    ]


def all_lines(elements: Iterable[Element]) -> Iterator[Line]:
    """Every line, in a table or not."""
    for each in elements:
        if isinstance(each, Line):
            yield each
        else:
            yield from (line for row in each.rows for cell in row for line in cell.lines)


class Marker(NamedTuple):
    """Items of one list have the same `kind`. `sure`: no wrapped line would begin so."""

    kind: str
    length: int
    number: str = ""
    ticked: bool | None = None
    sure: bool = False


def parse_marker(text: str, tabbed: bool) -> Marker | None:
    """The marker that opens this line, if any."""
    found = _MARKER.match(text)
    if not found or not (rest := text[found.end() :]):
        return None
    if box := found["box"]:
        # In a line of options, the first box is not the state of the whole line.
        ticked = (
            None if any(each in rest for each in _BOXES) else _BOXES.get(box[0], "x" in box.lower())
        )
        return Marker("•", 0 if ticked is None else found.end(), ticked=ticked, sure=True)
    if found["bullet"] or found["sign"] is not None:
        return Marker("•", found.end(), sure=True)
    if dash := found["dash"]:
        doubtful = dash in f"o{UNMAPPED}" or rest[0].isdigit()
        if dash == "§" or (doubtful and not tabbed):
            return None
        return Marker("•" if dash.isalpha() else "-", found.end(), sure=tabbed)
    number = found["number"]
    # "2.5 days" and "30 Days" open with a quantity.
    if not tabbed and number[-1].isdigit() and (found["bare"] or rest[0].islower()):
        return None
    return Marker(_marker_kind(number), found.end(), number.rstrip("."), sure=tabbed)


def is_marker(text: str) -> bool:
    """Whether this is a marker and nothing else."""
    found = _MARKER.match(f"{text} ")
    return found is not None and found.end() > len(text)


def _marker_kind(number: str) -> str:
    if "." in (bare := number.rstrip(".")):
        return "1" + ".1" * bare.count(".")
    counter = bare.strip("()")
    if counter.isdigit():
        return bare.replace(counter, "1")
    letter = "i" if re.fullmatch(_ROMAN, counter.lower()) else "a"
    return bare.replace(counter, letter if counter.islower() else letter.upper())
