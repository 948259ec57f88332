"""A page's characters as arrays, with the page turned so that most of them are upright."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from kgguard._features.documents.readers.pdf.model import UNMAPPED

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_BOLD = re.compile(r"bold|black|heavy|demi|-medi($|ital)|cm(ss)?bx|cmb\d|sf[bs]x|[-,]bd", re.I)
_ITALIC = re.compile(r"ital|obli|cm(bx)?ti|cmsl|sfti|-it$", re.I)
_MONOSPACE = re.compile(r"mono(?!type)|courier|consol|menlo|cmtt|sftt|nimbusmon", re.I)
_DINGBATS = re.compile(r"wingdings(?! ?[23])", re.I)
_WINGDINGS = {
    **dict.fromkeys(b"\x6f\x70\x71\x72\xa8", "☐"),
    **dict.fromkeys(b"\x78\xfd", "☒"),
    **dict.fromkeys(b"\x6c\x6e\x75\x76\x77\x9f\xa7\xd8", "•"),
    0xFB: "✗",
    0xFC: "✓",
    0xFE: "☑",
}
# PDFium gives the first two for a hyphen that ends a line. The last is the Symbol font's bullet.
_SPECIAL = {0x02: "-", 0xFFFE: "-", 0xAD: "\xad", 0xF0B7: "•"}


class Style(NamedTuple):
    """How a character is drawn. `angle` is in degrees, anticlockwise."""

    size: float
    angle: int
    bold: bool
    italic: bool
    monospace: bool
    wingdings: bool
    unpainted: bool
    colour: tuple[int, ...]


@dataclass(slots=True)
class Glyphs:
    """Parallel arrays, in the order of drawing, without white space."""

    text: list[str]
    # The address of the text object that draws it.
    owner: list[int]
    styles: list[Style]
    style: NDArray[np.intp]
    left: Floats
    right: Floats
    baseline: Floats
    size: Floats
    # Whether a space precedes it, and whether the file has that space or PDFium inferred it.
    spaced: Flags
    typed_space: Flags


def _by_address(function: Any, result: Any, outputs: int = 0) -> Callable[..., Any]:
    # Plain addresses let `map` fill an array, which is several times as fast as a loop.
    signature = ctypes.PYFUNCTYPE(
        result, ctypes.c_void_p, ctypes.c_int, *[ctypes.c_void_p] * outputs
    )
    return signature(address(function))


def address(pointer: Any) -> int:
    """A PDFium handle as a number, which can be compared and hashed."""
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


_UNICODE = _by_address(raw.FPDFText_GetUnicode, ctypes.c_uint)
_MAP_ERROR = _by_address(raw.FPDFText_HasUnicodeMapError, ctypes.c_int)
_GENERATED = _by_address(raw.FPDFText_IsGenerated, ctypes.c_int)
_OWNER = _by_address(raw.FPDFText_GetTextObject, ctypes.c_size_t)
_BOX = _by_address(raw.FPDFText_GetLooseCharBox, ctypes.c_int, 1)
_ORIGIN = _by_address(raw.FPDFText_GetCharOrigin, ctypes.c_int, 2)


def drop_replacement_text(texts: Sequence[Any]) -> None:
    """PDFium would give /ActualText, which nobody sees, in place of the glyphs."""
    buffer, length = (ctypes.c_ubyte * 64)(), ctypes.c_ulong()
    for text in texts:
        for index in range(raw.FPDFPageObj_CountMarks(text)):
            mark = raw.FPDFPageObj_GetMark(text, index)
            if not raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", buffer, 64, length):
                continue
            value = bytes(buffer[: length.value]) if length.value <= 64 else b"long"
            said = value.decode("utf-16" if value[:2] == b"\xfe\xff" else "latin-1", "replace")
            # Ligatures, emoji and the clusters of Indic scripts have no other mapping.
            if not re.fullmatch(r"f[fijlt]{1,2}|t[it]|Th|[^\x00-\u02ff]{1,8}", said):
                raw.FPDFPageObjMark_RemoveParam(text, mark, b"ActualText")


def upright(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    """From the page's own coordinates to those of the page as shown, from its top left."""
    left, bottom, right, top = page.get_bbox()
    return pdfium.PdfMatrix(
        *{
            0: (1, 0, 0, -1, -left, top),
            90: (0, 1, 1, 0, -bottom, -left),
            180: (-1, 0, 0, 1, right, -bottom),
            270: (0, -1, -1, 0, top, right),
        }[page.get_rotation()]
    )


