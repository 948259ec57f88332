"""Groups lines into paragraphs, over columns and pages, and joins them into text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from kgguard._features.documents.blocks import Paragraph, Place, raised
from kgguard._features.documents.readers.pdf import model
from kgguard._features.documents.readers.pdf.model import (
    END,
    NOTE,
    RAISE,
    SUPERSCRIPT,
    Element,
    Grid,
    Line,
)

CAPTION = re.compile(r"(Table|Figure|Fig\.|Tabelle|Tableau|Tabla|Abbildung) [A-Z]?[\d.]*\d[:.\s]")
_STOP = re.compile(rf"[.!?:。！？：][\"'”’)\]]*(?:[{NOTE}{RAISE}][^{END}]*{END})*$")
_LIST_JOINT = re.compile(r"[;,](?: (?:and|or|and/or))?$")
_INLINE_COUNTER = re.compile(r" \((?:[a-z]|[ivx]+|\d)\) ")
_MOST_FLOATS = 12

_WORD = re.compile(r"[^\W\d_]+(?:[-‐][^\W\d_]+)*")
_BROKEN = re.compile(r"([^\W\d_]+)[-‐]$")
_REFERENCE = re.compile(rf"{NOTE}(\d+){END}")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder", "et", "ou"})
# With no evidence either way, these more often open a compound than break a word.
_COMPOUNDING = frozenset({"non", "self", "third", "well", "cross", "read", "two", "three"})


@dataclass(slots=True)
class Passage:
    """The lines of one paragraph, heading or item."""

    lines: list[Line]
    marker: model.Marker | None

    @property
    def indent(self) -> float:
        """Where its marker or its text begins, as if in the first column."""
        counted = self.lines[:1] if self.marker else self.lines
        return min(line.content.left - line.frame.shift for line in counted)


def ends_sentence(line: Line) -> bool:
    """Whether it ends with a full stop or the like."""
    return bool(_STOP.search(line.content.text[-24:]))


def _is_full(line: Line, following: Line) -> bool:
    """Whether the next line's first word would not have fitted on it."""
    text = following.content
    word = len(text.text.split(" ", 1)[0]) if text.text[0] < "\u2e80" else 1
    needed = (word + 1) * (text.right - text.left) / len(text.text)
    return line.content.right + 1.2 * needed + 0.5 * text.size > line.frame.right


class Grouper:
    """Knows a document's line spacing, by which a new line is told from a new paragraph."""

    def __init__(self, elements: Sequence[Element], body_size: float) -> None:
        self._body_size = body_size
        seen: defaultdict[float, Counter[float]] = defaultdict(Counter)
        for a, b in pairwise(each for each in elements if isinstance(each, Line)):
            if a.frame is b.frame and b.content.text[0].islower() and not ends_sentence(a):
                pitch = (b.content.baseline - a.content.baseline) / b.content.size
                if 0.8 < pitch < 2.8 and not model.parse_marker(b.content.text, b.tabbed):
                    seen[b.content.size][round(pitch, 2)] += 1
        self._pitch = {size: counts.most_common(1)[0][0] for size, counts in seen.items()}

    def group(self, elements: Sequence[Element]) -> list[Passage | Grid]:
        """A table or a note that interrupts a paragraph is put after it."""
        found: list[Passage | Grid] = []
        latest: Passage | None = None
        for each in elements:
            if isinstance(each, Grid):
                found.append(each)
                latest = None
                continue
            marker = model.parse_marker(each.content.text, each.tabbed)
            if not (latest and self._continues(latest, each, marker)):
                latest = self._interrupted(found, each, marker)
            if latest:
                latest.lines.append(each)
            else:
                found.append(latest := Passage([each], marker))
        return found

    def _interrupted(
        self, found: list[Passage | Grid], line: Line, marker: model.Marker | None
    ) -> Passage | None:
        for each in reversed(found[-_MOST_FLOATS:]):
            if isinstance(each, Grid):
                continue
            last = each.lines[-1]
            is_caption = CAPTION.match(each.lines[0].content.text)
            if is_caption or last.content.size < 0.95 * line.content.size:
                continue
            unfinished = last.frame is not line.frame and not ends_sentence(last)
            after_table = any(isinstance(other, Grid) for other in found[-1:])
            if after_table and not line.content.text[0].islower():
                return None
            return each if unfinished and self._continues(each, line, marker) else None
        return None

    def _continues(self, passage: Passage, line: Line, marker: model.Marker | None) -> bool:
        last = passage.lines[-1]
        above, below = last.content, line.content
        size = above.size
        # Code in a sentence is often set a little smaller, and may fill a line.
        slack = 0.06 if above.monospace == below.monospace else 0.2
        if abs(size - below.size) > slack * size or (marker and marker.sure):
            return False
        if above.tag != below.tag and last.frame is line.frame:
            return False
        stopped, full = ends_sentence(last), _is_full(last, line)
        lower = below.text[0].islower() and not marker
        runs_on = lower and not stopped
        if marker:
            first = passage.lines[0]
            offset = first.content.left - first.frame.shift - below.left + line.frame.shift
            sibling = passage.marker and passage.marker.kind == marker.kind and abs(offset) < size
            # A sentence may count its own parts, and wrap just before one of them.
            inline = any(_INLINE_COUNTER.search(each.content.text) for each in passage.lines[-4:])
            listed = _LIST_JOINT.search(above.text[-8:]) and not (inline and marker.kind[0] == "(")
            if sibling or stopped or not full or listed:
                return False
        if above.monospace != below.monospace and not full:
            return False
        if above.bold != below.bold and not (full and (runs_on or len(passage.lines) > 1)):
            whole = all(each.content.bold for each in passage.lines)
            if whole or stopped or not full:
                return False
        if above.stressed != below.stressed and not full and not runs_on:
            return False
        step = below.left - line.frame.shift - (above.left - last.frame.shift)
        if last.frame is not line.frame:
            if line.frame.page > last.frame.page + 1:
                # The page between may be a scan that holds the middle of the sentence.
                return False
            if above.monospace and below.monospace and not runs_on:
                return not stopped
            hangs = passage.marker and below.left - line.frame.shift > passage.indent + 2
            if stopped:
                goes_on = lower or (bool(hangs) and abs(step) < 3 * size)
                return full and goes_on and not passage.lines[0].content.bold
            return lower or (full and size < 1.1 * self._body_size and not below.bold)
        pitch = (below.baseline - above.baseline) / size
        usual = self._pitch.get(size, min(self._pitch.get(self._body_size, 1.35), 2.4))
        if len(passage.lines) > 1 and passage.lines[-2].frame is last.frame:
            usual = max(usual, (above.baseline - passage.lines[-2].content.baseline) / size)
        if full and not stopped and above.text.count(" ") > 9 and above.text[-1].isalpha():
            usual = max(usual, 2.1)
        if pitch > usual + 0.2 and not (runs_on and pitch < (2.8 if full else usual + 0.4)):
            return False
        if runs_on or (above.monospace and below.monospace and not stopped):
            return True
        centred = abs(above.left + above.right - below.left - below.right) < 3
        if len(passage.lines) > 1 and abs(step) > 0.6 * size and not centred:
            return full and not stopped
        if stopped:
            indented = step > 0.6 * size and not passage.marker
            outdented = passage.marker is not None and step < -0.6 * size
            return (full or lower) and not indented and not outdented
        if passage.marker and not full:
            return step > 0.3 * size
        return full or (not above.bold and above.text.isupper() == below.text.isupper()) or centred


