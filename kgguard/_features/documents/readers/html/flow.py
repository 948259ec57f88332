"""Gathers inline text into paragraphs, collapsing white space as a browser does."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from kgguard._features.documents.blocks import (
    Block,
    Box,
    Heading,
    Item,
    Paragraph,
    Place,
    Table,
    Unread,
    descendants,
)
from kgguard._features.documents.readers.markers import task_box

_CAPTION = re.compile(r"(?:Table)?: +(.{1,200})|(Table [\w.-]{1,8}[:.] .{1,200})")
_VARIABLE = re.compile(r"\{\{[^{}]*\}\}")
_ICON_LENGTH = 30


class Flow:
    """The blocks of one container, and the paragraph that is being written."""

    def __init__(self, *, in_cell: bool = False, in_title: bool = False) -> None:
        self.blocks: list[Block] = []
        self.in_cell, self.in_title = in_cell, in_title
        self._reset()

    def _reset(self) -> None:
        self._parts: list[str] = []
        self._length = 0
        self._gap = ""
        self._places: list[tuple[int, Place]] = []
        self._notes: list[tuple[int, str]] = []
        self._unread: list[Unread] = []
        # The `alt` text and the line of each image that may stand for a word.
        self._images: list[tuple[str, int]] = []
        self._emphasised = True

    def write(self, text: str, line: int, emphasised: bool = False) -> None:
        """Adds text that is all on one line of the source."""
        words = " ".join(text.replace("\xad", "").split())
        if text[:1].isspace():
            self._gap = self._gap or " "
        if not words:
            return
        self._settle_images(before_text=True)
        self._append(words, line)
        if text[-1].isspace():
            self._gap = " "
        if self._emphasised and not emphasised and any(map(str.isalnum, words)):
            self._emphasised = False

    def _append(self, words: str, line: int) -> None:
        gap = self._gap if self._parts else ""
        if not self._places or self._places[-1][1].line != line:
            self._places.append((self._length + len(gap), Place(line=line)))
        self._parts.append(gap + words)
        self._length += len(gap) + len(words)
        self._gap = ""

    def line_break(self) -> None:
        """Breaks the line. Two breaks in a row end the paragraph."""
        self._settle_images(before_text=False)
        if self._gap == "\n":
            self.end_paragraph()
        self._gap = "\n"

    def image(self, alt: str, line: int) -> None:
        """Adds an image. Its `alt` text is read only if it turns out to stand for a word."""
        alt = " ".join(alt.split())
        if alt and not any(map(str.isalnum, alt)):
            self.write(alt, line)
            return
        self.leave_out(Unread("an image", Place(line=line)))
        if 0 < len(alt) <= _ICON_LENGTH:
            self._images.append((alt, line))

    def _settle_images(self, *, before_text: bool) -> None:
        if not self._images:
            return
        in_sentence = self._parts and self._gap != "\n" and self._parts[-1][-1] not in ".!?"
        if before_text or self.in_cell or (in_sentence and not self.in_title):
            gap = self._gap
            for alt, line in self._images:
                self._gap = self._gap or " "
                # Square brackets would make a ticked box of a cross whose text is "x".
                alone = not before_text and not self._parts
                self._append(alt if alone else f"({alt})", line)
                self._emphasised = self._emphasised and not alone
            self._gap = " " if before_text else gap
        self._images = []

    def note(self, text: str) -> None:
        """Marks a footnote at the current offset."""
        self._notes.append((self._length, text))

    def leave_out(self, unread: Unread) -> None:
        """Lists something that was left out, without ending the paragraph."""
        self._unread.append(unread)

    def add(self, *blocks: Block) -> None:
        """Ends the paragraph, and adds blocks after it."""
        self.end_paragraph()
        self.blocks.extend(blocks)

    def end_paragraph(self) -> None:
        """Turns the text so far into a block."""
        self._settle_images(before_text=False)
        text = "".join(self._parts)
        if text:
            place, later = self._places[0][1], tuple(self._places[1:])
            if _VARIABLE.fullmatch(text) and not (self.in_cell or self.in_title):
                self.blocks.append(Unread("a template variable", place))
            else:
                emphasised = self._emphasised and any(map(str.isalnum, text))
                self.blocks.append(Paragraph(text, place, later, tuple(self._notes), emphasised))
        if text or not self._notes:
            self.blocks.extend(self._unread)
            self._reset()

    def finish(self, line: int) -> list[Block]:
        """All the blocks. `line` is the place of a footnote whose mark stands alone."""
        self.end_paragraph()
        notes, self._notes = self._notes, []
        self.add(*(Paragraph(text, Place(line=line)) for _, text in notes))
        return _with_captions(self.blocks)


def _with_captions(blocks: list[Block]) -> list[Block]:
    """As in Pandoc, a paragraph such as "Table: Keys" next to a table is its caption."""
    done: list[Block] = []
    for block in blocks:
        for table, text in ((block, done[-1]), (done[-1], block)) if done else ():
            if isinstance(table, Table) and isinstance(text, Paragraph):
                found = _CAPTION.fullmatch(text.text)
                if found and not table.caption and not text.notes:
                    done[-1] = replace(table, caption=found[1] or found[2])
                    break
        else:
            done.append(block)
    return done


def item(blocks: list[Block]) -> Item:
    """An item of these blocks. A box that opens its text becomes `ticked`."""
    visible = (n for n, each in enumerate(blocks) if not isinstance(each, Unread))
    index = next(visible, None)
    if index is None:
        return Item(tuple(blocks))
    first, others = blocks[index], (*blocks[:index], *blocks[index + 1 :])
    if not isinstance(first, Paragraph):
        return Item(tuple(blocks))
    ticked, cut = task_box(first.text)
    places = [(0, first.place), *first.later]
    first = replace(
        first,
        text=first.text[cut:],
        place=[place for at, place in places if at <= cut][-1],
        later=tuple((at - cut, place) for at, place in places if at > cut),
        notes=tuple((max(at - cut, 0), note) for at, note in first.notes),
    )
    return Item((first, *others), ticked=ticked)


def boxed(title: str, blocks: list[Block], place: Place) -> list[Block]:
    """Blocks under a title. A title with nothing under it is itself the text."""
    if not title:
        return blocks
    if all(isinstance(each, Unread) for each in blocks):
        return [Paragraph(title, place), *blocks]
    return [Box(title, tuple(blocks), place)]


def quoted(blocks: list[Block], *, led_in: bool) -> list[Block]:
    """A block quote. After a paragraph it is a list, so that the paragraph governs it."""
    if blocks and isinstance(heading := blocks[0], Heading):
        blocks = boxed(heading.text, blocks[1:], heading.place)
    if not led_in:
        return blocks
    groups: list[list[Block]] = []
    for block in blocks:
        if groups and isinstance(block, Item | Unread | Table):
            groups[-1].append(block)
        else:
            groups.append([block])
    return [each for group in groups for each in _as_items(group)]


def _as_items(group: list[Block]) -> list[Block]:
    if all(isinstance(each, Item | Unread) for each in group):
        return group
    return [Item(tuple(group))]


def flattened(blocks: Iterable[Block]) -> Iterator[str | Unread]:
    """The words of some blocks and what they left out, for where only a string will fit."""
    for block in descendants(blocks):
        if isinstance(block, Unread):
            yield block
        elif isinstance(block, Table | Box):
            yield block.caption if isinstance(block, Table) else block.title
        elif not isinstance(block, Item):
            yield block.text
            if isinstance(block, Paragraph):
                yield from (f"({note})" for _, note in block.notes)
