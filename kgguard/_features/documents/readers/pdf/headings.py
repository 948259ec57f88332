"""Tells which paragraphs are headings, and of what level."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kgguard._features.documents.readers.pdf.model import Grid
from kgguard._features.documents.readers.pdf.paragraphs import CAPTION, Passage, ends_sentence

_NUMBERED = re.compile(r"(\d{1,3}(?:\.\d{1,3})*)\.? ")
_UNTAGGED = 9
_LONGEST, _LONGEST_IN_BODY_SIZE = 220, 100


class _Rank(NamedTuple):
    """Sorts the most prominent first."""

    smallness: int
    light: bool
    lower_case: bool
    tagged: int
    depth: int
    slanted: bool


def levels(found: Sequence[Passage | Grid], body_size: float) -> dict[int, int]:
    """The level of each heading, by its index in `found`."""
    passages = {at: each for at, each in enumerate(found) if isinstance(each, Passage)}
    lines = [line.content for each in passages.values() for line in each.lines]
    bold_body = 0.8 * sum(len(e.text) for e in lines) < sum(len(e.text) for e in lines if e.bold)
    typewritten = 2 * sum(each.monospace for each in lines) > len(lines)
    ranks = {
        at: r
        for at, each in passages.items()
        if (r := _rank(each, body_size, bold_body, typewritten))
    }
    # A clause that is only a title would wrongly govern the next clause, if that has no title.
    plain = {each.marker.kind for at, each in passages.items() if each.marker and at not in ranks}
    for at in list(ranks):
        marker = passages[at].marker
        if (
            marker
            and marker.kind in plain
            and passages[at].lines[0].content.size < 1.08 * body_size
        ):
            numbered_apart = marker.kind == "1" and not _has_plain_sibling(at, passages, ranks)
            if not numbered_apart:
                del ranks[at]
    title = _title(ranks, passages)
    order = sorted({rank for at, rank in ranks.items() if at != title})
    return {at: 0 if at == title else order.index(rank) + 1 for at, rank in ranks.items()}


def _has_plain_sibling(at: int, passages: dict[int, Passage], ranks: dict[int, _Rank]) -> bool:
    """Whether the next clause that has its kind of number follows on from it, with no title."""
    own = passages[at].marker
    assert own
    for other in range(at + 1, at + 40):
        marker = passages[other].marker if other in passages else None
        if marker and marker.kind == own.kind:
            return other not in ranks and int(marker.number) == int(own.number) + 1
    return False


def _title(ranks: dict[int, _Rank], passages: dict[int, Passage]) -> int | None:
    counts = Counter(rank[:3] for rank in ranks.values())
    first = list(ranks)[:3]
    if not first:
        return None
    at = min(first, key=ranks.__getitem__)
    unique = ranks[at][:3] == min(counts) and counts[ranks[at][:3]] == 1
    opening = (
        at < 6
        and passages[at].lines[0].frame.page == next(iter(passages.values())).lines[0].frame.page
    )
    prose_before = any(ends_sentence(passages[k].lines[-1]) for k in range(at) if k in passages)
    numbered = _NUMBERED.match(passages[at].lines[0].content.text)
    return at if unique and opening and not prose_before and not numbered else None


def _rank(passage: Passage, body_size: float, bold_body: bool, typewritten: bool) -> _Rank | None:
    lines = [line.content for line in passage.lines]
    text = " ".join(line.text for line in lines)
    marker, size = passage.marker, lines[0].size
    if len(text) > _LONGEST or CAPTION.match(text) or (marker and not marker.number):
        return None
    if not any(map(str.isalpha, text)) or text[-1] in ",;":
        return None
    bold = all(line.bold for line in lines)
    slanted = all(line.stressed for line in lines)
    capitals = text.isupper() and sum(map(str.isalpha, text)) > 4
    capitals = capitals and (typewritten or not lines[0].monospace)
    numbered = _NUMBERED.match(text)
    sentence = text[-1] in ".。" and not (marker and len(text.split()) < 7 and bold)
    tagged = lines[0].tag.heading if lines[0].tag else 0
    if size >= 1.08 * body_size or tagged:
        if sentence and not (bold and size > 1.25 * body_size and len(lines) == 1):
            return None
    elif (
        sentence
        or text[-1] == ":"
        or len(text) > _LONGEST_IN_BODY_SIZE
        or size < 0.8 * body_size
        or (marker and marker.kind[0] not in "1IA")
        or not (
            (bold and not bold_body)
            or (capitals and len(lines) == 1 and not re.search(r"\d{3}|:", text))
            or (slanted and numbered)
        )
    ):
        return None
    depth = numbered[1].count(".") if numbered else 0
    # In larger type a heading may be an acronym, and is no more prominent for it.
    return _Rank(
        -round(2 * size),
        not bold,
        not (capitals and size < 1.08 * body_size),
        tagged or _UNTAGGED,
        depth,
        slanted,
    )
