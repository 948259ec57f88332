"""Notices when two texts have the same terms in different roles: who acquired whom."""

from itertools import combinations, pairwise

from kgguard import _english as english
from kgguard._policy.similarity.reading import Reading, Term

_MOST_EXCHANGED = 30
_SYMMETRIC = english.BE | english.ARTICLES | english.word_set(", and or und et y и 和 与 是")
# These hold both ways round.
_MUTUAL = english.word_set("married equals borders adjacent sibling merged partners partnered met")
_OPENS_A_PHRASE = english.PREPOSITIONS | english.word_set(
    "every jeden jede jedes am im um seit en dans chaque cada ogni em в на"
)


def swaps_roles(old: Reading, new: Reading) -> bool:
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
