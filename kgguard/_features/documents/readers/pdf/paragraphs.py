"""Groups lines into paragraphs, over columns and pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from kgguard._features.documents.readers.pdf import markers
from kgguard._features.documents.readers.pdf.model import END, NOTE, RAISE, Element, Grid, Line

CAPTION = re.compile(r"(Table|Figure|Fig\.|Tabelle|Tableau|Tabla|Abbildung) [A-Z]?[\d.]*\d[:.\s]")
_STOP = re.compile(rf"[.!?:。！？：][\"'”’)\]]*(?:[{NOTE}{RAISE}][^{END}]*{END})*$")
_LIST_JOINT = re.compile(r"[;,](?: (?:and|or|and/or))?$")
_INLINE_COUNTER = re.compile(r" \((?:[a-z]|[ivx]+|\d)\) ")
_MOST_FLOATS = 12


@dataclass(slots=True)
class Passage:
    """The lines of one paragraph, heading or item."""

    lines: list[Line]
    marker: markers.Marker | None

    @property
    def indent(self) -> float:
        """Where its marker or its text begins, as if in the first column."""
        counted = self.lines[:1] if self.marker else self.lines
        return min(line.content.left - line.frame.shift for line in counted)


def ends_sentence(line: Line) -> bool:
    """Whether it ends with a full stop or the like."""
    return bool(_STOP.search(line.content.text[-24:]))


def is_full(line: Line, following: Line) -> bool:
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
                if 0.8 < pitch < 2.8 and not markers.parse(b.content.text, b.tabbed):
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
            marker = markers.parse(each.content.text, each.tabbed)
            if not (latest and self._continues(latest, each, marker)):
                latest = self._interrupted(found, each, marker)
            if latest:
                latest.lines.append(each)
            else:
                found.append(latest := Passage([each], marker))
        return found

    def _interrupted(
        self, found: list[Passage | Grid], line: Line, marker: markers.Marker | None
    ) -> Passage | None:
        for each in reversed(found[-_MOST_FLOATS:]):
            if isinstance(each, Grid):
                continue
            last = each.lines[-1]
            if last.content.size < 0.95 * line.content.size or CAPTION.match(
                each.lines[0].content.text
            ):
                continue
            unfinished = last.frame is not line.frame and not ends_sentence(last)
            after_table = any(isinstance(other, Grid) for other in found[-1:])
            if after_table and not line.content.text[0].islower():
                return None
            return each if unfinished and self._continues(each, line, marker) else None
        return None

    def _continues(self, passage: Passage, line: Line, marker: markers.Marker | None) -> bool:
        last = passage.lines[-1]
        above, below = last.content, line.content
        size = above.size
        # Code in a sentence is often set a little smaller, and may fill a line.
        slack = 0.06 if above.monospace == below.monospace else 0.2
        if abs(size - below.size) > slack * size or (marker and marker.sure):
            return False
        if above.tag != below.tag and last.frame is line.frame:
            return False
        stopped, full = ends_sentence(last), is_full(last, line)
        lower = below.text[0].islower() and not marker
        runs_on = lower and not stopped
        if marker:
            first = passage.lines[0]
            level = (
                abs(first.content.left - first.frame.shift - below.left + line.frame.shift) < size
            )
            sibling = passage.marker and passage.marker.kind == marker.kind and level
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
            hangs = (
                passage.marker is not None and below.left - line.frame.shift > passage.indent + 2
            )
            if stopped:
                return (
                    full
                    and not passage.lines[0].content.bold
                    and (lower or (hangs and abs(step) < 3 * size))
                )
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
