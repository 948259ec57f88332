"""Leaving out of a document each sentence that the gate refuses, with all that carries it."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from kgguard._features.documents.facts.passages import Passage
from kgguard._features.documents.versions.episodes import written
from kgguard._kernel.detect import Detector
from kgguard._kernel.findings import Findings
from kgguard._limits import FACT_CHARS
from kgguard._policy.atomicity import sentences

# A secret may run over several passages, or stand apart from its label, so windows overlap.
_WINDOW, _OVERLAP = 100, 10
_KEY_BODY = re.compile(r"[A-Za-z0-9+/=]{20}|^\S+$|-----END")


@dataclass
class Screened:
    """`refused` were refused for their own words, and `dependent` for those of their context."""

    kept: list[Passage] = field(default_factory=list)
    found: dict[Passage, Findings] = field(default_factory=dict)
    refused: list[Passage] = field(default_factory=list)
    dependent: list[Passage] = field(default_factory=list)


def is_too_long(passage: Passage) -> bool:
    """Whether its fact would pass the limit on a fact's length."""
    return passage.states and len(passage.fact) > FACT_CHARS


def screen(
    passages: Sequence[Passage],
    approved: Collection[Passage],
    detector: Detector,
    allows: Callable[[Findings], bool],
) -> Screened:
    """`approved` give facts that are current, which a later rejection does not undo."""
    settled = {passage for each in approved for passage in (*each.context.passages, each)}
    found: dict[Passage, Findings] = {}
    refused: dict[Passage, None] = {}
    in_key = None
    for passage in passages:
        for each in (*passage.context.passages, passage):
            if each in found or not refused.keys().isdisjoint(each.context.passages):
                continue
            found[each] = _findings(each, detector, compare=each not in settled)
            if in_key and _KEY_BODY.search(each.quote):
                found[each] = in_key
            elif in_key:
                in_key = None
            if is_too_long(each) or not allows(found[each]):
                refused[each] = None
                opens = each.quote.rfind("-----BEGIN") > each.quote.rfind("-----END")
                in_key = found[each] if opens else None if "-----END" in each.quote else in_key

    def left() -> list[Passage]:
        return [p for p in passages if refused.keys().isdisjoint((*p.context.passages, p))]

    while spanning := list(_spanning(left(), detector)):
        for passage, findings in spanning:
            found[passage], refused[passage] = findings, None
    kept = left()
    staying = {*kept, *refused}
    dependent = [each for each in passages if each.states and each not in staying]
    return Screened(kept, found, list(refused), dependent)


def _findings(passage: Passage, detector: Detector, compare: bool) -> Findings:
    if is_too_long(passage):
        return detector.secrets(passage.text)
    found = [detector.secrets(passage.fact)]
    if passage.quote not in passage.fact:
        found.append(detector.secrets(passage.quote))
    if compare and detector.has_rejections and not passage.is_code:
        found.append(detector.wording(passage.fact, len(passage.context.text)))
        found += map(detector.wording, _within(passage))
    return Findings.merge(found) if found[1:] else found[0]


def _within(passage: Passage) -> Iterator[str]:
    """The sentences that a longer fact would hide from the comparison with rejections."""
    if passage.place.row:
        cells = passage.quote.split(" | ")
        yield from (s for cell in cells for s in sentences(cell) if len(s.split()) > 2)
    elif passage.context.text.endswith((". ", "! ", "? ")):
        yield passage.quote


def _spanning(
    passages: Sequence[Passage], detector: Detector
) -> Iterator[tuple[Passage, Findings]]:
    """The fewest neighbours that hold a secret when they are read together."""

    def found(some: Sequence[Passage]) -> Findings:
        return detector.secrets(written(some))

    stored = [each for each in passages if each.states or each.is_code]
    for start in range(0, len(stored), _WINDOW):
        some = stored[start : start + _WINDOW + _OVERLAP]
        while found(some).secrets:
            counts = range(1, len(some) + 1)
            end = 1 + bisect_left(counts, True, key=lambda n: bool(found(some[:n]).secrets))
            first = next(n for n in reversed(range(end)) if found(some[n:end]).secrets)
            yield from ((each, found(some[first:end])) for each in some[first:end])
            some = some[end:]
