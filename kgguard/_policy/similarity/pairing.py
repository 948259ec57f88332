"""Pairs the terms of two texts that mean the same: by spelling, by word list, or by vector."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING, TypeAlias

from kgguard import _english as english
from kgguard._policy.similarity import vocabulary
from kgguard._policy.similarity.reading import Reading, Term
from kgguard._policy.similarity.thesaurus import senses

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Embed: TypeAlias = Callable[[Sequence[str]], "NDArray[np.float32]"]

MOST_LEFTOVERS = 12
_ENDINGS = english.word_set(
    "ion ation ition ment er or al anc enc ly ally ity ility ibl abl ur y ag ness iv ency ancy ent "
    "ant ist ic ical ful ous ship ery ry th ization ication sion ssion tion ption ze iz ee"
    " ement"
)
_OF_A_PLACE = ("ian", "ese", "ish")


def leftovers(old: Reading, new: Reading) -> tuple[list[Term], list[Term]]:
    """Each text's terms that the other has in no spelling or form, in order."""
    dropped = [term for key, term in old.terms.items() if key not in new.terms]
    added = [term for key, term in new.terms.items() if key not in old.terms]
    if max(len(dropped), len(added)) <= MOST_LEFTOVERS:
        _join_compounds(dropped, added, new)
        _join_compounds(added, dropped, old)
        pair_off(dropped, added, _same_root)
    return dropped, added


def unmatched(old: Reading, new: Reading) -> tuple[list[Term], list[Term]]:
    """The leftovers that are no listed synonyms either."""
    dropped, added = leftovers(old, new)
    if max(len(dropped), len(added)) <= MOST_LEFTOVERS:
        pair_off(dropped, added, same_sense)
    return dropped, added


def pair_off(dropped: list[Term], added: list[Term], same: Callable[[Term, Term], bool]) -> None:
    for old, new in product(dropped[:], added[:]):
        if old in dropped and new in added and not contrast(old, new) and same(old, new):
            dropped.remove(old)
            added.remove(new)


def _join_compounds(whole: list[Term], parts: list[Term], reading: Reading) -> None:
    """Pair "datacenter" with "data center", and "MFA" with "multi-factor authentication"."""
    for term in whole[:]:
        runs: list[tuple[str, ...]] = [
            pair for pair in pairwise(reading.tokens) if _is_compound(term.word, pair)
        ]
        if term.is_name and 1 < len(term.word) < 6:
            start = "".join(token[0] for token in reading.tokens).find(term.word)
            spelled = reading.tokens[start : start + len(term.word)] if start >= 0 else ()
            if sum(part.word in spelled for part in parts) >= 2:
                runs.append(spelled)
        if runs:
            whole.remove(term)
            parts[:] = [part for part in parts if part.word not in runs[0]]


def _is_compound(word: str, pair: tuple[str, ...]) -> bool:
    return word.startswith(pair[0]) and english.stem("".join(pair)) == english.stem(word)


def contrast(old: Term, new: Term) -> bool:
    if any(old.key in group and new.key in group for group in vocabulary.CONTRASTS):
        return True
    return opposite(old, new)


def opposite(old: Term, new: Term) -> bool:
    """Whether to deny one is to claim the other."""
    if {old.key, new.key} in vocabulary.OPPOSITES:
        return True
    short, long = sorted((old.key, new.key), key=len)
    return long.removesuffix(short) in ("un", "in", "im", "ir", "dis", "de", "non", "a", "anti")


def _same_root(old: Term, new: Term) -> bool:
    """Whether the words differ only by an ending, or by a slip of the finger."""
    if old.is_number or new.is_number:
        return False
    place, adjective = sorted((old.word, new.word), key=len)
    if len(place) > 4 and adjective.endswith(_OF_A_PLACE) and adjective[:-3] in (place, place[:-1]):
        return True
    if old.is_name and new.is_name:
        return False
    short, long = sorted((english.stem(old.word), english.stem(new.word)), key=len)
    common = next((at for at, char in enumerate(short) if char != long[at]), len(short))
    if common > 3 and not long.isascii():
        return len(short) - common < 3
    if common > 2 and len(short) - common < 2 and len(short) > 3:
        ending = long[common:]
        if ending in _ENDINGS or ending.removeprefix(short[-1]) in _ENDINGS:
            return True
    if common == len(short) > 3 and len(long) - common > 3 and "less" not in long:
        # A clipped word: "prof", "stats".
        return True
    if len(short) < 6 or common < 2:
        return False
    transposed = long[common : common + 2][::-1] + long[common + 2 :]
    return short[common:] in (long[common + 1 :], transposed)


def same_sense(old: Term, new: Term) -> bool:
    if old.is_name and new.is_name:
        return False
    was, now = (senses(term.key, english.stem(term.word)) for term in (old, new))
    return not was.isdisjoint(now)


def by_meaning(terms: list[Term], embed: Embed, least: float) -> Callable[[Term, Term], bool]:
    # The vectors know English words; other scripts are near for the wrong reasons.
    words = sorted({term.word for term in terms if term.word.isascii()})
    vectors = dict(zip(words, embed(words), strict=True)) if len(words) > 1 else {}

    def same(old: Term, new: Term) -> bool:
        if old.word not in vectors or new.word not in vectors:
            return False
        # Rewordings swap verbs far more than corrections do.
        needed = least * (0.65 if old.is_verb or new.is_verb else 1)
        return float(vectors[old.word] @ vectors[new.word]) >= needed

    return same
