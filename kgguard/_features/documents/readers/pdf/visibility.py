"""Decides which words a reader would see.

The page is rendered with its text and without it, and a word is visible if each of its letters
changes the picture. That one test covers colour, transparency, clipping, layers and anything drawn
on top. Where words overlap, each is rendered alone, so that none can borrow another's ink.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from kgguard._features.documents.readers.pdf import objects
from kgguard._features.documents.readers.pdf.model import NO_MAPPING, UNMAPPED, Rect
from kgguard._features.documents.readers.pdf.objects import Flags, Floats, Glyphs, Graphics, Style

SCAN = "a scanned page with no text layer; it needs OCR"
SMALLEST_POINTS = 3.5
_CONTRAST = 20  # of 255
_SCALE = 1.5
_MOST_PIXELS = 6_000_000
_MOST_RENDERINGS = 60

_Pixels = NDArray[np.uint8]
_Boxes = NDArray[np.intp]


@dataclass(slots=True)
class Word:
    """Characters in one style with no space between. A word that is not seen has no text."""

    text: str
    left: float
    right: float
    baseline: float
    style: Style
    spaced: bool = True
    typed_space: bool = False
    underlined: bool = False
    shaded: bool = False
    blacked_out: bool = False
    # The address of its first text object.
    owner: int = 0


class _Renderer:
    def __init__(self, page: pdfium.PdfPage, texts: Sequence[Any]) -> None:
        self._page = page
        self._texts = {objects.address(each): each for each in texts}
        self._shown = set(self._texts)
        self.width, self.height = page.get_size()
        scale = min(_SCALE, math.sqrt(_MOST_PIXELS / (self.width * self.height)))
        self._size = np.array([math.ceil(self.width * scale), math.ceil(self.height * scale)] * 2)
        self._scales = self._size / np.array([self.width, self.height] * 2)

    def render(self, owners: set[int]) -> _Pixels:
        for owner in owners ^ self._shown:
            raw.FPDFPageObj_SetIsActive(self._texts[owner], owner in owners)
        self._shown = owners
        width, height = self._size[:2].tolist()
        pixels = np.full((height, width), 255, np.uint8)
        bitmap = raw.FPDFBitmap_CreateEx(
            width, height, raw.FPDFBitmap_Gray, pixels.ctypes.data, width
        )
        flags = raw.FPDF_ANNOT | raw.FPDF_RENDER_LIMITEDIMAGECACHE
        raw.FPDF_RenderPageBitmap(bitmap, self._page, 0, 0, width, height, 0, flags)
        raw.FPDFBitmap_Destroy(bitmap)
        return pixels

    def boxes(self, points: Floats) -> _Boxes:
        """The pixels that each rectangle touches."""
        scaled = points * self._scales
        outward = np.hstack([np.floor(scaled[:, :2]), np.ceil(scaled[:, 2:])])
        boxes: _Boxes = np.clip(outward, 0, self._size).astype(np.intp)
        return boxes

    def crop(self, pixels: _Pixels, area: Rect) -> _Pixels:
        left, top, right, bottom = self.boxes(np.array([area]))[0]
        return pixels[top:bottom, left:right]


def inspect(
    page: pdfium.PdfPage, texts: Sequence[Any], glyphs: Glyphs, drawn: Graphics
) -> tuple[list[Word], list[str]]:
    """The page's words, with its drawn checkboxes as characters, and why any were left out."""
    renderer = _Renderer(page, texts)
    area = renderer.width * renderer.height
    pictured = sum((r.right - r.left) * (r.bottom - r.top) for r in drawn.images) / area
    unread = list(drawn.unread)
    words = _words(renderer, glyphs, drawn, pictured > 0.5, unread) if glyphs.text else []
    letters = sum(len(word.text) for word in words)
    transcribed = any(word.text and word.style.unpainted for word in words)
    if drawn.images and not letters:
        unread.append(SCAN)
    elif drawn.curves > 20 + letters:
        unread.append("a drawing, or text drawn as shapes; any text in it needs OCR")
    elif pictured > 0.02 and not transcribed:
        unread.append("a picture; any text in it needs OCR")
    elif not glyphs.text and not unread:
        unread.append("a page with no text")
    return words, list(dict.fromkeys(unread))


