"""Decides whether a proposed fact repeats a current one, contradicts it, or does neither.

`judge` calls any changed claim a correction. A contradiction is narrower: the same statement
with one thing changed, since two changes usually make a statement about something else.
"""

from typing import Literal

from kgguard._policy.similarity.judge import Verdict, is_light, judge
from kgguard._policy.similarity.pairing import Embed, contrast, unmatched
from kgguard._policy.similarity.reading import Reading, Term
from kgguard._policy.similarity.roles import swaps_roles

Change = Literal["wording", "negation", "roles", "number", "name", "alternative"]

_DATE_TOKENS = 3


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
        if not is_light(term)
        or any(contrast(term, other) or (term.is_number and other.is_number) for other in others)
    ]


def _is_one_phrase(terms: list[Term], reading: Reading) -> bool:
    """Whether only the parts of a name or a date, and no other term, lie between them."""
    if not terms:
        return False
    first, last = terms[0].position, terms[-1].position
    between = (t for t in reading.terms.values() if first < t.position < last and t not in terms)
    return all(term.is_name for term in between)
