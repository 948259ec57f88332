"""Works out the numbers that Word shows, which the file does not store (ECMA-376 part 1, 17.9)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from kgguard._features.documents.readers.docx.parts import (
    Budget,
    Element,
    attributes,
    integer,
    is_on,
    name,
    value,
)
from kgguard._features.documents.readers.docx.styles import Properties, Styles, properties, shown

_LEVELS = 9
_LATIN = "abcdefghijklmnopqrstuvwxyz"
_RUSSIAN = "абвгдежзиклмнопрстуфхцчшщыэюя"
# Past its last letter, an alphabet goes on with "aa", "bb".
_ALPHABETS = {
    "lowerLetter": _LATIN,
    "upperLetter": _LATIN.upper(),
    "russianLower": _RUSSIAN,
    "russianUpper": _RUSSIAN.upper(),
    "α, β, γ, ...": "αβγδεζηθικλμνξοπρστυφχψω",
    "chicago": "*†‡§",
}
_HAN = "一二三四五六七八九"
_HAN_TO_99 = [
    (f"{_HAN[n // 10 - 1]}十".removeprefix("一") if n > 9 else "") + ("", *_HAN)[n % 10]
    for n in range(1, 100)
]
_CARDINALS = "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve"
_ORDINALS = "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth"
_SERIES = {
    "cardinalText": _CARDINALS.split(),
    "ordinalText": _ORDINALS.split(),
    "decimalEnclosedCircle": [chr(0x2460 + n) for n in range(20)],
    "decimalEnclosedCircleChinese": [chr(0x2460 + n) for n in range(20)],
    "ideographTraditional": list("甲乙丙丁戊己庚辛壬癸"),
    "chineseCounting": _HAN_TO_99,
    "chineseCountingThousand": _HAN_TO_99,
    "japaneseCounting": _HAN_TO_99,
    "taiwaneseCountingThousand": _HAN_TO_99,
    "ganada": list("가나다라마바사아자차카타파하"),
}
_ROMAN_WORTHS = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_ROMAN = ("M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I")


def _written(number: int, form: str) -> str | None:
    if form in ("none", "bullet"):
        return ""
    if form in ("decimal", "decimalHalfWidth", "decimalFullWidth"):
        return str(number)
    if form == "decimalZero":
        return f"{number:02}"
    if padded := re.match(r"0+1(?=,)", form):
        return str(number).zfill(len(padded[0]))
    if not 0 < number < 4000:
        return None
    if form == "ordinal":
        last = 0 if number % 100 in (11, 12, 13) else number % 10
        return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(last, "th")
    if form in ("lowerRoman", "upperRoman"):
        text = ""
        for worth, numeral in zip(_ROMAN_WORTHS, _ROMAN, strict=True):
            times, number = divmod(number, worth)
            text += numeral * times
        return text.lower() if form == "lowerRoman" else text
    if alphabet := _ALPHABETS.get(form):
        rounds, index = divmod(number - 1, len(alphabet))
        return alphabet[index] * (rounds + 1)
    series = _SERIES.get(form, [])
    return series[number - 1] if number <= len(series) else None


@dataclass(frozen=True, slots=True)
class _Level:
    start: int
    form: str
    template: str
    # It starts again after a paragraph of any of this many top levels.
    restart: int
    legal: bool
    style: str
    paragraph: Properties
    run: Properties


def _level(element: Element, index: int) -> _Level:
    given = {} if (form := element.find(".//{*}numFmt")) is None else attributes(form)
    return _Level(
        integer(value(element, "start")),
        given.get("format", given.get("val", "decimal"))[:40],
        value(element, "lvlText")[:255],
        integer(value(element, "lvlRestart"), index),
        is_on(value(element, "isLgl")),
        value(element, "pStyle"),
        properties(element.find("{*}pPr")),
        properties(element.find("{*}rPr")),
    )


@dataclass(slots=True)
class _Definition:
    # A `num` names its `abstractNum`, and an `abstractNum` may name a list style.
    base: str
    levels: dict[int, _Level] = field(default_factory=dict)
    starts: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Label:
    """What Word shows before a paragraph of a list."""

    text: str
    is_bullet: bool
    # Paragraphs that are counted together have the same series.
    series: str
    level: int
    indents: Properties = field(default_factory=dict)
    # False where a number is given in digits because its own format is not known here.
    is_exact: bool = True


@dataclass(slots=True)
class Counters:
    """The state of the lists in one story, such as the body or the footnotes."""

    values: dict[str, dict[int, int]] = field(default_factory=dict)
    started: set[tuple[int, int]] = field(default_factory=set)


class Numbering:
    """The list definitions of one file."""

    def __init__(self, elements: Iterable[Element], styles: Styles, budget: Budget) -> None:
        self._styles = styles
        self._abstracts: dict[str, _Definition] = {}
        self._lists: dict[int, _Definition] = {}
        for element in elements:
            given = attributes(element)
            if name(element) == "abstractNum":
                definition = _Definition(value(element, "numStyleLink"))
                self._abstracts[given.get("abstractNumId", "")] = definition
            elif name(element) == "num":
                definition = _Definition(value(element, "abstractNumId"))
                self._lists[integer(given.get("numId"))] = definition
            else:
                continue
            for each in element.iterchildren("{*}lvl", "{*}lvlOverride"):
                index = integer(attributes(each).get("ilvl"))
                if (level := each if name(each) == "lvl" else each.find("{*}lvl")) is not None:
                    definition.levels[index] = _level(level, index)
                if start := value(each, "startOverride"):
                    definition.starts[index] = integer(start)
            size = 1 + len(definition.levels) + len(definition.starts)
            budget.spend("style and list definitions", size)

    def count(self, direct: Properties, styled: Properties, counters: Counters) -> Label | None:
        """Counts a paragraph, given its own and its style's properties, and gives its label."""
        key = integer(direct.get("numId", styled.get("numId")))
        if not key or (instance := self._lists.get(key)) is None:
            return None
        series, levels = self._levels(instance)
        linked = (n for n, each in levels.items() if each.style == direct.get("pStyle"))
        index = integer(direct.get("ilvl"), next(linked, integer(styled.get("ilvl"))))
        if (level := levels.get(index)) is None:
            return None

        def start(n: int) -> int:
            return instance.starts.get(n, levels[n].start if n in levels else 1)

        # Lists that share an `abstractNum` share its count, until one of them overrides a start.
        values = counters.values.setdefault(series, {})
        if index in instance.starts and (key, index) not in counters.started:
            counters.started.add((key, index))
            values.pop(index, None)
        values[index] = values[index] + 1 if index in values else start(index)
        for n in range(index):
            values.setdefault(n, start(n))
        for n in range(index + 1, _LEVELS):
            if n not in levels or index < levels[n].restart:
                values.pop(n, None)

        if level.form == "bullet":
            bullet = shown(level.template, level.run.get("font", ""))
            return Label(bullet, True, series, index, level.paragraph)
        text, is_exact = "", True
        for position, piece in enumerate(re.split(r"%([1-9])", level.template)):
            if position % 2:
                n = int(piece) - 1
                form = levels[n].form if n in levels else "decimal"
                if level.legal and form != "decimalZero":
                    form = "decimal"
                number = values.get(n, start(n))
                written = _written(number, form)
                is_exact &= written is not None
                piece = str(number) if written is None else written
            text += piece
        text = "" if is_on(level.run.get("vanish")) else " ".join(text.split())
        return Label(text, False, series, index, level.paragraph, is_exact)

    def _levels(self, instance: _Definition) -> tuple[str, dict[int, _Level]]:
        series = instance.base
        if (abstract := self._abstracts.get(series)) and abstract.base:
            style = self._styles.get(abstract.base, "numbering")
            if linked := self._lists.get(integer(style.paragraph.get("numId"))):
                series = linked.base
        inherited = self._abstracts.get(series, _Definition("")).levels
        levels = ((n, instance.levels.get(n) or inherited.get(n)) for n in range(_LEVELS))
        return series, {n: level for n, level in levels if level}
