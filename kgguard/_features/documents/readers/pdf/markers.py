"""The bullets, checkboxes and clause numbers that open an item."""

import re
from typing import NamedTuple

from kgguard._features.documents.readers.pdf.model import UNMAPPED

BULLETS = "•●○◦▪▫■‣⁃∙·◆◇♦❖➢➤►▶"
_BOXES = dict.fromkeys("☐□❏❐❑❒◻⬜", False) | dict.fromkeys("☑☒⊠✅🗹🗷", True)
_ROMAN = r"(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})"
_COUNTER = rf"\d{{1,3}}|[a-zA-Z]|{_ROMAN}|{_ROMAN.upper()}"
_MARKER = re.compile(
    rf"(?:[{BULLETS}*-] ?)?(?P<box>[{''.join(_BOXES)}]\ufe0f?|\[[ xX]?\]) ?"
    rf"|(?P<bullet>[{BULLETS}]) ?|(?P<dash>[-–—*∗o§{UNMAPPED}]) "
    # A cross says something, so it opens an item and stays in its text.
    r"|(?P<sign>(?=[✓✔✗✘❌] ))"
    rf"|(?P<number>\((?:{_COUNTER})\)|(?:{_COUNTER})[.)]|(?:\d{{1,3}}|[A-Z])(?:\.\d{{1,3}})+\.?"
    r"|(?P<bare>\d{1,2}))(?: |(?<=\d\.)(?=[A-Z][a-z]))"
)


class Marker(NamedTuple):
    """Items of one list have the same `kind`. `sure`: no wrapped line would begin so."""

    kind: str
    length: int
    number: str = ""
    ticked: bool | None = None
    sure: bool = False


def parse(text: str, tabbed: bool) -> Marker | None:
    """The marker that opens this line, if any."""
    found = _MARKER.match(text)
    if not found or not (rest := text[found.end() :]):
        return None
    if box := found["box"]:
        # In a line of options, the first box is not the state of the whole line.
        ticked = (
            None if any(each in rest for each in _BOXES) else _BOXES.get(box[0], "x" in box.lower())
        )
        return Marker("•", 0 if ticked is None else found.end(), ticked=ticked, sure=True)
    if found["bullet"] or found["sign"] is not None:
        return Marker("•", found.end(), sure=True)
    if dash := found["dash"]:
        doubtful = dash in f"o{UNMAPPED}" or rest[0].isdigit()
        if dash == "§" or (doubtful and not tabbed):
            return None
        return Marker("•" if dash.isalpha() else "-", found.end(), sure=tabbed)
    number = found["number"]
    # "2.5 days" and "30 Days" open with a quantity.
    if not tabbed and number[-1].isdigit() and (found["bare"] or rest[0].islower()):
        return None
    return Marker(_kind(number), found.end(), number.rstrip("."), sure=tabbed)


def is_marker(text: str) -> bool:
    """Whether this is a marker and nothing else."""
    found = _MARKER.match(f"{text} ")
    return found is not None and found.end() > len(text)


def _kind(number: str) -> str:
    if "." in (bare := number.rstrip(".")):
        return "1" + ".1" * bare.count(".")
    counter = bare.strip("()")
    if counter.isdigit():
        return bare.replace(counter, "1")
    letter = "i" if re.fullmatch(_ROMAN, counter.lower()) else "a"
    return bare.replace(counter, letter if counter.islower() else letter.upper())
