"""What a page draws besides text: rules, bullets, checkboxes, pictures and annotations."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kgguard._features.documents.readers.pdf.glyphs import upright
from kgguard._features.documents.readers.pdf.model import Rect

_THIN = 3.1
_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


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


def objects(page: pdfium.PdfPage) -> Objects:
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


def extract(page: pdfium.PdfPage, found: Objects) -> Graphics:
    """The page's shapes, in the coordinates of the upright page."""
    drawn, shown = Graphics(), upright(page)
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