def _is_watermark(style: Style) -> bool:
    *colour, alpha = style.colour
    darkness = (255 - min(colour)) * alpha / 255
    return 10 < abs(style.angle) % 90 < 80 or (style.size >= 36 and 5 < darkness < 130)


def _words(
    renderer: _Renderer, glyphs: Glyphs, drawn: Graphics, scanned: bool, unread: list[str]
) -> list[Word]:
    def having(flags: list[bool]) -> Flags:
        return np.array(flags, bool)[glyphs.style]

    watermark = having([_is_watermark(style) for style in glyphs.styles])
    sideways = having([abs(style.angle) > 10 for style in glyphs.styles]) & ~watermark
    unpainted = having([style.unpainted for style in glyphs.styles])
    size, baseline = glyphs.size, glyphs.baseline
    tiny = size < SMALLEST_POINTS
    painted = ~(watermark | sideways | unpainted | tiny)
    struck, underlined = _lined(glyphs, drawn)

    # Only a letter's x-height is sure to be clear of the lines above and below.
    letter = np.array([text.isalnum() for text in glyphs.text], bool)
    top = baseline - size * np.where(letter, 0.55, 0.75)
    bottom = baseline + size * np.where(letter, 0, 0.2)
    boxes = renderer.boxes(np.column_stack([glyphs.left, top, glyphs.right, bottom]))
    owners = np.array(glyphs.owner)
    background = renderer.render(set())
    picture = renderer.render(set(owners[painted].tolist()))
    inked = _changed(picture, background, boxes) & painted

    starts = _word_starts(glyphs, struck)
    lefts = np.minimum.reduceat(glyphs.left, starts)
    rights = np.maximum.reduceat(glyphs.right, starts)
    spans = list(pairwise([*starts.tolist(), len(owners)]))
    high, low = (baseline - 0.45 * size)[starts], (baseline - 0.1 * size)[starts]
    inset = np.minimum(0.2 * size[starts], (rights - lefts) / 2)
    cores = renderer.boxes(np.column_stack([lefts + inset, high, rights - inset, low]))
    groups = _overlapping(cores, painted[starts], spans, glyphs, picture.shape)
    for turn, group in enumerate(groups):
        members = np.isin(owners, list(group))
        if turn < _MOST_RENDERINGS:
            inked[members] &= _changed(renderer.render(group), background, boxes[members])
        else:
            inked[members] = False

    if scanned and inked.sum() < min(300, unpainted.sum()):
        # The OCR layer of a scan is invisible, and lies over the ink that it transcribes.
        whole = renderer.boxes(np.column_stack([lefts, high, rights, low])).tolist()
        for (start, end), (left, upper, right, lower) in zip(spans, whole, strict=True):
            under = background[upper:lower, left:right]
            if unpainted[start] and not (tiny | sideways | watermark)[start] and under.size:
                inked[start:end] = np.ptp(under) > 2 * _CONTRAST

    needed = letter & (glyphs.right - glyphs.left > 0.1 * size)
    any_in_word = np.logical_or.reduceat
    visible = any_in_word(inked, starts) & ~any_in_word(needed & ~inked, starts)
    height, width = background.shape
    middles = np.minimum((cores[:, :2] + cores[:, 2:]) // 2, (width - 1, height - 1))
    shades = background[middles[:, 1], middles[:, 0]].tolist()
    geometry = np.column_stack([lefts, rights, baseline[starts]]).tolist()
    words = []
    for (start, end), (left, right, base), seen, shade in zip(
        spans, geometry, visible.tolist(), shades, strict=True
    ):
        text = "".join(glyphs.text[start:end])
        if not seen or struck[start]:
            if watermark[start] or sideways[start]:
                unread.append("a watermark" if watermark[start] else "text that is turned sideways")
                continue
            if seen or UNMAPPED not in text:
                unread.append("struck-out text" if seen else "hidden text")
            else:
                unread.append(NO_MAPPING)
            if not painted[start]:
                continue
            text = ""
        elif not text.isascii():
            # PDFium gives a character beyond the first plane as two surrogates.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        words.append(
            Word(
                text,
                left,
                right,
                base,
                glyphs.styles[glyphs.style[start]],
                bool(glyphs.spaced[start]),
                bool(glyphs.typed_space[start]),
                bool(underlined[start]),
                shaded=shade < 248,
                blacked_out=not seen and shade < 60,
                owner=glyphs.owner[start],
            )
        )
    _judge_squares(renderer, picture, drawn)
    return words


