"""Decides whether one text rewords another, corrects it, or says something else.

A correction tends to keep the sentence and change one part of it, where a rewording rebuilds the
sentence. So less is asked of a pair of words in a rebuilt sentence than in a kept one.

`judge` calls any changed claim a correction. `change_between` looks for a contradiction, which is
narrower: one thing changed, since two changes usually make a statement about something else.
"""

from collections import Counter
from collections.abc import Callable
from enum import Enum
from itertools import accumulate, product
from typing import Literal

from kgguard import _english as english
from kgguard._policy.similarity import pairing, vocabulary
from kgguard._policy.similarity.pairing import (
    Embed,
    are_converse,
    contrast,
    mirrors_comparison,
    pair_off,
    swaps_roles,
    unmatched,
)
from kgguard._policy.similarity.reading import Reading, Term

# Cosines at which two words count as one.
_SAME_IN_KEPT = 0.5
_SAME_IN_REBUILT = 0.32

Change = Literal["wording", "negation", "roles", "number", "name", "alternative"]

_DATE_TOKENS = 3


class Verdict(Enum):
    """What a new text does to an old one. `UNSURE` includes saying something else."""

    REWORDING = "rewording"
    CORRECTION = "correction"
    UNSURE = "unsure"


def judge(old: Reading, new: Reading, embed: Embed) -> tuple[Verdict, float]:
    """The verdict, and the share of the two texts' terms that have a counterpart."""
    dropped, added = pairing.leftovers(old, new)
    verdict = _verdict(old, new, dropped, added, embed)
    total = len(old.terms) + len(new.terms)
    return verdict, 1 - (len(dropped) + len(added)) / total if total else 0.0


def _verdict(
    old: Reading, new: Reading, dropped: list[Term], added: list[Term], embed: Embed
) -> Verdict:
    """Terms are taken out of `dropped` and `added` as they find a counterpart."""
    too_many = max(len(dropped), len(added)) > pairing.MOST_LEFTOVERS
    if _changes_numbers(old, new):
        return Verdict.CORRECTION
    if old.negated != new.negated and (too_many or not _undo_negation(old, dropped, added)):
        return Verdict.CORRECTION
    if too_many:
        return Verdict.UNSURE
    if len(dropped) == len(added) == 1 and _cancel(
        dropped,
        added,
        lambda *pair: pairing.contrast(*pair) and mirrors_comparison(old, new, *pair),
    ):
        return Verdict.REWORDING
    if are_converse(old, new):
        _cancel(dropped, added, lambda *pair: {term.key for term in pair} in vocabulary.CONVERSES)
    if any(pairing.contrast(*pair) for pair in product(dropped, added)) or swaps_roles(old, new):
        return Verdict.CORRECTION
    pair_off(dropped, added, pairing.same_sense)
    if _changes_detail(old, new, dropped, added):
        return Verdict.CORRECTION
    for side in (dropped, added):
        side[:] = [term for term in side if term.is_verb or term.key not in vocabulary.IMPLIED]
    lost, gained = _outside_asides(dropped, old), _outside_asides(added, new)
    if _substitutes(lost, gained):
        _pair_by_meaning(old, new, dropped, added, embed)
        lost, gained = _outside_asides(dropped, old), _outside_asides(added, new)
        if _recasts_verb(old, new, lost, gained):
            return Verdict.REWORDING
        if _substitutes(lost, gained):
            return Verdict.CORRECTION
    if not all(map(_is_light, lost + gained)):
        # An aside is padding only around a claim that is otherwise whole.
        lost, gained = dropped, added
    shared = len(old.terms) - len(dropped)
    cost = sum(_cost(term, old) for term in lost) + sum(_cost(term, new) for term in gained)
    enough = shared >= 2 or shared == len(old.terms) == len(new.terms) == 1
    if (enough and cost <= shared) or _recasts_verb(old, new, lost, gained):
        return Verdict.REWORDING
    return Verdict.UNSURE


