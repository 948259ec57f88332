"""Which new fact is the new wording of which old one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kgguard._citation import innermost
from kgguard._english import FUNCTION_WORDS
from kgguard._features.documents.passages import Passage
from kgguard._quotes import words_of
from kgguard._records import Fact

# The least share of their words, by Dice's measure, that two wordings of one fact have in common.
_ALIKE = 0.5
# A word that more facts hold than this finds no candidates, so that the cost stays linear.
_COMMON = 40
_CANDIDATES = 5


def pairs(old: Sequence[Fact], new: Sequence[Passage]) -> dict[int, int]:
    """For each old fact that has one, by index, its successor. No two have the same."""
    paired: dict[int, int] = {}
    taken: set[int] = set()
    for _, before, after in sorted(_candidates(old, new)):
        if before not in paired and after not in taken:
            paired[before] = after
            taken.add(after)
    return paired


def count_alike(old: Sequence[Fact], new: Sequence[Passage]) -> int:
    return len({before for _, before, _ in _candidates(old, new)})


def _candidates(
    old: Sequence[Fact], new: Sequence[Passage]
) -> Iterator[tuple[tuple[float, ...], int, int]]:
    own = [_words(each.quote) for each in new] if old else []
    holders: dict[object, list[int]] = defaultdict(list)
    for index, words in enumerate(own):
        for key in (words, *words):
            holders[key].append(index)
    for before, fact in enumerate(old):
        quote = fact.source.quote if fact.source else None
        words, whole = _words(quote or fact.fact), _words(fact.fact)
        near = {i for word in words if len(holders[word]) <= _COMMON for i in holders[word]}
        scored = []
        for after in near.union(holders[words][:_COMMON]):
            alike = _dice(words, own[after])
            if not quote:
                # It was made before facts had quotes, and may begin with its lead-in.
                alike = max(alike, _dice(words, _words(innermost(new[after].fact))))
            if alike >= _ALIKE and not _is_another_row(quote, new[after], alike):
                scored.append((-alike, -_dice(whole, _words(new[after].fact)), after))
        for alike, in_context, after in sorted(scored)[:_CANDIDATES]:
            yield (alike, in_context, abs(before - after)), before, after


def _is_another_row(quote: str | None, passage: Passage, alike: float) -> bool:
    """Rows have many values in common, and their first cell says what they are about."""
    keys = {text.partition(" | ")[0] for text in (quote or passage.quote, passage.quote)}
    return bool(passage.place.row) and len(keys) > 1 and alike < 0.9


def _words(text: str) -> frozenset[str]:
    words = frozenset(words_of(text))
    return words - FUNCTION_WORDS or words


def _dice(one: frozenset[str], other: frozenset[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)
