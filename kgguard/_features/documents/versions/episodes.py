"""Episodes: their text, cut at the same places every time, and what their facts will cite."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from kgguard._citation import Citation
from kgguard._features.documents.facts.passages import Passage
from kgguard._features.documents.readers.records import Source
from kgguard._kernel import Json
from kgguard._limits import FIELD_CHARS
from kgguard._policy.atomicity import sentences

_PARAGRAPH = re.compile(r"\n[^\S\n]*\n")
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Piece:
    """One episode's worth of text, and the facts that begin in it."""

    name: str
    body: str
    passages: tuple[Passage, ...]


def written(passages: Iterable[Passage]) -> str:
    """These facts and blocks of code as light Markdown, below the passages that govern them.

    It is made from what was read, and not copied from the file, so it holds nothing hidden.
    """
    parts: list[str] = []
    done: set[Passage] = set()
    block = None
    for passage in passages:
        for each in (*passage.context.passages, passage):
            if each not in done:
                done.add(each)
                parts += (" " if each.block == block else each.opening, each.text)
                block = each.block
    return "".join(parts).strip()


def document_pieces(name: str, passages: Sequence[Passage], max_chars: int) -> list[Piece]:
    """Cut between paragraphs, or else sentences. Each part repeats its headings."""
    parts: list[list[Passage]] = [[]]
    room = max_chars
    for run in _runs(passages, max_chars):
        size = _size(run)
        if max_chars and parts[-1] and size > room:
            parts.append([])
            room = max_chars
        room -= size + (0 if parts[-1] else len(run[0].context.text))
        parts[-1] += run
    bodies = []
    for part in parts:
        body, stating = written(part), tuple(each for each in part if each.states)
        # Only a block of code can be so long that a snapshot could not hold it.
        cuts = _starts(body, max_chars) if not stating else [0]
        bodies += [(body[a:b], stating) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    return _named(name, bodies)


def _runs(passages: Sequence[Passage], max_chars: int) -> Iterator[list[Passage]]:
    """Paragraphs, and the sentences of any that is too long. Each brings its new headings."""
    waiting: list[Passage] = []
    for _, block in groupby(passages, key=lambda each: each.block):
        run = list(block)
        for some in [run] if _size(run) <= max_chars else [[each] for each in run]:
            waiting += some
            if any(each.states or each.is_code for each in some):
                yield waiting
                waiting = []


def _size(passages: Iterable[Passage]) -> int:
    return sum(len(each.opening) + len(each.text) for each in passages)


def record_pieces(name: str, body: str, passages: Sequence[Passage], max_chars: int) -> list[Piece]:
    """A record's body is kept as it was given. Its passages' lines count from its start."""
    starts = _starts(body, max_chars)
    stated: list[list[Passage]] = [[] for _ in starts]
    lines = [0, *(found.end() for found in re.finditer("\n", body))] if starts[1:] else [0]
    offset = 0
    for passage in (each for each in passages if each.states):
        offset = max(offset, lines[min(passage.place.line or 1, len(lines)) - 1])
        found = body.find(passage.quote[:24], offset, offset + max_chars + len(passage.quote))
        offset = max(found, offset)
        stated[max(bisect_right(starts, offset) - 1, 0)].append(passage)
        offset += len(passage.quote) if found >= 0 else 0
    cut = zip(starts, [*starts[1:], len(body)], stated, strict=True)
    return _named(name, [(body[start:end].strip(), tuple(some)) for start, end, some in cut])


def _named(name: str, bodies: Sequence[tuple[str, tuple[Passage, ...]]]) -> list[Piece]:
    return [
        Piece(f"{name} [part {number}/{len(bodies)}]" if bodies[1:] else name, *body)
        for number, body in enumerate(bodies, 1)
    ]


def _starts(body: str, max_chars: int) -> list[int]:
    starts = [_past_space(body, 0)]
    while max_chars and len(body) - starts[-1] > max_chars:
        cut = _cut(body[starts[-1] : starts[-1] + max_chars + 200], max_chars)
        starts.append(_past_space(body, starts[-1] + cut))
    return starts


def _past_space(body: str, offset: int) -> int:
    found = _SPACE.match(body, offset)
    return found.end() if found else offset


def _cut(text: str, most: int) -> int:
    """The last end of a paragraph that fits, else of a sentence, a line or a word."""
    if fitting := [found.start() for found in _PARAGRAPH.finditer(text) if found.start() <= most]:
        return fitting[-1]
    end = 0
    for sentence in sentences(text):
        if (following := text.index(sentence, end) + len(sentence)) > most:
            break
        end = following
    cuts = (end, text.rfind("\n", 0, most + 1), text.rfind(" ", 0, most + 1), most)
    return next(cut for cut in cuts if cut > 0)


@dataclass(frozen=True)
class Origin:
    """A document or a record. `record_of` gives the record of a passage that has one."""

    cited: Citation
    provenance: str = ""
    valid_at: datetime | None = None
    record_of: Mapping[Passage, Source] = field(default_factory=dict)

    def citation(self, passage: Passage, drafted: bool) -> Citation:
        """The `source` of a fact from this passage. `drafted` says that a model worded it."""
        fields: Json = {**self.cited.plain(), **passage.place.plain()}
        fields |= {"section": passage.context.section, "quote": passage.quote[:FIELD_CHARS]}
        if record := self.record_of.get(passage):
            fields |= {"line": record.line, "system": record.provenance or None}
            fields["link"] = record.link or self.cited.link
        return Citation(**fields, drafted=drafted or None)

    def valid_from(self, passage: Passage | None) -> datetime | None:
        """The time that the passage's record gives, if any."""
        record = self.record_of.get(passage) if passage else None
        return record.valid_at if record else self.valid_at


@dataclass(eq=False)
class Job:
    """A record that holds a secret, or a file that cannot be read, has neither piece nor UUID."""

    number: int
    place: str
    group: str
    piece: Piece | None = None
    uuid: str = ""
    origin: Origin = field(default_factory=lambda: Origin(Citation()))
    attempts: int = 0

    @property
    def text(self) -> Piece:
        """Its piece, for a job that is known to have one."""
        assert self.piece is not None
        return self.piece

    @property
    def passages(self) -> tuple[Passage, ...]:
        """Those whose facts begin in this episode."""
        return self.text.passages

    def named(self) -> Json:
        """The fields that identify it in a receipt or a failure."""
        return {
            "key": self.uuid.replace("-", "") or None,
            "episode_uuid": self.uuid or None,
            "record": self.number,
            "name": self.piece.name if self.piece else "<withheld>",
            "domain": self.group,
            "attempts": self.attempts,
        }
