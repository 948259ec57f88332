"""Ties the notes at the foot of a page to their marks."""

import re
from itertools import groupby

from kgguard._features.documents.readers.pdf.model import (
    END,
    NOTE,
    RAISE,
    SUPERSCRIPT,
    Element,
    Line,
    Page,
    all_lines,
)

_OPENING = re.compile(
    rf"{RAISE}([^{END}]{{1,3}}){END} ?|(\d{{1,3}})[.)]? "
    rf"|(\d{{1,3}})(?=[A-Z][a-z ])|([*∗†‡]{{1,3}}) ?"
)
# After a number, a bracket or a unit of length, a raised number may be a power.
_BASE = re.compile(r"(?:\d|\b(?:[kcm]?m|ft|in|[a-z]))$")


class Footnotes:
    """Keeps each tied note's lines. In the text, its mark becomes its index in `tied`."""

    def __init__(self, body_size: float) -> None:
        self.tied: list[list[Line]] = []
        self._body_size = body_size
        self._unfinished: list[Line] | None = None

    def extract(self, elements: list[Element], page: Page) -> list[Element]:
        """One page's elements, without the notes that could be tied."""
        gone: set[int] = set()
        unfinished, self._unfinished = self._unfinished, None
        for _, group in groupby(elements, lambda e: e.frame if isinstance(e, Line) else None):
            column = [each for each in group if isinstance(each, Line)]
            for mark, note in self._notes(column, page):
                if not mark:
                    if unfinished is None or not note[0].content.text[0].islower():
                        continue
                    unfinished += note
                    unfinished = None
                elif not self._tie(mark, note, elements):
                    continue
                gone.update(map(id, note))
        return [each for each in elements if id(each) not in gone]

    def _notes(self, column: list[Line], page: Page) -> list[tuple[str, list[Line]]]:
        start = len(column)
        while start and column[start - 1].content.size < 0.95 * self._body_size:
            start -= 1
        start = min(start, _after_separator(column, page))
        if start == len(column):
            # Notes in the body's size are told by their raised marks alone.
            tail = range(max(0, len(column) - 12), len(column))
            start = next((at for at in tail if column[at].content.text[0] == RAISE), start)
        notes: list[tuple[str, list[Line]]] = []
        for line in column[start:]:
            found = _OPENING.match(line.content.text)
            last = notes[-1][1][-1].content if notes else None
            mark = next(filter(None, found.groups())) if found else ""
            if (
                last
                and mark.isdigit()
                and notes[-1][0].isdecimal()
                and line.content.text[0] != RAISE
            ):
                mark = mark if mark == str(int(notes[-1][0]) + 1) else ""
            if mark or not last or line.content.top - last.bottom > last.size:
                notes.append((mark, []))
            notes[-1][1].append(line)
        return notes

    def _tie(self, mark: str, note: list[Line], elements: list[Element]) -> bool:
        pattern = re.escape(f"{RAISE}{mark}{END}")
        if not mark.isalnum():
            pattern += rf"|(?<=[\w.,)]){re.escape(mark)}(?![\w*])"
        marks = [
            (line, found)
            for line in all_lines(elements)
            if line is not note[0]
            for found in re.finditer(pattern, _split_marks(line))
            if found.start()
        ]
        sure = [(line, at) for line, at in marks if not _BASE.search(at.string[: at.start()])]
        if not (chosen := sure or (marks if len(marks) == 1 else [])):
            return False
        for line, found in reversed(chosen):
            text = line.content.text
            reference = f"{NOTE}{len(self.tied)}{END}"
            line.content.text = text[: found.start()].rstrip() + reference + text[found.end() :]
        note[0].content.text = _OPENING.sub("", note[0].content.text, count=1) or " "
        self.tied.append(note)
        self._unfinished = None if note[-1].content.text[-1] in ".!?)" else note
        return True


def _after_separator(column: list[Line], page: Page) -> int:
    """The first line under the short rule that sets off the notes."""
    for at in range(len(column) - 1, max(0, len(column) - 30), -1):
        above, line, frame = column[at - 1].content, column[at].content, column[at].frame
        if _OPENING.match(line.text) and line.top > page.height / 2:
            for rule in page.rules:
                between = above.bottom + 1 < rule.top < line.top < rule.top + 1.5 * line.size
                short = 30 < rule.right - rule.left < (frame.right - frame.left) / 2
                if between and short and abs(rule.left - frame.left) < 5:
                    return at
    return len(column)


def _split_marks(line: Line) -> str:
    """Makes "1,2" two marks."""

    def split(found: re.Match[str]) -> str:
        if not re.fullmatch(r"\d+(, ?\d+)+", found[1]):
            return found[0]
        return re.sub(", ?", END + RAISE, found[0])

    text = line.content.text
    if RAISE in text and not re.search(rf"\d{RAISE}", text):
        line.content.text = SUPERSCRIPT.sub(split, text)
    return line.content.text
