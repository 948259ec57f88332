"""Streams the XML parts of a workbook."""

import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse

from kgguard._features.documents import limits
from kgguard._features.documents.readers import ooxml

# Of the elements inside one that is read whole, such as a cell or the list of fonts.
_DESCENDANTS = 500_000


class Package:
    """The XML parts of a workbook. Tags lose their namespaces, which differ in Strict files."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._parts = {
            name.lower().replace("\\", "/"): name
            for name in archive.namelist()
            if name.lower().endswith(ooxml.XML_SUFFIXES)
        }
        self._linked: set[str] = set()

    def elements(
        self, part: str, whole: Collection[str], opening: Collection[str] = ()
    ) -> Iterator[Element]:
        """Each element named in `whole` once it has ended, and in `opening` as it starts."""
        parents: list[Element] = []
        names: dict[str, str] = {}
        held, size = None, 0
        with self._archive.open(self._parts[part]) as stream:
            for event, element in iterparse(stream, ("start", "end")):
                if event == "start":
                    tag = element.tag
                    name = names.get(tag) or names.setdefault(tag, tag.rpartition("}")[2])
                    element.tag = name
                    if held is not None:
                        if (size := size + 1) > _DESCENDANTS:
                            raise ooxml.damaged("xlsx")
                        continue
                    if name in whole:
                        held, size = element, 0
                    elif name in opening:
                        yield element
                    parents.append(element)
                    if len(parents) > limits.DEPTH:
                        raise ooxml.damaged("xlsx")
                elif held is None or held is element:
                    if held is not None:
                        yield element
                    held = None
                    parents.pop()
                    if parents:
                        del parents[-1][:]

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the part of each relationship, by its id."""
        folder, name = posixpath.split(part)
        if (rels := posixpath.join(folder, "_rels", f"{name}.rels")) not in self._parts:
            return {}
        links = {}
        for link in self.elements(rels, ("Relationship",)):
            target = unquote(link.attrib["Target"]).replace("\\", "/").lower()
            path = posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/")
            links[link.attrib["Id"]] = link.attrib["Type"].rpartition("/")[2], path
        return links

    def claim(self, part: str) -> str:
        """A part that belongs to one sheet. Were it shared, a small file could be endless work."""
        if part in self._linked:
            raise ooxml.damaged("xlsx")
        self._linked.add(part)
        return part

    def values(self, part: str) -> int:
        """About how many cells have a value, and never more, counted without parsing."""
        count = 0
        with self._archive.open(self._parts[part]) as stream:
            while chunk := stream.read(1 << 20):
                count += chunk.count(b"</v>") - chunk.count(b"<v></v>") + chunk.count(b"</is>")
        return count


def is_on(value: str | None) -> bool:
    return value in ("1", "true")


def has_flag(parent: Element, name: str) -> bool:
    child = parent.find(name)
    return child is not None and is_on(child.get("val", "1"))


def setting(parent: Element, name: str, attribute: str = "val") -> str:
    child = parent.find(name)
    return "" if child is None else child.get(attribute, "")


def unescaped(text: str) -> str:
    """ECMA-376 part 1, 22.9.2.19: `_x000D_` stands for a character that XML cannot hold."""
    if "_x" in text:
        text = re.sub(r"_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
