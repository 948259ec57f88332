"""What a workbook's sheets share: styles, colours and strings."""

import colorsys
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element

from openpyxl.styles.colors import COLOR_INDEX
from openpyxl.styles.numbers import BUILTIN_FORMATS

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    Unreadable,
)
from kgguard._features.documents.readers import sheet
from kgguard._features.documents.readers.contrast import is_invisible
from kgguard._features.documents.readers.xlsx.package import Package, has_flag, setting, unescaped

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


class Font(NamedTuple):
    bold: bool = False
    struck: bool = False
    # Empty for the automatic colour.
    colour: str = ""
    script: str = ""
    size: float = 0


class Style(NamedTuple):
    font: Font = Font()
    look: sheet.Look = sheet.Look()
    # Empty where the number format is not known.
    code: str = "General"
    centred_across: bool = False


# A run with no font of its own has its cell's.
Runs = tuple[tuple[str, Font | None], ...]


class Fault(NamedTuple):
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
        for scheme in self.package.elements(part, ("clrScheme",)):
            self.theme = [
                setting(scheme, f"{name}/srgbClr") or setting(scheme, f"{name}/sysClr", "lastClr")
                for name in _THEME
            ]
            return

    def load_styles(self, part: str) -> None:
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
        fonts = [self.font(each) for each in root.iterfind("fonts/*")] or [Font()]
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
            font = Font() if changed is None else self.font(changed)
            code = setting(each, "numFmt", "formatCode")
            self.changes.append(Style(font, sheet.Look(fill=fill), code))

    def font(self, element: Element) -> Font:
        return Font(
            has_flag(element, "b"),
            has_flag(element, "strike"),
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
            font = None if own is None else self.font(own)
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
            megabytes = limits.UNPACKED_BYTES >> 20
            raise Unreadable(f"has more than {megabytes} MB of text; split it into smaller files")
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
