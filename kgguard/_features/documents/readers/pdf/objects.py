"""What PDFium says that a page holds: its characters, its shapes and its tags.

Characters come as arrays, with the page turned so that most of them are upright. Shapes are rules,
bullets, checkboxes, pictures and annotations. Tags (ISO 32000-1, 14.8) mark tables and headings,
and give no text.
"""

import ctypes
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from kgguard._features.documents import limits
from kgguard._features.documents.readers.pdf.model import UNMAPPED, Rect, Tag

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

_THIN = 3.1
_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW

_HEADINGS = {"Title": 1, **{f"H{level}": level + 1 for level in range(1, 7)}}
_WIDEST_SPAN = 100
_CHILD = raw.FPDF_StructElement_GetChildAtIndex
_CONTENT_ID = raw.FPDF_StructElement_GetChildMarkedContentID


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


def _upright(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    """From the page's own coordinates to those of the page as shown, from its top left."""
    left, bottom, right, top = page.get_bbox()
    by_rotation = {
        0: (1, 0, 0, -1, -left, top),
        90: (0, 1, 1, 0, -bottom, -left),
        180: (-1, 0, 0, 1, right, -bottom),
        270: (0, -1, -1, 0, top, right),
    }
    return pdfium.PdfMatrix(*by_rotation[page.get_rotation()])


def glyphs_of(page: pdfium.PdfPage, text: pdfium.PdfTextPage) -> Glyphs:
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

    a, b, c, d, e, f = _upright(page).get()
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
    bold, italic, monospace, wingdings = fonts[key]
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
        italic or abs(matrix.a * matrix.c + matrix.b * matrix.d) > 0.1 * along * along,
        monospace,
        wingdings,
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


@dataclass(slots=True)
class Objects:
    """A page's objects, each path and image with the matrix of the forms that it is in."""

    texts: list[Any] = field(default_factory=list)
    paths: list[tuple[Any, pdfium.PdfMatrix]] = field(default_factory=list)
    images: list[tuple[Any, pdfium.PdfMatrix]] = field(default_factory=list)


@dataclass(slots=True)
class Graphics:
    """The shapes that bear on how text is read."""

    rules: list[Rect] = field(default_factory=list)
    # Small shapes, which are bullets or checkboxes if text follows them.
    dots: list[Rect] = field(default_factory=list)
    squares: list[Rect] = field(default_factory=list)
    # The checkboxes of a form, and whether each is ticked.
    fields: list[tuple[Rect, bool]] = field(default_factory=list)
    images: list[Rect] = field(default_factory=list)
    # Areas that annotations strike out or mark for redaction.
    deleted: list[Rect] = field(default_factory=list)
    curves: int = 0
    unread: list[str] = field(default_factory=list)


def objects_of(page: pdfium.PdfPage) -> Objects:
    """Every object of the page, and of the forms in it."""
    found = Objects()
    pending = [(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, pdfium.PdfMatrix())]
    while pending:
        parent, count, child, matrix = pending.pop()
        for index in range(count(parent)):
            each = child(parent, index)
            kind = raw.FPDFPageObj_GetType(each)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                found.texts.append(each)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                found.paths.append((each, matrix))
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                found.images.append((each, matrix))
            elif kind == raw.FPDF_PAGEOBJ_FORM:
                inner = _matrix(each).multiply(matrix)
                pending.append(
                    (each, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, inner)
                )
    return found


def graphics_of(page: pdfium.PdfPage, found: Objects) -> Graphics:
    """The page's shapes, in the coordinates of the upright page."""
    drawn, shown = Graphics(), _upright(page)
    for image, matrix in found.images:
        drawn.images.append(
            Rect(*_matrix(image).multiply(matrix).multiply(shown).on_rect(0, 0, 1, 1))
        )
    for path, matrix in found.paths:
        _add_path(drawn, path, _matrix(path).multiply(matrix).multiply(shown))
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        _add_annotation(drawn, annotation, shown)
        raw.FPDFPage_CloseAnnot(annotation)
    return drawn


def _matrix(each: Any) -> pdfium.PdfMatrix:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(each, matrix)
    return pdfium.PdfMatrix.from_raw(matrix)


def _inked(get_colour: Any, path: Any) -> bool:
    red, green, blue, alpha = colour = [ctypes.c_uint() for _ in range(4)]
    if not get_colour(path, *colour):
        return True
    return alpha.value > 0 and min(red.value, green.value, blue.value) < 250


def _subpaths(path: Any, matrix: pdfium.PdfMatrix) -> Iterator[list[tuple[float, float, int]]]:
    points: list[tuple[float, float, int]] = []
    x, y = ctypes.c_float(), ctypes.c_float()
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO and points:
            yield points
            points = []
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        across, down = matrix.on_point(x.value, y.value)
        if abs(across) + abs(down) < 1e6:
            points.append((across, down, kind))
    if points:
        yield points


def _bounds(points: list[tuple[float, float, int]]) -> Rect:
    xs, ys, _ = zip(*points, strict=True)
    return Rect(min(xs), min(ys), max(xs), max(ys))


def _add_path(drawn: Graphics, path: Any, matrix: pdfium.PdfMatrix) -> None:
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    stroked = stroke.value and _inked(raw.FPDFPageObj_GetStrokeColor, path)
    if not stroked and not (fill.value and _inked(raw.FPDFPageObj_GetFillColor, path)):
        return
    for points in _subpaths(path, matrix):
        box = _bounds(points)
        short, long = sorted((box.right - box.left, box.bottom - box.top))
        curved = any(kind == raw.FPDF_SEGMENT_BEZIERTO for *_, kind in points)
        drawn.curves += curved
        if 2 <= short <= long <= min(18, 1.2 * short):
            middle = (box.left + box.right) / 2
            square = len(points) >= 4 and all(abs(x - middle) > short / 6 for x, *_ in points)
            if square and short >= 6:
                drawn.squares.append(box)
            elif long <= 7:
                drawn.dots.append(box)
        elif short <= _THIN < long:
            drawn.rules.append(box)
        elif stroked:
            for start, end in pairwise(points):
                edge = _bounds([start, end])
                short, long = sorted((edge.right - edge.left, edge.bottom - edge.top))
                if end[2] == raw.FPDF_SEGMENT_LINETO and short < 1 and long > _THIN:
                    drawn.rules.append(edge)


def _add_annotation(drawn: Graphics, annotation: Any, shown: pdfium.PdfMatrix) -> None:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
        return
    rect, quad = raw.FS_RECTF(), raw.FS_QUADPOINTSF()
    raw.FPDFAnnot_GetRect(annotation, rect)
    area = Rect(*shown.on_rect(rect.left, rect.bottom, rect.right, rect.top))
    if kind == raw.FPDF_ANNOT_WIDGET:
        buffer = (ctypes.c_ushort * 8)()
        length = raw.FPDFAnnot_GetStringValue(annotation, b"AS", buffer, 16)
        if length > 2 and not raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN:
            drawn.fields.append((area, bytes(buffer)[:length] != "Off\0".encode("utf-16-le")))
        else:
            drawn.unread.append("a form field; print the form to a new PDF to have it read")
        return
    drawn.unread.append("a comment or other annotation")
    if kind in (raw.FPDF_ANNOT_STRIKEOUT, raw.FPDF_ANNOT_REDACT):
        areas = []
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            areas.append(Rect(*shown.on_rect(min(xs), min(ys), max(xs), max(ys))))
        drawn.deleted += areas or [area]


def tags_of(page: pdfium.PdfPage, texts: list[Any]) -> dict[int, Tag]:
    """The tag of each text object that is in a cell or a heading, by the object's address."""
    if not (tree := raw.FPDF_StructTree_GetForPage(page)):
        return {}
    walk = _TagWalk()
    for index in range(raw.FPDF_StructTree_CountChildren(tree)):
        if root := raw.FPDF_StructTree_GetChildAtIndex(tree, index):
            walk.visit(root, None, 0)
    raw.FPDF_StructTree_Close(tree)
    marked = ((text, raw.FPDFPageObj_GetMarkedContentID(text)) for text in texts if walk.tags)
    return {address(text): walk.tags[content] for text, content in marked if content in walk.tags}


class _TagWalk:
    def __init__(self) -> None:
        self.tags: dict[int, Tag] = {}
        self._tables = 0

    def visit(self, element: Any, tag: Tag | None, depth: int) -> None:
        if depth > limits.DEPTH:
            return
        kind = _kind(element)
        if kind == "Table":
            self._table(element, depth)
            return
        if tag is None and kind in _HEADINGS:
            tag = Tag(heading=_HEADINGS[kind])
        for index in range(raw.FPDF_StructElement_CountChildren(element)):
            if child := _CHILD(element, index):
                self.visit(child, tag, depth + 1)
            elif tag and (content := _CONTENT_ID(element, index)) >= 0:
                self.tags[content] = tag

    def _table(self, table: Any, depth: int) -> None:
        self._tables += 1
        number = self._tables
        # For each column, the first row that no merged cell above reaches.
        free: dict[int, int] = {}
        for row, cells in enumerate(_rows(table)):
            column = 0
            for cell in cells:
                while free.get(column, 0) > row:
                    column += 1
                tall, wide = (_span(cell, b"RowSpan"), _span(cell, b"ColSpan")) if cell else (1, 1)
                if cell:
                    tag = Tag(0, number, row, column, tall, wide, _kind(cell) == "TH")
                    self.visit(cell, tag, depth + 1)
                free.update(dict.fromkeys(range(column, column + wide), row + tall))
                column += wide


def _children(element: Any) -> list[Any]:
    """Its child elements. One that has nothing on this page is null."""
    indexes = range(raw.FPDF_StructElement_CountChildren(element))
    return [_CHILD(element, index) for index in indexes if _CONTENT_ID(element, index) < 0]


def _rows(table: Any) -> Iterator[list[Any]]:
    for child in filter(None, _children(table)):
        for row in [child] if _kind(child) == "TR" else filter(None, _children(child)):
            if _kind(row) == "TR":
                yield _children(row)


def _kind(element: Any) -> str:
    buffer = ctypes.create_string_buffer(32)
    length = raw.FPDF_StructElement_GetType(element, buffer, len(buffer))
    return buffer.raw[: max(0, length - 2)].decode("utf-16-le", "replace")


def _span(cell: Any, name: bytes) -> int:
    number = ctypes.c_float(1)
    for index in range(raw.FPDF_StructElement_GetAttributeCount(cell)):
        attributes = raw.FPDF_StructElement_GetAttributeAtIndex(cell, index)
        if attributes and (value := raw.FPDF_StructElement_Attr_GetValue(attributes, name)):
            raw.FPDF_StructElement_Attr_GetNumberValue(value, number)
    return int(min(max(number.value, 1), _WIDEST_SPAN))
