"""Arranges paragraphs as headings and nested lists, from their numbers, levels and indents.

The file does not store the numbers that Word shows, so they are worked out (ECMA-376 part 1, 17.9).
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    COLONS,
    Block,
    Box,
    Heading,
    Item,
    Paragraph,
    Table,
    Unread,
    nested,
)
from kgguard._features.documents.readers.docx.parts import (
    Budget,
    Element,
    attributes,
    integer,
    is_on,
    name,
    value,
)
from kgguard._features.documents.readers.docx.runs import PICTURE
from kgguard._features.documents.readers.docx.styles import Properties, Styles, properties, shown
from kgguard._features.documents.readers.markers import Marker, Markers, parse_marker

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

# In twentieths of a point. Indents closer than this look aligned.
_ALIGNED = 100
_LONGEST_HEADING = 200
_SHORTEST_SENTENCE = 5
_BOXES = {"☐": False, "☑": True, "☒": True}
_CROSSES = ("✗", "✘", "✕", "✖", "❌", "×", "🚫")
# Several marks on one line, as in "● Yes ○ No", show a choice.
_TYPED_BULLET = re.compile(r"[•·▪◦‣●○■◆❑➢・](?![^●○■]*[●○■□])\s*|[-–—*o]\t|[-–*] (?!\d)")
_TYPED = "typed "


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


@dataclass(frozen=True, slots=True)
class Layout:
    """How a paragraph is set."""

    label: Label | None = None
    heading: int | None = None
    left: int = 0
    hanging: int = 0
    is_caption: bool = False
    keeps_with_next: bool = False
    style: str = ""


@dataclass(slots=True)
class _Open:
    label: Label
    layout: Layout
    # Its last words so far end in a colon, so a list or table that follows belongs to it.
    leads_in: bool
    # It is a numbered heading made by hand, so unindented text after it belongs to it.
    is_title: bool


class Outline:
    """The blocks of one container: the body, a cell, a text box or a note."""

    def __init__(self) -> None:
        self._flat: list[tuple[float, Block]] = []
        self._open: list[_Open] = []
        self._headings: list[int] = []
        self._title_style = ""
        # The position of each caption in `_flat`, and whether it is kept with what follows.
        self._captions: list[tuple[int, bool]] = []

    def add_paragraph(
        self, paragraph: Paragraph, layout: Layout, unread: list[Unread], boxes: list[Box]
    ) -> None:
        """Adds a paragraph, which may be empty, with what it left out and its text boxes."""
        label = layout.label
        if label and not (paragraph.text if label.is_bullet else label.text):
            label = None
        level = layout.heading if paragraph.text or label else None
        if level == 0:
            paragraph, level = self._title(paragraph, layout)
        if level is not None and not self._is_clause(paragraph, level, label):
            self._add_heading(paragraph, level, label)
            self._flat += [(0, each) for each in unread]
            self._flat += [(0, each) for each in boxes]
            return
        if level is not None and self._headings and self._headings[-1] >= level:
            # The heading before it is its sibling, and must not govern it.
            self._add_heading(Paragraph("", paragraph.place), level, label)
            label = label and replace(label, text="")
        elif label is None and not layout.is_caption:
            paragraph, label = self._typed_label(paragraph)
        paragraph, ticked = _checkbox(paragraph, label)
        if ticked is not None and label is None:
            label = Label("", True, "", 0)
        paragraph = replace(paragraph, text=paragraph.text.replace("\t", " "))
        own: list[Block] = [paragraph] if paragraph.text else _notes_alone(paragraph)
        leads_in = paragraph.text.endswith(COLONS)

        if label:
            self._close_for(label, layout, paragraph.emphasised)
            is_title = self._is_title(paragraph, label)
            number = "" if label.is_bullet and not _is_word(label.text) else label.text
            if label.is_bullet and label.text in _CROSSES and paragraph.text:
                own = [_shifted(paragraph, f"{label.text} {paragraph.text}", len(label.text) + 1)]
            self._flat.append((len(self._open), Item((*own, *unread, *boxes), number, ticked)))
            self._open.append(_Open(label, layout, leads_in, is_title))
            if len(self._open) > limits.DEPTH:
                raise limits.too_deep()
        elif own or boxes:
            self._close_to(
                layout.left, paragraph.emphasised and not (leads_in or layout.is_caption)
            )
            # Nothing is put between a lead-in and its list.
            blocks = [*unread, *boxes, *own] if leads_in else [*unread, *own, *boxes]
            self._flat += [(len(self._open), each) for each in blocks]
            if self._open:
                self._open[-1].leads_in = leads_in
            if layout.is_caption and paragraph.text and not (paragraph.notes or boxes):
                self._captions.append((len(self._flat) - 1, layout.keeps_with_next))
        else:
            for each in unread:
                self.add_unread(each)

    def add_unread(self, unread: Unread) -> None:
        """Adds what gives no text, without ending a list."""
        self._flat.append((math.inf, unread))

    def add_table(self, table: Table, left: int) -> None:
        """Adds a table, within the item that introduces it or under which it is indented."""
        if self._open and self._open[-1].leads_in:
            self._open[-1].leads_in = False
        else:
            self._close_to(left, ends_title=False)
        self._flat.append((len(self._open), table))

    def blocks(self) -> list[Block]:
        """All that was added."""
        taken = {index for index, keeps in self._captions if self._attach(index, keeps)}
        return nested(each for index, each in enumerate(self._flat) if index not in taken)

    def _title(self, paragraph: Paragraph, layout: Layout) -> tuple[Paragraph, int | None]:
        """A title's second line joins the first. A byline in a style based on it is not a title."""
        last = self._flat[-1][1] if self._flat else None
        if isinstance(last, Heading) and last.level == 0:
            if layout.style != self._title_style or len(last.text) > _LONGEST_HEADING:
                return paragraph, None
            self._flat.pop()
            paragraph = replace(paragraph, text=f"{last.text} {paragraph.text}", place=last.place)
        self._title_style = layout.style
        return paragraph, 0

    def _is_title(self, paragraph: Paragraph, label: Label) -> bool:
        if label.is_bullet or not paragraph.emphasised or paragraph.text.endswith((".", ";", ",")):
            return False
        # Straight after its sibling, it is one of a list of bold items.
        depth, last = self._flat[-1] if self._flat else (0, None)
        follows_sibling = isinstance(last, Item) and depth == len(self._open)
        return len(paragraph.text) <= _LONGEST_HEADING // 2 and not follows_sibling

    def _is_clause(self, paragraph: Paragraph, level: int, label: Label | None) -> bool:
        """Contracts set whole clauses in heading styles, to number them. Those state facts."""
        text = paragraph.text
        if len(text) > _LONGEST_HEADING:
            return True
        if label is None or paragraph.emphasised:
            return False
        above = [each.layout.heading for each in self._open if each.layout.heading is not None]
        if above and above[0] < level:
            return True
        if text.endswith(COLONS):
            return False
        is_sentence = len(text.split()) >= _SHORTEST_SENTENCE or text[:1].islower() or bool(above)
        return (
            ";" in text[-6:] or text.endswith("。") or (text.endswith((".", ",")) and is_sentence)
        )

    def _add_heading(self, paragraph: Paragraph, level: int, label: Label | None) -> None:
        number = label.text if label and (not label.is_bullet or label.text in _CROSSES) else ""
        text = " ".join(f"{number} {paragraph.text}".split())
        self._open.clear()
        self._headings = [*(each for each in self._headings if each < level), level]
        self._flat.append((0, Heading(text, level, paragraph.place)))
        self._flat += [(0, each) for each in _notes_alone(paragraph)]

    def _typed_label(self, paragraph: Paragraph) -> tuple[Paragraph, Label | None]:
        """Finds a bullet or number that the author typed by hand."""
        text = paragraph.text
        if match := _TYPED_BULLET.match(text):
            label = Label("", True, "", 0)
            end = match.end()
        elif marker := self._typed_number(text):
            end = marker.end
            if re.fullmatch(r"[\d.]+", marker.text):
                label = Label(marker.text, False, _TYPED, len(marker.value) - 1)
            else:
                label = Label(marker.text, False, _TYPED + marker.style, 0)
        else:
            return paragraph, None
        if end == len(text):
            return paragraph, None
        # A bold line with a typed number is a heading made by hand, and is left as it is.
        if paragraph.emphasised and not label.is_bullet and label.series == _TYPED:
            return paragraph, None
        return _shifted(paragraph, text[end:], -end), label

    def _typed_number(self, text: str) -> Marker | None:
        if not (marker := parse_marker(text)) or not marker.value:
            return None
        labels = [each.label.text for each in self._open]
        # Before a mere space, "1.5" may be a quantity and "A." an initial.
        if "\t" not in text[: marker.end] and not Markers(labels).match(text):
            return None
        return marker.after(filter(None, map(parse_marker, labels)))

    def _close_for(self, label: Label, layout: Layout, emphasised: bool) -> None:
        """Closes the items that are not parents of this one."""
        for index in reversed(range(len(self._open))):
            other = self._open[index]
            if label.is_bullet and other.label.is_bullet:
                aligned = abs(layout.left - other.layout.left) < _ALIGNED
                if aligned and label.level <= other.label.level:
                    del self._open[index:]
                    return
            elif label.series == other.label.series and label.level >= other.label.level:
                is_sibling = label.level == other.label.level
                if is_sibling or not label.is_bullet:
                    del self._open[index + (not is_sibling) :]
                    return
        while self._open and not _is_parent(self._open[-1], label, layout, emphasised):
            self._open.pop()
            if self._open:
                self._open[-1].leads_in = False

    def _close_to(self, left: int, ends_title: bool) -> None:
        """Closes the items whose text is not continued at this indent."""
        while self._open:
            item = self._open[-1].layout
            if self._open[-1].is_title and not ends_title:
                return
            if left > item.left - _ALIGNED and left >= item.left - max(item.hanging, 0) + _ALIGNED:
                return
            self._open.pop()

    def _attach(self, index: int, keeps_with_next: bool) -> bool:
        """Gives a caption to the table above or below it, unless it could belong to either."""
        caption = self._flat[index][1]
        above = index - 1
        while (
            above >= 0 and isinstance(each := self._flat[above][1], Unread) and each.why != PICTURE
        ):
            above -= 1
        before = self._flat[above][1] if above >= 0 else None
        after = self._flat[index + 1][1] if index + 1 < len(self._flat) else None
        wants_above = isinstance(before, Table) and not before.caption
        if isinstance(after, Table):
            if not keeps_with_next and (wants_above or isinstance(before, Unread)):
                return False
            target = index + 1
        elif wants_above and not keeps_with_next:
            target = above
        else:
            return False
        depth, table = self._flat[target]
        assert isinstance(table, Table) and isinstance(caption, Paragraph)
        self._flat[target] = depth, replace(table, caption=" ".join(caption.text.split()))
        return True