def _recasts_verb(old: Reading, new: Reading, lost: list[Term], gained: list[Term]) -> bool:
    """Whether a verb became a noun: "seats 500", "has room for 500".

    No list holds all such pairs, so it is enough that the same two things are related.
    """
    for verbal, verbs, other, words in ((old, lost, new, gained), (new, gained, old, lost)):
        weighty = [term for term in words if not _is_light(term)]
        if (
            any(term.is_verb for term in verbs)
            and english.BE.isdisjoint(verbal.tokens)
            and all(term.is_verb or _is_light(term) for term in verbs)
            and len(weighty) == 1
            and not other.is_named(weighty[0])
            # After "is" the word may be a verb of its own: "is born in".
            and english.BE.isdisjoint(other.tokens[: weighty[0].position][-1:])
            and all(_is_light(term) for term in other.terms.values() if term.is_verb)
        ):
            return _shared_phrases(verbal, verbs) > 1 and _shared_phrases(other, words) > 1
    return False


def _shared_phrases(reading: Reading, leftovers: list[Term]) -> int:
    places = {term.position for term in reading.terms.values() if term not in leftovers}
    return sum(place - 1 not in places for place in places)


def _undo_negation(old: Reading, dropped: list[Term], added: list[Term]) -> bool:
    """Take out the word that does the work of the other text's "not", if there is one."""
    if _cancel(dropped, added, pairing.opposite):
        return True
    denied, claimed = (dropped, added) if old.negated else (added, dropped)
    if denied or len(claimed) != 1 or claimed[0].key not in vocabulary.CEASING:
        return False
    claimed.clear()
    return True


def _cancel(dropped: list[Term], added: list[Term], undo: Callable[[Term, Term], bool]) -> bool:
    """Take out one pair of contrary words, such as "open" and the "closed" of "not closed"."""
    for old, new in product(dropped, added):
        if undo(old, new):
            dropped.remove(old)
            added.remove(new)
            return True
    return False


def _pair_by_meaning(
    old: Reading, new: Reading, dropped: list[Term], added: list[Term], embed: Embed
) -> None:
    # The model takes as long to load as a whole command, so it is spared texts too far apart.
    weighty = [term for term in dropped + added if not _is_light(term)]
    shared = len(old.terms) - len(dropped)
    if len(weighty) > 2 * shared or any(term.is_name for term in weighty):
        return
    words = [term for term in dropped if not old.is_named(term)]
    words += [term for term in added if not new.is_named(term)]
    least = _SAME_IN_KEPT if max(_changed_span(old, new)) <= 2 else _SAME_IN_REBUILT
    pair_off(dropped, added, pairing.by_meaning(words, embed, least))


def _changed_span(old: Reading, new: Reading) -> tuple[int, int]:
    """How many tokens each text has between the start and the end that the two share."""
    shortest = min(len(old.tokens), len(new.tokens))
    head, tail = (
        next((at for at in range(shortest) if was[at] != now[at]), shortest)
        for was, now in ((old.tokens, new.tokens), (old.tokens[::-1], new.tokens[::-1]))
    )
    kept = min(head + tail, shortest)
    return len(old.tokens) - kept, len(new.tokens) - kept


def _changes_numbers(old: Reading, new: Reading) -> bool:
    was, now = (
        Counter(token for token in reading.tokens if any(map(str.isdigit, token)))
        for reading in (old, new)
    )
    lost, gained = was - now, now - was
    # "One" comes and goes with the article: "one password", "a password".
    return bool(lost and gained) or bool((was.keys() ^ now.keys()) - {"1"})


def _changes_detail(old: Reading, new: Reading, dropped: list[Term], added: list[Term]) -> bool:
    if any(term.is_name for term in dropped) and any(term.is_name for term in added):
        return True
    qualifiers = vocabulary.QUALIFIERS.intersection(term.key for term in dropped + added)
    if min(_changed_span(old, new)) > 1:
        return bool(qualifiers - vocabulary.IMPLIED)
    # "Cannot reach" and "does not reach" are one claim; "can reach" and "reaches" are two.
    return bool(qualifiers - {"allow"} if new.negated else qualifiers)


def _outside_asides(leftovers: list[Term], reading: Reading) -> list[Term]:
    """Leave out the words of a phrase, set off by commas, that the other text has nothing of."""
    if "," not in reading.tokens:
        return leftovers[:]
    phrase = list(accumulate(token == "," for token in reading.tokens))
    core = {phrase[term.position] for term in reading.terms.values() if term not in leftovers}
    return [term for term in leftovers if term.is_name or phrase[term.position] in core]