class LineJoiner:
    """Knows a document's words, by which a real hyphen is told from one that breaks a word."""

    def __init__(self, lines: Iterable[Line], notes: Sequence[Sequence[Line]]) -> None:
        self._notes = notes
        self._words: set[str] = set()
        broken: list[tuple[str, str]] = []
        head = None
        for line in lines:
            words = _WORD.findall(line.content.text.lower())
            if head and words:
                broken.append((head[1].lower(), words.pop(0).split("-")[0]))
            if (head := _BROKEN.search(line.content.text[-40:])) and words:
                words.pop()
            self._words.update(words)
        self._pairs: set[tuple[str, str]] = set()
        for word in [each for each in self._words if not each.isalpha()]:
            parts = re.split("[-‐]", word)
            self._pairs.update(pairwise(parts))
            self._words.update(parts)
        # Word and browsers do not break words unless told to, and then every hyphen is real.
        breaks = sum(a + b in self._words for a, b in broken)
        self._breaks_words = breaks > 0 or not any(pair in self._pairs for pair in broken)

    def paragraph(self, lines: Sequence[Line], skip: int = 0) -> Paragraph:
        """These lines as one text, without the first `skip` characters."""
        parts: list[str] = []
        later: list[tuple[int, Place]] = []
        notes: list[tuple[int, str]] = []
        length = 0
        for at, line in enumerate(lines):
            text = SUPERSCRIPT.sub(
                lambda found: raised(found[1]), line.content.text[0 if at else skip :]
            )
            if at + 1 < len(lines):
                text = self._ended(text, line, lines[at + 1])
            if at and line.frame.page != lines[at - 1].frame.page:
                later.append((length, Place(page=line.frame.page)))
            for index, piece in enumerate(_REFERENCE.split(text.replace("\xad", ""))):
                if index % 2:
                    notes.append((length, self._note(int(piece))))
                else:
                    parts.append(piece)
                    length += len(piece)
        emphasised = all(line.content.bold or line.content.stressed for line in lines)
        place = Place(page=lines[0].frame.page)
        return Paragraph("".join(parts), place, tuple(later), tuple(notes), emphasised)

    def _note(self, index: int) -> str:
        lines = self._notes[index]
        for line in lines:
            # A note that cites a note could otherwise never end.
            line.content.text = _REFERENCE.sub("", line.content.text) or " "
        return self.paragraph(lines).text.replace("\n", " ").strip()

    def _ended(self, text: str, line: Line, following: Line) -> str:
        """The line's text, with whatever joins it to the next."""
        after = following.content.text
        if text.endswith("\xad") or _UNSPACED.fullmatch(text[-1:] + after[0]):
            return text
        if (head := _BROKEN.search(text[-40:])) and (tail := _WORD.match(after)):
            if tail[0] in _CONJUNCTIONS and (head[1] + tail[0]).lower() not in self._words:
                return f"{text} "
            compound = "-" in text.rpartition(" ")[2][:-1] or not tail[0].isalpha()
            is_real = self._is_real(head[1], re.split("[-‐]", tail[0])[0], compound)
            return text if is_real else text[:-1]
        if re.search(r"\S[-‐–—/]$", text[-2:]):
            return text
        width = line.frame.right - line.frame.left
        wrapped = _is_full(line, following) or line.content.right > line.frame.right - 0.25 * width
        return text + (" " if wrapped or after[0].islower() or ends_sentence(line) else "\n")

    def _is_real(self, head: str, tail: str, compound: bool) -> bool:
        a, b = head.lower(), tail.lower()
        if (a, b) in self._pairs or a + b in self._words:
            return (a, b) in self._pairs
        if tail[0].isupper() != head.isupper() or min(len(a), len(b)) < 2:
            return True
        both_words = min(len(a), len(b)) > 2 and a in self._words and b in self._words
        return compound or both_words or a in _COMPOUNDING or not self._breaks_words
