"""Pairs the terms of two texts that mean the same, and notices when they swap roles."""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise, product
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

_MOST_EXCHANGED = 30
_SYMMETRIC = english.BE | english.ARTICLES | english.word_set(", and or und et y и 和 与 是")
# These hold both ways round.
_MUTUAL = english.word_set("married equals borders adjacent sibling merged partners partnered met")
_OPENS_A_PHRASE = english.PREPOSITIONS | english.word_set(
    "every jeden jede jedes am im um seit en dans chaque cada ogni em в на"
)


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
    """Take out of both lists each pair that is the `same`, unless its words contrast."""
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
    """Whether the words exclude each other, as opposites or as two of one kind."""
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
    """Whether the thesaurus has them in one group. Two names never are."""
    if old.is_name and new.is_name:
        return False
    was, now = (senses(term.key, english.stem(term.word)) for term in (old, new))
    return not was.isdisjoint(now)


def by_meaning(terms: list[Term], embed: Embed, least: float) -> Callable[[Term, Term], bool]:
    """A test of whether two of these terms have vectors with a cosine of `least` or more."""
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


def swaps_roles(old: Reading, new: Reading) -> bool:
    """Whether the same terms stand in different roles: who acquired whom."""
    moves = {
        (term.role, new.terms[key].role)
        for key, term in old.terms.items()
        if key in new.terms and "verb" not in (term.role, new.terms[key].role)
    }
    same_verb = any(
        term.is_verb and key in new.terms and new.terms[key].is_verb
        for key, term in old.terms.items()
    )
    verbless = not any(term.is_verb for term in (*old.terms.values(), *new.terms.values()))
    if verbless:
        # "X has a rate of Y" and "X's rate is Y" only seem to exchange them.
        moves = {move for move in moves if "of" not in move}
    mutual = not _MUTUAL.isdisjoint(old.tokens)
    if (
        (same_verb or verbless)
        and not mutual
        and any(was != now and (now, was) in moves for was, now in moves)
    ):
        return True
    infinitive = any(
        word == "to" and english.is_verb(following)
        for word, following in (*pairwise(old.tokens), *pairwise(new.tokens))
    )
    if same_verb and not infinitive and moves & {("from", "to"), ("to", "from")}:
        return True
    return _moves_numbers(old, new) or (not mutual and _exchanges_spans(old.tokens, new.tokens))


def are_converse(old: Reading, new: Reading) -> bool:
    """Whether one text's receiver is the other's subject, as in "sent to X" and "X receives"."""
    moves = (
        {term.role, new.terms[key].role} for key, term in old.terms.items() if key in new.terms
    )
    return {"to", "agent"} in moves


def mirrors_comparison(old: Reading, new: Reading, was: Term, now: Term) -> bool:
    """Whether two contrary words compare the same things from either end: "A before B"."""
    for reading, term in ((old, was), (new, now)):
        compares = "than" in reading.tokens[term.position + 1 : term.position + 3]
        if not compares and term.word not in ("before", "after", "above", "below"):
            return False
    sides = {
        (term.position < was.position, new.terms[key].position < now.position)
        for key, term in old.terms.items()
        if key in new.terms
    }
    return {(True, False), (False, True)} <= sides


def _moves_numbers(old: Reading, new: Reading) -> bool:
    """Whether a label has another number, as in "zone 3", or a unit does, as in "3 nodes"."""
    for step in (1, -1):
        was, now = (_numbers_by_word(reading.tokens[::step]) for reading in (old, new))
        if any(was[word] != now[word] for word in was.keys() & now.keys()):
            return was.keys() == now.keys() and len(was) > 1
    return False


def _numbers_by_word(tokens: tuple[str, ...]) -> dict[str, set[str]]:
    numbers: dict[str, set[str]] = {}
    for word, number in pairwise(tokens):
        if number[0].isdigit() and word.isalpha() and word not in english.FUNCTION_WORDS:
            numbers.setdefault(word, set()).add(number)
    return numbers


def _exchanges_spans(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    """Whether "X middle Y" became "Y middle X", which needs no grammar to see."""
    if len(old) != len(new):
        return False
    changed = [index for index, word in enumerate(old) if word != new[index]]
    if not changed or changed[-1] - changed[0] > _MOST_EXCHANGED:
        return False
    old, new = old[changed[0] : changed[-1] + 1], new[changed[0] : changed[-1] + 1]
    splits = [
        (old[:start], old[start:stop], old[stop:])
        for start, stop in combinations(range(1, len(old)), 2)
        if old[stop:] + old[start:stop] + old[:start] == new
    ]
    # A phrase that moves with its own preposition keeps its role.
    return bool(splits) and not any(
        _SYMMETRIC.issuperset(middle) or {first[0], last[0]} & _OPENS_A_PHRASE
        for first, middle, last in splits
    )
