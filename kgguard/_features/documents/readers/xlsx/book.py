"""A workbook's XML parts, streamed, and what its sheets share: styles, colours and strings."""

import colorsys
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.styles.colors import COLOR_INDEX
from openpyxl.styles.numbers import BUILTIN_FORMATS

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import is_invisible, with_newlines
from kgguard._features.documents.readers import ooxml, sheet

# Of the elements inside one that is read whole, such as a cell or the list of fonts.
_DESCENDANTS = 500_000

# About the bytes that a run of rich text takes in XML.
_RUN_COST = 64
_WHITE, _BLACK = "FFFFFF", "000000"
_FORMATS = {
    **BUILTIN_FORMATS,
    # openpyxl's codes for these two are malformed.
    44: '_("$"* #,##0.00_);_("$"* (#,##0.00);_("$"* "-"??_);_(@_)',
    47: "mm:ss.0",
    # East Asian dates and times, whose codes depend on the locale.
    **dict.fromkeys((*range(27, 32), 36, *range(50, 55), 57, 58), "yyyy-mm-dd"),
    32: "h:mm",
    33: "h:mm:ss",
}
_FORMAT_COLOURS = ("black", "white", "red", "green", "blue", "yellow", "magenta", "cyan")
# Styles number a theme's colours in this order, which is not the theme's own.
_THEME = ("lt1", "dk1", "lt2", "dk2", *(f"accent{n}" for n in range(1, 7)), "hlink", "folHlink")


class Package:
    """The XML parts of a workbook. Tags lose their namespaces, which differ in Strict files."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._parts = ooxml.xml_parts(archive)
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
        if (listing := ooxml.relationships_part(part)) not in self._parts:
            return {}
        links = (each.attrib for each in self.elements(listing, ("Relationship",)))
        return {e["Id"]: ooxml.relationship(part, e["Type"], e["Target"]) for e in links}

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
    """Reads an xsd:boolean."""
    return value in ("1", "true")


def _has_flag(parent: Element, name: str) -> bool:
    child = parent.find(name)
    return child is not None and is_on(child.get("val", "1"))


def setting(parent: Element, name: str, attribute: str = "val") -> str:
    """An attribute of a child, or "" if either is missing."""
    child = parent.find(name)
    return "" if child is None else child.get(attribute, "")


def unescaped(text: str) -> str:
    """ECMA-376 part 1, 22.9.2.19: `_x000D_` stands for a character that XML cannot hold."""
    if "_x" in text:
        text = re.sub(r"_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return with_newlines(text)


class Font(NamedTuple):
    """What bears on whether text is seen, and on how it is read."""

    bold: bool = False
    struck: bool = False
    # Empty for the automatic colour.
    colour: str = ""
    script: str = ""
    size: float = 0


class Style(NamedTuple):
    """A cell's format, or what a conditional format changes of it."""

    font: Font = Font()
    look: sheet.Look = sheet.Look()
    # Empty where the number format is not known.
    code: str = "General"
    centred_across: bool = False


# A run with no font of its own has its cell's.
Runs = tuple[tuple[str, Font | None], ...]


class Fault(NamedTuple):
    """Stands for a cell's value that cannot be given, and says why."""

    why: str


Value = str | float | bool | Runs | Fault