def extract(page: pdfium.PdfPage, text: pdfium.PdfTextPage) -> Glyphs:
    """Every character that the page draws, seen or not. Sets the page's rotation."""
    handle, count = address(text.raw), text.count_chars()
    characters = list(map(_character, map(_UNICODE, repeat(handle), range(count))))
    owners = list(map(_OWNER, repeat(handle), range(count)))
    kept = [at for at in range(count) if characters[at].strip() and owners[at]]
    boxes, origins = np.zeros((len(kept), 4), np.float32), np.zeros((len(kept), 2))
    box, origin, end = boxes.ctypes.data, origins.ctypes.data, 16 * len(kept)
    list(map(_BOX, repeat(handle), kept, range(box, box + end, 16)))
    xs, ys = range(origin, origin + end, 16), range(origin + 8, origin + end, 16)
    list(map(_ORIGIN, repeat(handle), kept, xs, ys))

    owner = [owners[at] for at in kept]
    known: dict[Style, int] = {}
    fonts: dict[int, tuple[bool, bool, bool, bool]] = {}
    style_of = {
        each: known.setdefault(_style(text.raw, at, fonts), len(known))
        for each, at in dict(zip(owner, kept, strict=True)).items()
    }
    style = np.array([style_of[each] for each in owner], np.intp)
    turn = _usual_angle(list(known), style) if kept else page.get_rotation()
    page.set_rotation(turn)
    styles = [each._replace(angle=(each.angle - turn + 180) % 360 - 180) for each in known]

    said = [characters[at] for at in kept]
    for at in np.flatnonzero(list(map(_MAP_ERROR, repeat(handle), kept))):
        said[at] = UNMAPPED
    for at in np.flatnonzero(np.array([each.wingdings for each in styles], bool)[style]):
        code = _UNICODE(handle, kept[at])
        if code < 0x100 or code >> 8 == 0xF0:
            said[at] = _WINGDINGS.get(code & 0xFF, UNMAPPED)

    a, b, c, d, e, f = upright(page).get()
    edges = np.nan_to_num(a * boxes[:, ::2] + c * boxes[:, 1::2] + e).astype(np.float64)
    spaced = [at > 0 and characters[at - 1] == " " for at in kept]
    typed = [
        space and not _GENERATED(handle, at - 1) for at, space in zip(kept, spaced, strict=True)
    ]
    return Glyphs(
        said,
        owner,
        styles,
        style,
        edges.min(axis=1),
        edges.max(axis=1),
        np.nan_to_num(b * origins[:, 0] + d * origins[:, 1] + f),
        np.array([each.size for each in styles])[style],
        np.array(spaced, bool),
        np.array(typed, bool),
    )


def _usual_angle(styles: list[Style], style: NDArray[np.intp]) -> int:
    counts = dict.fromkeys((0, 90, 180, 270), 0)
    for each, count in zip(styles, np.bincount(style), strict=True):
        nearest = round(each.angle / 90) * 90
        if abs(each.angle - nearest) <= 3:
            counts[nearest % 360] += count
    return max(counts, key=counts.__getitem__)


@cache
def _character(code: int) -> str:
    if code in _SPECIAL:
        return _SPECIAL[code]
    if code > 0x10FFFF:
        return UNMAPPED
    character = chr(code)
    category = unicodedata.category(character)
    if character in "\t\r\n" or category.startswith("Z"):
        return " "
    if category in ("Cc", "Co"):
        return UNMAPPED
    if category == "Cf":
        return ""
    return unicodedata.normalize("NFKC", character) if 0xFB00 <= code <= 0xFB06 else character


def _style(text: Any, at: int, fonts: dict[int, tuple[bool, bool, bool, bool]]) -> Style:
    owner = raw.FPDFText_GetTextObject(text, at)
    font = raw.FPDFTextObj_GetFont(owner)
    if (key := address(font)) not in fonts:
        fonts[key] = _font(font)
    bold, *others = fonts[key]
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text, at, matrix)
    size = raw.FPDFText_GetFontSize(text, at)
    along = math.copysign(math.hypot(matrix.a, matrix.b) or 1, size)
    height = abs(size * (matrix.a * matrix.d - matrix.b * matrix.c) / along)
    angle = math.degrees(math.atan2(matrix.b / along, matrix.a / along))
    colour = [ctypes.c_uint() for _ in range(4)]
    raw.FPDFText_GetFillColor(text, at, *colour)
    mode = raw.FPDFTextObj_GetTextRenderMode(owner)
    return Style(
        round(height, 1) if math.isfinite(height) else 0.0,
        round(angle) if math.isfinite(angle) else 0,
        bold or mode == raw.FPDF_TEXTRENDERMODE_FILL_STROKE,
        others[0] or abs(matrix.a * matrix.c + matrix.b * matrix.d) > 0.1 * along * along,
        others[1],
        others[2],
        mode in (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP),
        tuple(each.value for each in colour),
    )


def _font(font: Any) -> tuple[bool, bool, bool, bool]:
    buffer = ctypes.create_string_buffer(256)
    raw.FPDFFont_GetBaseFontName(font, buffer, len(buffer))
    name = buffer.value.decode("latin-1").rpartition("+")[2]
    force_bold = raw.FPDFFont_GetFlags(font) & (1 << 18)  # ISO 32000-1, table 123
    return (
        bool(_BOLD.search(name) or (name and force_bold)),
        bool(_ITALIC.search(name)),
        bool(_MONOSPACE.search(name)),
        bool(_DINGBATS.search(name)),
    )
