"""Joins a paragraph's lines into its text: hyphens, superscripts, notes and page breaks."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from kgguard._features.documents.blocks import Paragraph, Place, raised
from kgguard._features.documents.readers.pdf.model import END, NOTE, SUPERSCRIPT, Line
from kgguard._features.documents.readers.pdf.paragraphs import ends_sentence, is_full

_WORD = re.compile(r"[^\W\d_]+(?:[-‐][^\W\d_]+)*")
_BROKEN = re.compile(r"([^\W\d_]+)[-‐]$")
_REFERENCE = re.compile(rf"{NOTE}(\d+){END}")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder", "et", "ou"})
# With no evidence either way, these more often open a compound than break a word.
_COMPOUNDING = frozenset({"non", "self", "third", "well", "cross", "read", "two", "three"})


class Wording:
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
            return (
                text
                if self._is_real(head[1], re.split("[-‐]", tail[0])[0], compound)
                else text[:-1]
            )
        if re.search(r"\S[-‐–—/]$", text[-2:]):
            return text
        width = line.frame.right - line.frame.left
        wrapped = is_full(line, following) or line.content.right > line.frame.right - 0.25 * width
        return text + (" " if wrapped or after[0].islower() or ends_sentence(line) else "\n")

    def _is_real(self, head: str, tail: str, compound: bool) -> bool:
        a, b = head.lower(), tail.lower()
        if (a, b) in self._pairs or a + b in self._words:
            return (a, b) in self._pairs
        if tail[0].isupper() != head.isupper() or min(len(a), len(b)) < 2:
            return True
        both_words = min(len(a), len(b)) > 2 and a in self._words and b in self._words
        return compound or both_words or a in _COMPOUNDING or not self._breaks_words