@dataclass
class Book:
    """What the sheets of a workbook share."""

    package: Package
    date1904: bool = False
    recalculates: bool = False
    theme: list[str] = field(default_factory=lambda: [_WHITE, _BLACK])
    palette: list[str] = field(default_factory=lambda: [rgb[-6:] for rgb in COLOR_INDEX[:64]])
    styles: list[Style] = field(default_factory=lambda: [Style()])
    # What each conditional format changes.
    changes: list[Style] = field(default_factory=list)
    strings: list[str | Runs] = field(default_factory=list)
    budget: sheet.Budget = field(default_factory=sheet.Budget)
    characters: int = 0

    def load_theme(self, part: str) -> None:
        """Read the theme's colours. Call it before `load_styles`, which uses them."""
        for scheme in self.package.elements(part, ("clrScheme",)):
            self.theme = [
                setting(scheme, f"{name}/srgbClr") or setting(scheme, f"{name}/sysClr", "lastClr")
                for name in _THEME
            ]
            return

    def load_styles(self, part: str) -> None:
        """Read the cell formats, the conditional formats and any custom palette."""
        root = Element("styles")
        lists = ("numFmts", "fonts", "fills", "cellXfs", "dxfs", "indexedColors")
        for element in self.package.elements(part, lists):
            if root.find(element.tag) is None:
                root.append(element)
        custom = [each.get("rgb", "")[-6:] for each in root.iterfind("indexedColors/rgbColor")]
        self.palette[: len(custom)] = custom
        codes = _FORMATS | {
            int(each.attrib["numFmtId"]): each.get("formatCode") or "General"
            for each in root.iterfind("numFmts/numFmt")
        }
        fonts = [self._font(each) for each in root.iterfind("fonts/*")] or [Font()]
        fills = [self._fill(each) for each in root.iterfind("fills/*")] or [""]
        styles = []
        for each in root.iterfind("cellXfs/*"):
            font, fill = fonts[int(each.get("fontId", 0))], fills[int(each.get("fillId", 0))]
            look = sheet.Look(font.bold, "" if fill == _WHITE else fill, font.size)
            number = int(each.get("numFmtId", 0))
            # The other built-in formats are local dates or digits, which a bare number would belie.
            code = codes.get(number, "" if 22 < number < 82 else "General")
            across = setting(each, "alignment", "horizontal") == "centerContinuous"
            styles.append(Style(font, look, code, across))
        self.styles = styles or self.styles
        for each in root.iterfind("dxfs/dxf"):
            changed = each.find("font")
            fill = self._colour(each.find("fill/patternFill/bgColor"))
            font = Font() if changed is None else self._font(changed)
            code = setting(each, "numFmt", "formatCode")
            self.changes.append(Style(font, sheet.Look(fill=fill), code))

    def _font(self, element: Element) -> Font:
        return Font(
            _has_flag(element, "b"),
            _has_flag(element, "strike"),
            self._colour(element.find("color")),
            setting(element, "vertAlign"),
            float(setting(element, "sz") or 0),
        )

    def text(self, element: Element) -> str | Runs:
        """A string's own text, without its phonetic guide."""
        plain = unescaped(element.findtext("t") or "")
        runs: list[tuple[str, Font | None]] = []
        for run in element.findall("r"):
            own = run.find("rPr")
            font = None if own is None else self._font(own)
            runs.append((unescaped(run.findtext("t") or ""), font))
        return ((plain, None), *runs) if runs else plain

    def shared(self, index: int) -> str | Runs:
        """A shared string. Each use counts, since a small file can repeat a long one endlessly."""
        string = self.strings[index]
        if isinstance(string, str):
            self.characters += len(string)
        else:
            self.characters += sum(len(text) + _RUN_COST for text, _ in string)
        if self.characters > limits.UNPACKED_BYTES:
            raise limits.too_many(limits.UNPACKED_BYTES >> 20, "MB of text")
        return string

    def named_colour(self, name: str) -> str:
        """A colour as a number format names it."""
        index = _FORMAT_COLOURS.index(name) if name in _FORMAT_COLOURS else int(name[5:]) - 1
        return "".join(self.palette[index + 8 : index + 9])

    def _fill(self, element: Element) -> str:
        if element.find("gradientFill") is not None:
            return "gradient"
        pattern = setting(element, "patternFill", "patternType")
        if pattern == "solid":
            return self._colour(element.find("patternFill/fgColor")) or _BLACK
        return "" if pattern == "none" else pattern

    def _colour(self, element: Element | None) -> str:
        if element is None:
            return ""
        if (index := element.get("theme")) is not None:
            rgb = "".join(self.theme[int(index) :][:1])
        elif (index := element.get("indexed")) is not None:
            rgb = "".join([*self.palette[:64], "", _WHITE][int(index) :][:1])
        else:
            rgb = element.get("rgb", "")[-6:]
        if not re.fullmatch("[0-9A-F]{6}", rgb := rgb.upper()):
            return ""
        if not (tint := max(-1.0, min(1.0, float(element.get("tint", 0))))):
            return rgb
        hue, light, saturation = colorsys.rgb_to_hls(*(byte / 255 for byte in bytes.fromhex(rgb)))
        light = light * (1 + tint) if tint < 0 else light * (1 - tint) + tint
        channels = colorsys.hls_to_rgb(hue, light, saturation)
        return bytes(round(channel * 255) for channel in channels).hex().upper()


@lru_cache(maxsize=256)
def blends(colour: str, fill: str) -> bool:
    """Text of this colour cannot be seen on this fill, which may be the name of a pattern."""
    if not (colour or fill) or not re.fullmatch("[0-9A-F]{6}", fill := fill or _WHITE):
        return False
    return is_invisible(bytes.fromhex(colour or _BLACK), bytes.fromhex(fill))
