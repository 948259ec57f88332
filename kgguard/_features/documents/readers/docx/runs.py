"""Reads the visible text of a paragraph, and notes what was left out of it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import lowered, raised
from kgguard._features.documents.readers.docx import styles
from kgguard._features.documents.readers.docx.parts import (
    Element,
    attributes,
    chosen,
    first,
    integer,
    is_on,
    name,
    value,
)
from kgguard._features.documents.readers.docx.styles import Properties, Style, Styles
from kgguard._features.documents.readers.ooxml import damaged

CONTENTS = "a table of contents"
PICTURE = "a picture or drawing"
PLACEHOLDER = "the placeholder text of an unfilled form field"
_INSTRUCTIONS = "a field's instructions"
_EQUATION = "an equation"
_SYMBOL = "a symbol with no known character"

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_DRAWINGS = ("drawing", "pict", "object", "contentPart")
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote"}
_GENERATED = {"TOC": CONTENTS, "INDEX": "an index", "TOA": "an index"}
# Soft hyphens and zero-width spaces only say where a line may break.
_PLAIN = str.maketrans(
    {"\xad": "", "\u200b": "", "\ufeff": "", "\u2011": "-", "\n": " ", "\r": " "}
)
# Text is also raised by a half-point or two just to align it.
_SCRIPT_HALF_POINTS = 5


@dataclass(frozen=True, slots=True)
class Note:
    """A footnote or endnote, and why any of it was left out."""

    text: str
    omitted: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Context:
    """What surrounds a run."""

    background: str
    table: Style = field(default_factory=Style)
    paragraph: Style = field(default_factory=Style)


@dataclass(slots=True)
class Content:
    """What one paragraph shows."""

    # Each is its kind ("baseline", "superscript", "subscript" or "note") and its text.
    pieces: list[tuple[str, str]] = field(default_factory=list)
    # An ordered set of reasons.
    omitted: dict[str, None] = field(default_factory=dict)
    # Each `txbxContent`, with its background.
    text_boxes: list[tuple[Element, str]] = field(default_factory=list)
    emphasised: bool = True

    def omit(self, why: str, *, gap: bool = False) -> None:
        """Records that something was left out, and with `gap` marks where."""
        self.omitted[why] = None
        if gap:
            self.pieces.append(("baseline", styles.GAP))

    def text(self) -> tuple[str, list[tuple[int, str]]]:
        """The text, with runs of white space collapsed, and each note at its offset."""
        parts: list[str] = []
        notes: list[tuple[int, str]] = []
        length, space = 0, ""
        for kind, group in groupby(self.pieces, lambda piece: piece[0]):
            if kind == "note":
                notes += [(length, note) for _, note in group]
                continue
            text = "".join(each for _, each in group)
            if kind != "baseline":
                text = raised(text) if kind == "superscript" else lowered(text)
            if bare := text.strip():
                space += text[: len(text) - len(text.lstrip())]
                parts.append(
                    re.sub(r"\s{2,}|[^\S \n]", _one_space, (space if length else "") + bare)
                )
                length += len(parts[-1])
                space = text[len(text.rstrip()) :]
            else:
                space += text
        return "".join(parts), notes


def _one_space(match: re.Match[str]) -> str:
    # A tab is kept for now, as the sign that a number before it was typed as a label.
    return "\n" if "\n" in match[0] else "\t" if "\t" in match[0] else " "


@dataclass(slots=True)
class _Field:
    instruction: str = ""
    has_result: bool = False

    @property
    def kind(self) -> str:
        return "".join(self.instruction.split()[:1]).upper()


class Runs:
    """Reads the paragraphs of one story in order, since a field can span several."""

    def __init__(self, styles: Styles, notes: Mapping[tuple[str, str], Note]) -> None:
        self._styles = styles
        self._notes = notes
        self._fields: list[_Field] = []

    def finish(self) -> None:
        """Refuses a story whose end was swallowed by a field that never closes."""
        if self._in_field():
            raise damaged("docx")

    def read(self, parent: Element, context: Context, into: Content) -> None:
        """Adds the content of a paragraph, or of a hyperlink or other wrapper within one."""
        for child in parent:
            match name(child):
                case "r":
                    direct = styles.properties(first(child, "rPr"))
                    run = self._styles.run(direct, context.paragraph, context.table)
                    self._run(child, run, context, into)
                case "pPr" | "sdtPr" | "sdtEndPr":
                    pass
                case "del" | "moveFrom":
                    into.omit(styles.DELETED)
                case "sdt":
                    self._control(child, context, into)
                case "m:oMath" | "m:oMathPara":
                    self._equation(child, context, into)
                case "mc:AlternateContent":
                    if (branch := chosen(child)) is not None:
                        self.read(branch, context, into)
                case "fldSimple":
                    self._begin(_Field(attributes(child).get("instr", "")[:40], has_result=True))
                    self.read(child, context, into)
                    self._end(into)
                case "subDoc":
                    into.omit("a linked document")
                case _:
                    self.read(child, context, into)

    def _in_field(self) -> str:
        for each in self._fields:
            if why := _GENERATED.get(each.kind, "" if each.has_result else _INSTRUCTIONS):
                return why
        return ""

    def _begin(self, opened: _Field) -> None:
        if len(self._fields) >= limits.DEPTH:
            raise damaged("docx")
        self._fields.append(opened)

    def _end(self, into: Content) -> None:
        if self._fields:
            ended = self._fields.pop()
            if self._in_field():
                return
            if ended.kind in _GENERATED:
                into.omit(_GENERATED[ended.kind])
            # These draw something from their instructions, and store no result.
            elif not ended.has_result and ended.kind in ("EQ", "SYMBOL", "MACROBUTTON"):
                into.omit("a field with no stored text", gap=True)

    def _run(self, element: Element, run: Properties, context: Context, into: Content) -> None:
        unseen = styles.concealed(run, context.background)
        mark_follows = False
        for child in element:
            tag = name(child)
            why = self._in_field() or unseen
            if tag == "rPr":
                continue
            if tag == "fldChar":
                self._field_character(child, why, run, into)
            elif tag == "instrText":
                if self._fields and len(self._fields[-1].instruction) < 40:
                    self._fields[-1].instruction += (child.text or "")[:80]
            elif tag == "commentReference":
                into.omit("a comment")
            elif tag == "delText":
                into.omit(styles.DELETED)
            elif tag == "mc:AlternateContent":
                if (branch := chosen(child)) is not None:
                    self._run(branch, run, context, into)
            elif tag in _DRAWINGS:
                # A run's colour and size do not affect a drawing in it.
                if why and (why == styles.HIDDEN or why != unseen):
                    into.omit(why)
                else:
                    _drawing(child, context, into)
            elif tag in _NOTES:
                given = attributes(child)
                mark_follows = is_on(given.get("customMarkFollows"))
                if why:
                    into.omit(why)
                else:
                    self._note(_NOTES[tag], given.get("id", ""), into)
            elif tag == "ruby":
                into.omit(why or "a phonetic guide")
                if not why and (base := first(child, "rubyBase")) is not None:
                    self.read(base, context, into)
            elif text := _characters(child, tag, run):
                if not why and styles.GAP in text and styles.GAP not in (child.text or ""):
                    into.omit(_SYMBOL)
                if mark_follows:
                    mark_follows = False
                else:
                    _add(text, why, run, into)

    def _field_character(self, element: Element, why: str, run: Properties, into: Content) -> None:
        kind = attributes(element).get("fldCharType")
        if kind == "end":
            self._end(into)
        elif kind == "separate" and self._fields:
            self._fields[-1].has_result = True
        elif kind == "begin":
            self._begin(_Field())
            if (box := first(element, "ffData", "checkBox")) is not None:
                ticked = is_on(value(box, "checked", value(box, "default")))
                _add("☒" if ticked else "☐", why, run, into)
            elif (menu := first(element, "ffData", "ddList")) is not None:
                entries = dict(enumerate(menu.iterfind("{*}listEntry")))
                index = integer(value(menu, "result", value(menu, "default")))
                if index in entries:
                    _add(attributes(entries[index]).get("val", ""), why, run, into)

    def _note(self, kind: str, key: str, into: Content) -> None:
        note = self._notes.get((kind, key), Note("", ("a note whose text is missing",)))
        if note.text:
            into.pieces.append(("note", note.text))
        for why in note.omitted:
            into.omit(why)

    def _control(self, element: Element, context: Context, into: Content) -> None:
        settings = first(element, "sdtPr")
        if (box := first(element, "sdtPr", "checkbox")) is not None:
            # The glyph can be any that the author chose, so the state is read in its place.
            start = len(into.pieces)
            self.read(element, context, into)
            if len(into.pieces) > start:
                into.pieces[start:] = [("baseline", "☒" if is_on(value(box, "checked")) else "☐")]
        elif is_on(value(settings, "showingPlcHdr")):
            into.omit(PLACEHOLDER, gap=True)
        else:
            self.read(element, context, into)

    def _equation(self, element: Element, context: Context, into: Content) -> None:
        def run_text(each: Element) -> str:
            direct: Properties = {}
            for settings in each.iterchildren("{*}rPr"):
                direct |= styles.properties(settings)
            run = self._styles.run(direct, context.paragraph, context.table)
            tracked = any(True for _ in each.iterchildren("{*}del", "{*}ins", "{*}moveFrom"))
            if tracked or styles.concealed(run, context.background):
                raise _NotLinear
            return "".join(text.text or "" for text in each.iterchildren("{*}t"))

        try:
            _add(_linear(element, run_text), self._in_field(), {}, into)
        except _NotLinear:
            into.omit(_EQUATION, gap=True)


def _characters(element: Element, tag: str, run: Properties) -> str:
    if tag == "t":
        return styles.shown(element.text or "", run.get("font", "")).translate(_PLAIN)
    if tag == "sym":
        given = attributes(element)
        code = given.get("char", "")
        is_hex = re.fullmatch(r"[0-9A-Fa-f]{1,6}", code)
        return styles.symbol(int(code, 16), given.get("font", "")) if is_hex else styles.GAP
    return _CHARACTERS.get(tag, "")


def _add(text: str, why: str, run: Properties, into: Content) -> None:
    if text.isspace():
        # A white or tiny space still parts two words.
        if why not in (styles.HIDDEN, _INSTRUCTIONS):
            into.pieces.append((_script(run), text))
    elif why:
        if why != _INSTRUCTIONS:
            into.omit(why)
        if why not in (styles.HIDDEN, _INSTRUCTIONS) and any(map(str.isspace, text)):
            into.pieces.append(("baseline", " "))
    else:
        into.pieces.append((_script(run), text))
        if any(map(str.isalnum, text)):
            into.emphasised &= is_on(run.get("b")) or is_on(run.get("i"))


def _script(run: Properties) -> str:
    if (given := run.get("vertAlign")) in ("superscript", "subscript"):
        return str(given)
    shift = integer(run.get("position"), per_point=2)
    if abs(shift) < _SCRIPT_HALF_POINTS:
        return "baseline"
    return "superscript" if shift > 0 else "subscript"


def _drawing(element: Element, context: Context, into: Content) -> None:
    boxes = len(into.text_boxes)
    pending = [element]
    while pending:
        each = pending.pop()
        tag = name(each)
        if styles.is_hidden_shape(each):
            into.omit("a hidden drawing")
            boxes = -1
        elif tag == "txbxContent":
            into.text_boxes.append((each, styles.shape_fill(each, context.background)))
        elif tag == "mc:AlternateContent":
            pending += [] if (branch := chosen(each)) is None else [branch]
        else:
            if tag in ("other:pic", "other:imagedata", "other:chart", "other:textpath"):
                into.omit(PICTURE)
            pending += reversed(each)
    if len(into.text_boxes) == boxes:
        into.omit(PICTURE)


class _NotLinear(Exception):
    """The equation holds something, such as a matrix, that one line would misstate."""


def _linear(element: Element, run_text: Callable[[Element], str]) -> str:
    """The equation as text, or `_NotLinear`. `run_text` gives the visible text of a run."""

    def argument(tag: str) -> str:
        return "".join(_linear(each, run_text) for each in element.iterchildren("{*}" + tag))

    def grouped(tag: str) -> str:
        text = argument(tag).strip()
        return text if text.isdigit() or len(text) == 1 else f"({text})"

    tag = name(element)
    settings = element.find(f"{{*}}{tag.removeprefix('m:')}Pr")
    if tag in ("m:r", "r"):
        return run_text(element)
    if tag.endswith("Pr") or tag in ("bookmarkStart", "bookmarkEnd", "proofErr"):
        return ""
    if settings is not None and settings.find("{*}ctrlPr/{*}del") is not None:
        raise _NotLinear
    match tag:
        case "m:oMath" | "m:e" | "m:num" | "m:den" | "m:sub" | "m:sup" | "m:deg" | "m:fName":
            return "".join(_linear(each, run_text) for each in element)
        case "m:oMathPara":
            return "\n".join(_linear(each, run_text) for each in element).strip()
        case "m:f" if value(settings, "type") != "noBar":
            return f"({grouped('num')}/{grouped('den')})"
        case "m:sSub" | "m:sSup" | "m:sSubSup":
            # Without a space, what follows would read as more of the exponent.
            return argument("e") + lowered(argument("sub")) + raised(argument("sup")) + " "
        case "m:rad" if not argument("deg"):
            return f"√({argument('e')})"
        case "m:func":
            return f"{argument('fName')} {grouped('e')}"
        case "m:d":
            inner = (_linear(each, run_text) for each in element.iterchildren("{*}e"))
            joined = value(settings, "sepChr", "|")[:1].join(inner)
            return value(settings, "begChr", "(") + joined + value(settings, "endChr", ")")
    raise _NotLinear
