"""Tell random characters from words and identifiers, by which of the two explains them better."""

from functools import cache
from math import log2

from kgguard._policy.secrets._base import Lazy

PIECE = Lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")

_LETTERS = " abcdefghijklmnopqrstuvwxyz"
# The cost in bits, up to 9, of each letter (column) after another (row); a space is a word's edge.
# Counted over the distinct words that occur in two or more modules of Python's standard library.
_BITS = (
    "945444455487545547434565788",
    "694459759596343959343667769",
    "436563789459267469446488957",
    "439573884594478289563589979",
    "147762789399687589556589879",
    "357436669799553867334867589",
    "448764489299488379455498959",
    "159782964499575689457588998",
    "338972898398667389574698979",
    "756455559999452459544959795",
    "337573777576777357656277767",
    "257762759397585678636675979",
    "338752799398497379855579949",
    "435862989397657439956599989",
    "348444638497786579843668989",
    "576548769696442549355455799",
    "338773886498388349354597969",
    "467767776777576767557176777",
    "338652769397656469544678969",
    "259583785497678558843498969",
    "348672794399677479445588959",
    "654564669599343649333899999",
    "428681788399978589689897889",
    "337763784399684479446887899",
    "356463596398557639763777567",
    "177575779599654649845977997",
    "338861688388777478776788866",
)
# What it costs a name to hold a number or an acronym, and then each character of it.
_NUMBER, _DIGIT = 5, 3.4
_ACRONYM, _CAPITAL = 5, 4.7
_WORD = 1


def randomness(value: str) -> float:
    """How many bits shorter the value's letters and digits are as random draws than as words."""
    pieces = PIECE.re.findall(value)
    alphabet = 10 * any(map(str.isdigit, pieces)) + 26 * (value != value.lower())
    alphabet += 26 * (value != value.upper())
    return sum(map(_cost, pieces)) - sum(map(len, pieces)) * log2(alphabet or 1)


def _cost(piece: str) -> float:
    if piece.isdigit():
        return _NUMBER + _DIGIT * len(piece)
    costs, word = _costs(), piece.lower()
    spelt = sum(map(costs.__getitem__, zip(f" {word}", f"{word} ", strict=True)))
    return _ACRONYM + min(spelt, _CAPITAL * len(piece)) if piece.isupper() else _WORD + spelt


@cache
def _costs() -> dict[tuple[str, str], int]:
    return {
        (first, second): int(bits)
        for first, row in zip(_LETTERS, _BITS, strict=True)
        for second, bits in zip(_LETTERS, row, strict=True)
    }