def _word_starts(glyphs: Glyphs, struck: Flags) -> _Boxes:
    size = glyphs.size[1:]
    gap = np.maximum(glyphs.left[1:] - glyphs.right[:-1], glyphs.left[:-1] - glyphs.right[1:])
    breaks = (
        glyphs.spaced[1:]
        | (np.diff(glyphs.style) != 0)
        | np.diff(struck)
        | (np.abs(np.diff(glyphs.baseline)) > 0.1 * size)
        | (gap > 0.3 * size)
    )
    return np.flatnonzero(np.concatenate([[True], breaks]))


def _changed(picture: _Pixels, background: _Pixels, boxes: _Boxes) -> Flags:
    """Whether the two differ anywhere in each box."""
    changed = np.maximum(picture, background) - np.minimum(picture, background) >= _CONTRAST
    found = np.zeros(len(boxes), bool)
    # The letters of a line share their rows of pixels, so each strip is summed once.
    strips = boxes[:, 1] * (len(changed) + 1) + boxes[:, 3]
    order = np.argsort(strips, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(strips[order])) + 1):
        _, top, _, bottom = boxes[members[0]]
        sums = np.concatenate([[0], changed[top:bottom].any(axis=0).cumsum()])
        found[members] = sums[boxes[members, 2]] > sums[boxes[members, 0]]
    return found


def _overlapping(
    cores: _Boxes,
    painted: Flags,
    spans: list[tuple[int, int]],
    glyphs: Glyphs,
    shape: tuple[int, ...],
) -> list[set[int]]:
    """The text objects that overlap others, in groups that can each be rendered at once."""
    latest = np.zeros(shape, np.int32)
    rivals: dict[int, set[int]] = {}
    for index, (left, top, right, bottom) in enumerate(cores.tolist()):
        if not painted[index]:
            continue
        under = latest[top:bottom, left:right]
        if np.count_nonzero(under):
            mine = set(glyphs.owner[slice(*spans[index])])
            for other in set(under.ravel().tolist()) - {0}:
                theirs = set(glyphs.owner[slice(*spans[other - 1])]) - mine
                for owner in theirs:
                    # Two words that each touch this one may also lie on each other.
                    for each in mine:
                        rivals.setdefault(each, set()).update(
                            {owner}, rivals.get(owner, set()) - mine
                        )
                    rivals.setdefault(owner, set()).update(mine)
        under[:] = index + 1
    groups: list[set[int]] = []
    for owner, others in rivals.items():
        fitting = (g for g in groups if not g & others and not any(owner in rivals[m] for m in g))
        if (group := next(fitting, None)) is None:
            groups.append({owner})
        else:
            group.add(owner)
    return groups


def _lined(glyphs: Glyphs, drawn: Graphics) -> tuple[Flags, Flags]:
    """Which characters are struck out, and which are underlined."""
    struck, underlined = np.zeros((2, len(glyphs.text)), bool)
    middle = (glyphs.left + glyphs.right) / 2
    size = np.maximum(glyphs.size, 0.1)
    for rule in drawn.rules:
        if rule.right - rule.left > rule.bottom - rule.top:
            height = (glyphs.baseline - (rule.top + rule.bottom) / 2) / size
            along = (rule.left < middle) & (middle < rule.right)
            struck |= along & (height > 0.13) & (height < 0.55)
            underlined |= along & (height < 0.02) & (height > -0.2)
    level = glyphs.baseline - 0.3 * size
    for left, top, right, bottom in drawn.deleted:
        struck |= (left < middle) & (middle < right) & (top < level) & (level < bottom)
    return struck, underlined


def _judge_squares(renderer: _Renderer, picture: _Pixels, drawn: Graphics) -> None:
    """A square with a mark in it is a ticked box. A solid one is a bullet."""
    for square in drawn.squares:
        left, top, right, bottom = square
        inset = (right - left) / 4
        inside = renderer.crop(
            picture, Rect(left + inset, top + inset, right - inset, bottom - inset)
        )
        if not inside.size or not np.ptp(
            renderer.crop(picture, Rect(left - 2, top, right, bottom))
        ):
            continue
        marked = bool(np.ptp(inside) > _CONTRAST)
        if marked or inside.min() > 200:
            drawn.fields.append((square, marked))
        else:
            drawn.dots.append(square)
