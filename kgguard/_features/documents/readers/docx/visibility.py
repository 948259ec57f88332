"""Decides whether someone who reads the page would see a run of text."""

from kgguard._features.documents.readers.contrast import is_invisible
from kgguard._features.documents.readers.docx.parts import Element, integer, is_on
from kgguard._features.documents.readers.docx.styles import (
    BLACK,
    UNKNOWN_FILL,
    WHITE,
    Properties,
    colour,
)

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
        is_filled = shape.find("{*}style") is not None or any(
            True
            for _ in look.iterchildren("{*}gradFill", "{*}blipFill", "{*}pattFill", "{*}grpFill")
        )
        return UNKNOWN_FILL if is_filled else behind
    if len(solid):
        return UNKNOWN_FILL
    fill = solid.get("val", "")
    return WHITE if fill in ("bg1", "lt1", "white", "window") else colour(fill) or UNKNOWN_FILL
