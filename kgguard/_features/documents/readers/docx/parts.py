"""Streams the XML parts of a Word file, so that only the element in hand is in memory."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from lxml import etree

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Progress, Unreadable
from kgguard._features.documents.readers import ooxml

Unit = Literal[
    "paragraphs and table cells",
    "elements between paragraphs",
    "characters",
    "style and list definitions",
]
LIMITS: dict[Unit, int] = {
    "paragraphs and table cells": 500_000,
    "elements between paragraphs": 1_500_000,
    "characters": 50_000_000,
    "style and list definitions": 100_000,
}

Element = etree._Element

# Tags and attributes in one element that is held whole, such as a paragraph or a style.
ELEMENT_NODES = 400_000

_CHUNK = 1 << 15
_LOOK_AHEAD = 2
_ATTRIBUTES = 200
# This much text is counted as one more node.
_NODE_BYTES = 64
# Transitional and Strict OOXML differ in their namespaces.
_MAIN = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_STRICT = "{http://purl.oclc.org/ooxml/wordprocessingml/main"
_PREFIXES = {
    _MAIN: "",
    _STRICT: "",
    "{http://schemas.openxmlformats.org/officeDocument/2006/math": "m:",
    "{http://purl.oclc.org/ooxml/officeDocument/math": "m:",
    "{http://schemas.openxmlformats.org/markup-compatibility/2006": "mc:",
}
_UNDERSTOOD = {"w14", "w15", "wp14", "wpc", "wpg", "wps", "v"}
_BLOCK_TAG = re.compile(rb"<(?:\w{1,9}:)?(?:p|tc)[ />]")
_MEASURE = re.compile(r"([-+]?\d{1,10}(?:\.\d{1,20})?)(pt|in|cm|mm|pc|pi|%)?")
_POINTS = {"pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pc": 12, "pi": 12}


class Budget:
    """Counts what has been read from one file."""

    def __init__(self) -> None:
        self._spent: Counter[Unit] = Counter()

    def spend(self, unit: Unit, amount: int = 1) -> None:
        """Raises `Unreadable` past the limit."""
        self._spent[unit] += amount
        if self._spent[unit] > LIMITS[unit]:
            raise limits.too_many(LIMITS[unit], unit)


@lru_cache(maxsize=1024)
def _short(qualified: str) -> str:
    namespace, _, local = qualified.rpartition("}")
    return _PREFIXES.get(namespace, "other:") + local


def name(element: Element) -> str:
    """The tag: bare for WordprocessingML, and otherwise after `m:`, `mc:` or `other:`."""
    return _short(str(element.tag))


def attributes(element: Element) -> dict[str, str]:
    """The attributes, by their local names."""
    return {str(key).rpartition("}")[2]: str(value) for key, value in element.items()}


def first(element: Element | None, *path: str) -> Element | None:
    """The first descendant along a path of local names. It is several times faster than `find`."""
    for tag in path:
        element = None if element is None else next(element.iterchildren("{*}" + tag), None)
    return element


def value(element: Element | None, child: str, default: str = "") -> str:
    """The `val` of a child. A child that has none is a switch that is on."""
    found = first(element, child)
    return default if found is None else attributes(found).get("val", "1")


def is_on(switch: str | None) -> bool:
    """Reads an ST_OnOff."""
    return switch in ("1", "true", "on")


def integer(text: str | None, default: int = 0, per_point: int = 20) -> int:
    """A number. One that names its unit is converted, by default to twentieths of a point."""
    if not text or not (match := _MEASURE.fullmatch(text.strip())):
        return default
    return round(float(match[1]) * (_POINTS[match[2]] * per_point if match[2] in _POINTS else 1))


def chosen(alternatives: Element) -> Element | None:
    """The one branch of an `mc:AlternateContent` that is read."""
    for branch in alternatives:
        if name(branch) == "mc:Fallback" or set(branch.get("Requires", "").split()) <= _UNDERSTOOD:
            return branch
    return next(iter(alternatives), None)


def too_large() -> Unreadable:
    """The error for one element past `ELEMENT_NODES`."""
    return Unreadable(
        f"has a paragraph or style of more than {ELEMENT_NODES:,} XML nodes; split the paragraph,"
        " or paste the text into a new document"
    )


class Part:
    """An XML part whose tree grows as it is read, and is pruned behind the reader."""

    def __init__(
        self, package: zipfile.ZipFile, info: zipfile.ZipInfo, progress: Progress | None = None
    ) -> None:
        self._stream = package.open(info)
        self._size = info.file_size
        self._progress = progress
        self._parser = etree.XMLPullParser(
            events=("start",),
            resolve_entities=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
            collect_ids=False,
        )
        self._ended = False
        self._roots: list[Element] = []
        while not self._roots:
            self._feed()
        self.root = self._roots[0]

    def children(self, parent: Element) -> Iterator[Element]:
        """Each child as soon as it starts. Pass it to `whole` or to `children` to read it."""
        # Every ancestor of the element in hand stays in memory.
        if len(parent.attrib) > _ATTRIBUTES:
            raise ooxml.damaged("docx")
        while (child := next(iter(parent), None)) is None:
            if self._is_complete(parent):
                return
            self._feed()
        while child is not None:
            yield child
            following = self.whole(child).getnext()
            # The parser may still hold the last child, which goes with its parent.
            if following is not None:
                child.clear()
                parent.remove(child)
            child = following

    def whole(self, element: Element) -> Element:
        """The element, once it has been parsed to its end."""
        nodes = 0
        while not self._is_complete(element):
            chunk = self._feed()
            nodes += chunk.count(b"<") + chunk.count(b"=") + len(chunk) // _NODE_BYTES
            if nodes > ELEMENT_NODES:
                raise too_large()
        return element

    def look_ahead(self, element: Element) -> None:
        """Parses on, far enough that the element is whole unless it is a very long one."""
        for _ in range(_LOOK_AHEAD):
            if self._is_complete(element):
                break
            self._feed()

    def _is_complete(self, element: Element) -> bool:
        if self._ended or element.getnext() is not None:
            return True
        return any(each.getnext() is not None for each in element.iterancestors())

    def _feed(self) -> bytes:
        if self._ended:
            raise ooxml.damaged("docx")
        try:
            if chunk := self._stream.read(_CHUNK):
                self._parser.feed(chunk)
            else:
                self._ended = True
                self._parser.close()
        except etree.LxmlError:
            raise ooxml.damaged("docx") from None
        # Fed in pieces, lxml can log an undefined entity and start afresh without raising.
        if self._parser.feed_error_log.filter_from_fatals():
            raise ooxml.damaged("docx")
        for _, element in self._parser.read_events():
            if not self._roots:
                self._roots.append(element)
        if self._progress and chunk:
            self._progress(-(-self._stream.tell() // _CHUNK), -(-self._size // _CHUNK))
        return chunk


class Package:
    """Finds the parts of a Word file by their relationships, since their names are not fixed."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = ooxml.xml_parts(archive)
        self._main = next(iter(self._targets("").get("officeDocument", ())), "word/document.xml")
        self._related = self._targets(self._main)

    def document(self, progress: Progress) -> Part:
        """The main part."""
        return self._open(self._main, progress)

    def estimated_blocks(self) -> int:
        """About how many paragraphs and cells the main part has, found without parsing it."""
        if self._main not in self._entries:
            return 0
        with self._archive.open(self._entries[self._main]) as stream:
            chunks = iter(lambda: stream.read(_CHUNK), b"")
            return sum(len(_BLOCK_TAG.findall(chunk)) for chunk in chunks)

    def related(self, kind: str) -> Iterator[Part]:
        """The parts that the main part refers to in this way, such as "styles"."""
        return map(self._open, self._related.get(kind, ()))

    def elements(self, kind: str) -> Iterator[Element]:
        """The top-level elements of those parts, each whole and valid until the next."""
        for part in self.related(kind):
            yield from map(part.whole, part.children(part.root))

    def _open(self, path: str, progress: Progress | None = None) -> Part:
        # Without its styles or notes, a file would be read with another meaning.
        if path not in self._entries:
            raise ooxml.damaged("docx")
        return Part(self._archive, self._entries[path], progress)

    def _targets(self, source: str) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = {}
        if (path := ooxml.relationships_part(source)) in self._entries:
            part = self._open(path)
            for each in part.whole(part.root):
                if each.get("TargetMode") != "External":
                    kind, target = ooxml.relationship(source, each.get("Type"), each.get("Target"))
                    found.setdefault(kind, {})[target] = None
        return found
