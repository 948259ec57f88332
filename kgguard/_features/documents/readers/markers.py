"""List markers as people type them, in plain text, Markdown and Word."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace

_ONES = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_ROMAN = {"x" * (n // 10) + _ONES[n % 10]: n for n in range(1, 40)}
_MARKER = re.compile(
    r"(?:(?P<bullet>[-*+•◦▪▫‣⁃●○■◆❑➢·–])"
    r"|(?P<legal>[1-9]\d?(?:\.(?:0|[1-9]\d?)){1,5})\.?"
    r"|(?P<open>\()?(?P<label>[0-9]{1,3}|[a-zA-Z#]|[ivx]{2,7}|[IVX]{2,7})(?(open)\)|[.)]))"
    r"(?P<gap>[ \t\xa0]+|$)"
)
# Chinese and Japanese put no space after a marker.
_UNSPACED = re.compile(r"(?:(・)(?!・)|（(\d{1,3})）|(\d{1,3})[．）](?!\d)|([①-⑳]))\s*")
# German writes the third of May as "3. Mai".
_DAY = re.compile(
    r"\d\d?\.\s(?:Januar|Februar|März|April|Mai|Ju[nl]i|August|(?:Septem|Okto|Novem|Dezem)ber)\b"
)
_ABBREVIATION = re.compile(r"[^\W\d_]\.(?:[\s,]|$)")
_TASK_BOX = re.compile(r"(?:\[([ xX✓✔])\]|([☐☑☒]))\s+(?=\S)")


@dataclass(frozen=True, slots=True)
class Marker:
    """What opens an item. Markers of one `style`, such as "(a)" or "1.", are of one series."""

    text: str
    style: str
    # Its place in the series: (2,) for "b.", (4, 2) for "4.2", and () for a bullet.
    value: tuple[int, ...]
    # The offset at which the item's own text begins.
    end: int

    @property
    def opens_subclause(self) -> bool:
        """Whether it is the first of a series that is used inside clauses, as "(a)" and "i."."""
        return self.value == (1,) and self.style not in ("1.", "1)", "1．", "I.")

    def after(self, siblings: Iterable["Marker"]) -> "Marker":
        """This marker as a letter, if it reads as a numeral but follows on, as "i." does "h."."""
        label = self.text.strip("().").lower()
        if label not in ("i", "v", "x"):
            return self
        style = self.style.replace("i", "a").replace("I", "A")
        value = ord(label) - ord("a") + 1
        if any(each.style == style and each.value == (value - 1,) for each in siblings):
            return replace(self, style=style, value=(value,))
        return self


class Markers:
    """Tells markers from initials and quantities, by the other markers in the same document."""

    def __init__(self, lines: Iterable[str]) -> None:
        found = (parse_marker(line.lstrip(" \t>")) for line in lines)
        self._seen = {each.text.rstrip(".") for each in found if each}

    def match(self, line: str) -> Marker | None:
        """The marker that opens a line, which has no indent."""
        marker = parse_marker(line)
        if marker is None or not marker.value:
            return marker
        rest = line[marker.end :]
        if len(marker.value) > 1:
            return marker if self._is_clause_number(marker, rest) else None
        if not rest or (marker.text == "(c)" and rest[:4].isdigit()):
            return marker if marker.style == "1." else None
        if len(marker.text) == 2 and marker.text[0].isalpha() and marker.text[1] == ".":
            return marker if self._is_letter(marker, rest) else None
        return marker

    def _is_letter(self, marker: Marker, rest: str) -> bool:
        letter = marker.text[0]
        if _ABBREVIATION.match(rest):
            return False
        # Pandoc asks for two spaces after a capital, so that an initial is not a marker.
        if letter in "ai" or marker.end > 3:
            return True
        neighbours = {"A": "B", "I": "II", "V": "IV", "X": "IX", "v": "iv", "x": "ix"}
        if neighbours.get(letter) in self._seen:
            return True
        if letter.islower():
            return chr(ord(letter) - 1) in self._seen or ("a" in self._seen and rest[0].isupper())
        return letter != "A" and all(chr(n) in self._seen for n in range(ord("A"), ord(letter)))

    def _is_clause_number(self, marker: Marker, rest: str) -> bool:
        *parent, last = marker.value
        if rest[:1].isupper() and (rest[1:2].islower() or rest[1:2] == " "):
            return True
        near = [[*parent, last - 1], [*parent, last + 1], *([parent] if last == 1 else [])]
        return bool(rest) and any(".".join(map(str, each)) in self._seen for each in near)


def parse_marker(line: str) -> Marker | None:
    """What could be a marker at the start of a line, whatever the rest of the document holds."""
    if found := _UNSPACED.match(line):
        text, digits = found[0].rstrip(), found[2] or found[3]
        if digits:
            return Marker(text, text.replace(digits, "1"), (int(digits),), found.end())
        if found[4]:
            return Marker(text, "①", (int(unicodedata.numeric(text)),), found.end())
        return Marker(text, text, (), found.end())
    if _DAY.match(line) or not (found := _MARKER.match(line)):
        return None
    text, end = line[: found.start("gap")], found.end()
    if found["bullet"]:
        return Marker(text, text, (), end)
    if found["legal"]:
        parts = tuple(map(int, found["legal"].split(".")))
        return Marker(text, ".".join("1" * len(parts)), parts, end)
    label = found["label"]
    if label.isdigit() or label == "#":
        first, value = "1", 1 if label == "#" else int(label)
    elif label.lower() in _ROMAN:
        first, value = "i", _ROMAN[label.lower()]
    elif len(label) == 1:
        first, value = "a", ord(label.lower()) - ord("a") + 1
    else:
        return None
    style = text.replace(label, first.upper() if label.isupper() else first)
    return Marker(text, style, (value,), end)


def task_box(text: str) -> tuple[bool | None, int]:
    """Whether the box that opens `text` is ticked, and the offset of what follows it.

    A row of choices, as in "[ ] Yes [x] No", is not one task, so its boxes stay in the text.
    """
    found = _TASK_BOX.match(text)
    if not found or _TASK_BOX.search(text, found.end()):
        return None, 0
    return (found[1] or found[2]) not in " ☐", found.end()
