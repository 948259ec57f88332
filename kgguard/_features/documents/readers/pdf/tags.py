"""What a tagged PDF says of its tables and headings (ISO 32000-1, 14.8). Tags give no text."""

import ctypes
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kgguard._features.documents import limits
from kgguard._features.documents.readers.pdf.glyphs import address
from kgguard._features.documents.readers.pdf.model import Tag

_HEADINGS = {"Title": 1, **{f"H{level}": level + 1 for level in range(1, 7)}}
_WIDEST_SPAN = 100


def extract(page: pdfium.PdfPage, texts: list[Any]) -> dict[int, Tag]:
    """The tag of each text object that is in a cell or a heading, by the object's address."""
    if not (tree := raw.FPDF_StructTree_GetForPage(page)):
        return {}
    walk = _Walk()
    for index in range(raw.FPDF_StructTree_CountChildren(tree)):
        if root := raw.FPDF_StructTree_GetChildAtIndex(tree, index):
            walk.visit(root, None, 0)
    raw.FPDF_StructTree_Close(tree)
    marked = ((text, raw.FPDFPageObj_GetMarkedContentID(text)) for text in texts if walk.tags)
    return {address(text): walk.tags[content] for text, content in marked if content in walk.tags}


class _Walk:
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
            if child := raw.FPDF_StructElement_GetChildAtIndex(element, index):
                self.visit(child, tag, depth + 1)
            elif (
                tag
                and (content := raw.FPDF_StructElement_GetChildMarkedContentID(element, index)) >= 0
            ):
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
    count = raw.FPDF_StructElement_CountChildren(element)
    return [
        raw.FPDF_StructElement_GetChildAtIndex(element, index)
        for index in range(count)
        if raw.FPDF_StructElement_GetChildMarkedContentID(element, index) < 0
    ]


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
