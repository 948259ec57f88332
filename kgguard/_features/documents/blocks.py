"""What every reader gives: a document's visible text, in reading order, with its structure."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

# Told how many units of work, such as pages, are done, and of how many.
Progress = Callable[[int, int], None]

COLONS = (":", "：")
_SUBSCRIPTS = str.maketrans("0123456789+-", "₀₁₂₃₄₅₆₇₈₉₊₋")
_RAISED_BY_CUSTOM = re.compile(r"st|nd|rd|th|e|er|re|ème|[ºª°®™©℠*†‡]+|TM|SM")

# Out of 255, in the channel that differs most. Word's palest usable grey, D9D9D9, differs by 38.
_LEAST_CONTRAST = 32


class Unreadable(Exception):
    """A fault of a whole file. The message follows the file's name, and gives cause and fix."""


@dataclass(frozen=True, slots=True)
class Place:
    """Each counts from 1. A format gives those that it has."""

    line: int | None = None
    page: int | None = None
    sheet: str | None = None
    row: int | None = None
    # A Word file has no lines or fixed pages, so its body's paragraphs and tables are counted.
    paragraph: int | None = None

    def plain(self) -> dict[str, int | str]:
        """The fields that are set, by name."""
        given = ((name, getattr(self, name)) for name in self.__slots__)
        return {name: value for name, value in given if value is not None}


@dataclass(frozen=True, slots=True)
class Heading:
    """It governs what follows, up to the next heading of its level or a lower one.

    Level 0 is the document's title. A heading's number is part of its text.
    """

    text: str
    level: int
    place: Place


@dataclass(frozen=True, slots=True)
class Paragraph:
    """A newline in `text` is where the source broke the line, which need not end a sentence."""

    text: str
    place: Place
    # The offsets in `text` at which another line or page begins, in rising order.
    later: tuple[tuple[int, Place], ...] = ()
    # Each footnote's text, with the offset in `text` at which its mark stood.
    notes: tuple[tuple[int, str], ...] = ()
    # All of it is bold or italic, which is how many authors write a heading.
    emphasised: bool = False


@dataclass(frozen=True, slots=True)
class Item:
    """An item of a list. Consecutive items are one list, and a nested list is among `blocks`."""

    blocks: tuple["Block", ...]
    # A clause's number, such as "4.2" or "(b)", where readers would cite the clause by it.
    number: str = ""
    # Whether its checkbox is ticked, if it has one.
    ticked: bool | None = None


@dataclass(frozen=True, slots=True)
class Box:
    """Blocks under a title that governs only them: an admonition, a definition or a sheet."""

    title: str
    blocks: tuple["Block", ...]
    place: Place


@dataclass(frozen=True, slots=True)
class Cell:
    """As in HTML: a merged cell is given once, at its top left, and empty cells are given too."""

    blocks: tuple["Block", ...]
    header: bool = False
    rows: int = 1
    columns: int = 1


@dataclass(frozen=True, slots=True)
class Row:
    """A table's row. It leaves out the cells that reach into it from above."""

    cells: tuple[Cell, ...]
    place: Place


@dataclass(frozen=True, slots=True)
class Table:
    """A row in which every cell with text is a `header` holds the headers of the columns."""

    rows: tuple[Row, ...]
    place: Place
    caption: str = ""


@dataclass(frozen=True, slots=True)
class Unread:
    """What can give no fact. `why` says what it is, such as "a code block", and quotes nothing."""

    why: str
    place: Place
    # Given only for content that belongs in the stored text, such as code. Never what is hidden.
    text: str = ""


Block = Heading | Paragraph | Item | Box | Table | Unread


def descendants(blocks: Iterable[Block]) -> Iterator[Block]:
    """Each block, at any depth, in reading order."""
    for block in blocks:
        yield block
        if isinstance(block, Item | Box):
            yield from descendants(block.blocks)
        elif isinstance(block, Table):
            yield from descendants(b for row in block.rows for c in row.cells for b in c.blocks)


def tables_in(blocks: Iterable[Block]) -> Iterator[Table]:
    """A spreadsheet's tables. Unlike `descendants`, it does not go through their cells."""
    for block in blocks:
        if isinstance(block, Table):
            yield block
        elif isinstance(block, Box):
            yield from tables_in(block.blocks)


def with_newlines(text: str) -> str:
    """With CR LF and a lone CR turned into LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def raised(text: str) -> str:
    """A superscript in plain text, so that ten to the sixth does not become 106."""
    if not (bare := text.strip()) or _RAISED_BY_CUSTOM.fullmatch(bare):
        return text
    return text.replace(bare, f"^{bare}" if re.fullmatch(r"[-−+]?\w+", bare) else f"^({bare})")


def lowered(text: str) -> str:
    """A subscript in plain text."""
    if not (bare := text.strip()) or re.fullmatch(r"[0-9+-]+", bare):
        return text.translate(_SUBSCRIPTS)
    return text.replace(bare, f"_{bare}" if bare.isalnum() else f"_({bare})")


def nested(flat: Iterable[tuple[float, Block]]) -> list[Block]:
    """For formats that mark a list by indents: each block goes into the last shallower item."""
    top: list[Block] = []
    # Each open item, with its depth and the blocks that it has so far.
    stack: list[tuple[float, Item, list[Block]]] = []

    def close(depth: float) -> None:
        while stack and stack[-1][0] >= depth:
            _, item, inside = stack.pop()
            (stack[-1][2] if stack else top).append(Item(tuple(inside), item.number, item.ticked))

    for depth, block in flat:
        close(float("-inf") if isinstance(block, Heading) else depth)
        if isinstance(block, Item):
            stack.append((depth, block, list(block.blocks)))
        else:
            (stack[-1][2] if stack else top).append(block)
    close(float("-inf"))
    return top


def is_invisible(ink: Iterable[float], paper: Iterable[float]) -> bool:
    """Each colour is its red, green and blue, from 0 to 255."""
    return all(abs(one - other) < _LEAST_CONTRAST for one, other in zip(ink, paper, strict=True))
