"""How a Word file shows its text: styles (ECMA-376 part 1, 17.7), visibility and symbol fonts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, reduce

from kgguard._english import word_set
from kgguard._features.documents import limits
from kgguard._features.documents.blocks import is_invisible
from kgguard._features.documents.readers.docx.parts import (
    Budget,
    Element,
    attributes,
    integer,
    is_on,
    name,
    value,
)

# Only what bears on meaning, by the name of its element or attribute.
Properties = dict[str, str]

_BY_VALUE = word_set(
    "b i vanish specVanish strike dstrike sz w highlight vertAlign position rStyle pStyle cellDel "
    "outlineLvl keepNext numId ilvl del moveFrom tblStyle tblHeader hidden gridBefore gridSpan"
)
_BY_ATTRIBUTE = {
    "ind": {"left": "left", "start": "left", "hanging": "hanging"},
    "tblInd": {"w": "left"},
    "rFonts": {"ascii": "font"},
    "framePr": {"dropCap": "dropCap"},
}
# 17.7.3: set by two kinds of style at once, these are off.
_TOGGLES = ("b", "i", "vanish", "strike")
_HEADING = re.compile(r"heading ?([1-9])")
_RGB = re.compile(r"[0-9A-Fa-f]{6}")
_THEME_WHITES = ("background1", "light1")
WHITE = "FFFFFF"
BLACK = "000000"
# A fill that is there, but whose colour is not worked out, such as a gradient.
UNKNOWN_FILL = "unknown"


_REGIONS = ("wholeTable", "band1Horz", "band2Horz", "firstCol", "lastCol", "firstRow", "lastRow")

HIDDEN = "hidden text"
DELETED = "text deleted by a tracked change"

_SMALLEST_HALF_POINTS = 8
_NARROWEST_PERCENT = 20
_HIGHLIGHTS = {
    "black": BLACK,
    "blue": "0000FF",
    "cyan": "00FFFF",
    "darkBlue": "000080",
    "darkCyan": "008080",
    "darkGray": "808080",
    "darkGreen": "008000",
    "darkMagenta": "800080",
    "darkRed": "800000",
    "darkYellow": "808000",
    "green": "00FF00",
    "lightGray": "C0C0C0",
    "magenta": "FF00FF",
    "red": "FF0000",
    "white": WHITE,
    "yellow": "FFFF00",
}

# Stands for something visible that cannot be given, so that its sentence does not read as whole.
GAP = "[…]"

_SYMBOL_FONT = {
    **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_", 0x20)),
    **dict(enumerate("‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼", 0x60)),
    **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…", 0xA0)),
    **dict(enumerate("ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xC0)),
}
_WINGDINGS = {
    **dict(zip(b" JKLlnopqrux", " ☺😐☹●■☐☐❑☐◆☒", strict=True)),
    **dict(zip(b"\x9f\xa7\xa8\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xf0", "•▪☐➢←→↑↓←→⇨", strict=True)),
    **dict(enumerate("✗✓☒☑", 0xFB)),
}
_FONTS: dict[str, dict[int, str]] = {
    "symbol": _SYMBOL_FONT,
    "wingdings": _WINGDINGS,
    "wingdings 2": dict(zip(b" OPQRST\xa3", " ✗✓☒☑☒☒☐", strict=True)),
    "wingdings 3": {0x20: " "},
    "webdings": dict(zip(b" acr", " ✓☐✗", strict=True)),
}


def colour(text: str | None) -> str:
    """An RRGGBB colour, or nothing for "auto"."""
    return text.upper() if text and _RGB.fullmatch(text) else ""


def properties(element: Element | None) -> Properties:
    """What a `pPr`, `rPr`, `tblPr`, `trPr` or `tcPr` sets. Tracked former values are ignored."""
    found: Properties = {}
    for child in () if element is None else element:
        tag = name(child)
        if tag in _BY_VALUE:
            found[tag] = attributes(child).get("val", "1")[:255]
        elif tag in _BY_ATTRIBUTE:
            given = attributes(child)
            found |= {
                to: given[key][:255] for key, to in _BY_ATTRIBUTE[tag].items() if key in given
            }
            if "firstLine" in given:
                found.setdefault("hanging", str(-integer(given["firstLine"])))
            if "asciiTheme" in given:
                found["font"] = ""
        elif tag in ("vMerge", "hMerge"):
            found[tag] = attributes(child).get("val", "continue")
        elif tag == "color":
            given = attributes(child)
            is_white = given.get("themeColor") in _THEME_WHITES and "themeShade" not in given
            found[tag] = colour(given.get("val")) or (WHITE if is_white else "")
        elif tag == "shd":
            found["fill"] = _fill(attributes(child))
        elif tag == "numPr":
            found |= properties(child)
    return found


def _fill(shading: dict[str, str]) -> str:
    pattern = shading.get("val", "clear")
    if pattern == "solid":
        return colour(shading.get("color")) or BLACK
    if pattern == "clear":
        return colour(shading.get("fill")) or (UNKNOWN_FILL if "themeFill" in shading else "")
    return "" if pattern == "nil" else UNKNOWN_FILL


@dataclass(frozen=True, slots=True)
class Style:
    """A style, with all that it inherits."""

    paragraph: Properties = field(default_factory=dict)
    run: Properties = field(default_factory=dict)
    cell: Properties = field(default_factory=dict)
    # A table style's formatting for "firstRow", "band1Horz" and the like.
    regions: dict[str, "Style"] = field(default_factory=dict)

    def over(self, base: "Style") -> "Style":
        """This style, with what it leaves unset taken from `base`."""
        paragraph = base.paragraph | self.paragraph
        # A style that starts a list takes the list's indent before an inherited one.
        if "numId" in self.paragraph:
            for key in {"left", "hanging"} - self.paragraph.keys():
                paragraph.pop(key, None)
        regions = base.regions | {
            key: style.over(base.regions.get(key, Style())) for key, style in self.regions.items()
        }
        return Style(paragraph, base.run | self.run, base.cell | self.cell, regions)


def _style(element: Element) -> Style:
    regions = {
        region: _style(each)
        for each in element.iterfind("{*}tblStylePr")
        if name(element) == "style" and (region := attributes(each).get("type", "")) in _REGIONS
    }
    return Style(
        properties(element.find("{*}pPr")),
        properties(element.find("{*}rPr")),
        properties(element.find("{*}tblPr")) | properties(element.find("{*}tcPr")),
        regions,
    )


def _role(style_name: str) -> Properties:
    """Built-in styles have English names in the file, whatever language Word shows them in."""
    if match := _HEADING.fullmatch(style_name):
        return {"role": "", "outlineLvl": str(int(match[1]) - 1)}
    if style_name in ("title", "subtitle", "caption"):
        return {"role": style_name}
    return {"role": "toc"} if re.fullmatch(r"toc [1-9]|toc heading", style_name) else {}


class Styles:
    """The styles of one file."""

    def __init__(self, elements: Iterable[Element], budget: Budget) -> None:
        self._own: dict[str, tuple[str, Style]] = {}
        self._resolved = cache(self._resolve)
        self._defaults = Style()
        self._default_ids: dict[str, str] = {}
        for element in elements:
            if name(element) == "docDefaults":
                self._defaults = Style(
                    properties(element.find("{*}pPrDefault/{*}pPr")),
                    properties(element.find("{*}rPrDefault/{*}rPr")),
                )
            elif name(element) == "style":
                given, style = attributes(element), _style(element)
                budget.spend("style and list definitions", 1 + len(style.regions))
                key = given.get("styleId", "")
                for each, setting in _role(value(element, "name").lower()).items():
                    style.paragraph.setdefault(each, setting)
                self._own[key] = value(element, "basedOn"), style
                if is_on(given.get("default")):
                    self._default_ids[given.get("type", "paragraph")] = key

    def get(self, key: str | None, kind: str) -> Style:
        """The style of that id, or else the default style of that kind."""
        if key is None or key not in self._own:
            key = self._default_ids.get(kind, "")
        return self._resolved(key)

    def _resolve(self, key: str) -> Style:
        ancestry: dict[str, Style] = {}
        while key in self._own and key not in ancestry and len(ancestry) < limits.DEPTH:
            base, ancestry[key] = self._own[key]
            key = base
        return reduce(lambda base, style: style.over(base), reversed(ancestry.values()), Style())

    def run(self, direct: Properties, paragraph: Style, table: Style) -> Properties:
        """The formatting that a run is shown with."""
        layers = (table.run, paragraph.run, self.get(direct.get("rStyle"), "character").run)
        merged = self._defaults.run | layers[0] | layers[1] | layers[2]
        for key in _TOGGLES:
            if key in merged and (set_by := [is_on(each[key]) for each in layers if key in each]):
                merged[key] = str(sum(set_by) % 2)
        return merged | direct


def concealed(run: Properties, background: str) -> str:
    """Why the run must not be given, or nothing if it is in plain view."""
    if is_on(run.get("vanish")):
        return HIDDEN
    if is_on(run.get("strike")) or is_on(run.get("dstrike")):
        return "struck-out text"
    size = integer(run.get("sz"), 20, per_point=2)
    if size < _SMALLEST_HALF_POINTS or 0 < integer(run.get("w"), 100) < _NARROWEST_PERCENT:
        return "text too small to read"
    highlight = _HIGHLIGHTS.get(run.get("highlight", ""))
    # Automatic text turns white on dark shading, but stays black under a highlight.
    ink = run.get("color") or (BLACK if highlight else "")
    paper = highlight or run.get("fill") or background
    if ink and paper != UNKNOWN_FILL and is_invisible(bytes.fromhex(ink), bytes.fromhex(paper)):
        return "text in the colour of its background"
    return ""


def is_hidden_shape(element: Element) -> bool:
    """Whether a DrawingML or VML shape is switched off."""
    if "visibility:hidden" in element.get("style", "").replace(" ", ""):
        return True
    return any(is_on(each.get("hidden")) for each in element.iterchildren("{*}docPr", "{*}cNvPr"))


def shape_fill(text_box: Element, behind: str) -> str:
    """The background of a `txbxContent`, which its shape gives."""
    holder = text_box.getparent()
    if holder is None or (shape := holder.getparent()) is None:
        return behind
    if (look := shape.find("{*}spPr")) is None:
        if shape.get("filled") in ("f", "false"):
            return behind
        fill = shape.get("fillcolor", "white").partition(" ")[0].removeprefix("#")
        return WHITE if fill in ("white", "fff") else colour(fill) or UNKNOWN_FILL
    if look.find("{*}noFill") is not None:
        return behind
    if (solid := look.find("{*}solidFill/*")) is None:
        fills = list(look.iterchildren("{*}gradFill", "{*}blipFill", "{*}pattFill", "{*}grpFill"))
        return UNKNOWN_FILL if fills or shape.find("{*}style") is not None else behind
    if len(solid):
        return UNKNOWN_FILL
    fill = solid.get("val", "")
    return WHITE if fill in ("bg1", "lt1", "white", "window") else colour(fill) or UNKNOWN_FILL


def symbol(code: int, font: str) -> str:
    """The character that a font shows for a code, or `GAP`."""
    table = _FONTS.get(font.lower())
    # Word stores a symbol font's codes either as they are, or moved into the private use area.
    if table is not None and (code < 0x100 or 0xF000 <= code < 0xF100):
        return table.get(code & 0xFF, GAP)
    return chr(code) if 0x20 <= code <= 0x10FFFF and chr(code).isprintable() else GAP


def shown(text: str, font: str) -> str:
    """A run's text as its font shows it."""
    if font.lower() in _FONTS:
        return "".join(each if each.isspace() else symbol(ord(each), font) for each in text)
    if text.isascii():
        return text
    return "".join(GAP if "\uf000" <= each <= "\uf0ff" else each for each in text)