def _is_parent(other: _Open, label: Label, layout: Layout, emphasised: bool) -> bool:
    further = layout.left - other.layout.left
    if label.is_bullet and other.label.is_bullet:
        return further > -_ALIGNED
    if label.series == other.label.series:
        return label.level > other.label.level
    if other.leads_in or (other.is_title and not emphasised) or further >= _ALIGNED:
        return True
    # Typed lists often have no indents. There, "(a)" after "1." starts a level of its own.
    is_typed_subclause = label.series.startswith(_TYPED) and label.series != _TYPED
    return is_typed_subclause and not other.label.is_bullet and further > -_ALIGNED


def _is_word(bullet: str) -> bool:
    return sum(map(str.isalpha, bullet)) > 1


def _checkbox(paragraph: Paragraph, label: Label | None) -> tuple[Paragraph, bool | None]:
    """Takes out a lone checkbox at either end. Several, as in "☐ Yes ☒ No", stay in the text."""
    text = paragraph.text
    if len(text) > 1 and sum(map(text.count, _BOXES)) == 1:
        if text[0] in _BOXES:
            rest = text[1:].lstrip()
            return _shifted(paragraph, rest, len(rest) - len(text)), _BOXES[text[0]]
        if text[-1] in _BOXES:
            return _shifted(paragraph, text[:-1].rstrip(), 0), _BOXES[text[-1]]
    return paragraph, _BOXES.get(label.text) if label else None


def _shifted(paragraph: Paragraph, text: str, by: int) -> Paragraph:
    notes = tuple((min(max(at + by, 0), len(text)), note) for at, note in paragraph.notes)
    return replace(paragraph, text=text, notes=notes)


def _notes_alone(paragraph: Paragraph) -> list[Block]:
    return [Paragraph(note, paragraph.place) for _, note in paragraph.notes]