def _cost(term: Term, reading: Reading) -> int:
    """How many shared terms it takes to outweigh a word that only one text has."""
    if _is_light(term):
        return 0
    if term.key in vocabulary.CLASSIFIERS and any(
        other.is_name and other.position == term.position - 1 for other in reading.terms.values()
    ):
        return 0
    # A name, or a word joined to a noun as in "invoice templates", changes what is spoken of.
    joined = any(
        abs(other.position - term.position) == 1 and not other.is_verb
        for other in reading.terms.values()
    )
    return 8 if term.is_name else 6 if joined and not term.is_verb else 3


def _is_light(term: Term) -> bool:
    light = term.key in vocabulary.LIGHT or english.stem(term.word) in vocabulary.LIGHT
    return not term.is_name and (light or term.key == "1" or english.is_adverb(term.word))


def _substitutes(dropped: list[Term], added: list[Term]) -> bool:
    """Whether a word has been replaced by another, and not merely left out."""
    for old, new in product(dropped, added):
        light = _is_light(old) + _is_light(new)
        verbs = old.is_verb + new.is_verb
        if not light or (not verbs and old.role == new.role):
            return True
        if light == 1 and verbs == 2 and vocabulary.VAGUE_VERBS.isdisjoint((old.key, new.key)):
            return True
    return False


def change_between(current: Reading, proposed: Reading, embed: Embed) -> Change | None:
    """The one thing that differs, which for a duplicate is "wording". None for another fact."""
    if current.tokens and current.tokens == proposed.tokens:
        return "wording"
    verdict, _ = judge(current, proposed, embed)
    if verdict is not Verdict.CORRECTION:
        return "wording" if verdict is Verdict.REWORDING else None
    if places := _renumbered(current.tokens, proposed.tokens):
        return "number" if places[-1] - places[0] < _DATE_TOKENS else None
    dropped, added = unmatched(current, proposed)
    if len(dropped) == len(current.terms):
        return None
    lost, gained = _weighty(dropped, added), _weighty(added, dropped)
    if current.negated != proposed.negated:
        # "Can" and "must" come and go with a negation: "supports", "cannot support".
        rest = (term for term in lost + gained if term.key not in ("allow", "must"))
        return None if any(rest) else "negation"
    if not lost and not gained:
        return "roles" if not dropped and swaps_roles(current, proposed) else None
    if not (_is_one_phrase(lost, current) and _is_one_phrase(gained, proposed)):
        return None
    return _replacement(lost, gained, current, proposed)


def _renumbered(current: tuple[str, ...], proposed: tuple[str, ...]) -> list[int]:
    """Where the texts differ, if only in numbers. Terms would miss one that occurs twice."""
    if len(current) != len(proposed) or sorted(current) == sorted(proposed):
        return []
    places = [at for at, token in enumerate(current) if token != proposed[at]]
    numeric = all(current[at][0].isdigit() and proposed[at][0].isdigit() for at in places)
    return places if numeric else []


def _replacement(
    lost: list[Term], gained: list[Term], current: Reading, proposed: Reading
) -> Change | None:
    def values(terms: list[Term], others: list[Term], reading: Reading) -> bool:
        return all(
            term.is_number or reading.is_named(term) or any(contrast(term, o) for o in others)
            for term in terms
        )

    if not (values(lost, gained, current) and values(gained, lost, proposed)):
        return None
    if all(any(term.is_number for term in side) for side in (lost, gained)):
        return "number"
    if any(contrast(old, new) for old in lost for new in gained):
        return "alternative"
    return None if any(term.is_number for term in lost + gained) else "name"


def _weighty(terms: list[Term], others: list[Term]) -> list[Term]:
    """Without filler, unless the other text has its opposite, or another number for its "one"."""
    return [
        term
        for term in terms
        if not _is_light(term)
        or any(contrast(term, other) or (term.is_number and other.is_number) for other in others)
    ]


def _is_one_phrase(terms: list[Term], reading: Reading) -> bool:
    """Whether only the parts of a name or a date, and no other term, lie between them."""
    if not terms:
        return False
    first, last = terms[0].position, terms[-1].position
    between = (t for t in reading.terms.values() if first < t.position < last and t not in terms)
    return all(term.is_name for term in between)
