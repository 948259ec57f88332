"""How much a word looks like a credential when nothing labels it."""

import re
from enum import Enum

from kgguard._policy.secrets._base import UUID, Lazy, words
from kgguard._policy.secrets._spelling import PIECE, randomness
from kgguard._policy.secrets._values import is_generated, is_opaque, is_stand_in

_UUID = Lazy(UUID)
_PREFIXED = Lazy(r"((?:[a-z][a-z0-9]{0,15}[_-]){1,4})([A-Za-z0-9]{10,})")
_ONE_CASE = Lazy(r"[a-z0-9]+|[A-Z0-9]+")
_PATH = Lazy(r"(?:[~.]*/)?[a-z]{3,}/.*|.*\.[a-z]{2,4}")
_TWO_WORDS = Lazy(r"(?:[A-Z][a-z]{2,}+){2}(?!(?:19|20)\d\d|128|256|512)\d{3,}")
_UNBROKEN = Lazy(r"[A-Za-z0-9+/]{8}")
_TOKEN = Lazy(r"[A-Za-z0-9+/_.~-]{10,}")
# Most mixed-case words are plain identifiers, which need no weighing.
_WORDS = Lazy(r"(?:[A-Z]?[a-z]{3,}+|[._/-])*+")
_WITH_SYMBOL = Lazy(r"[\w.+/~?-]*[!#$%&*@^][\w!#$%&*@^.+/~?-]*")
# Symbols that have a reason to be there.
_NOTATION = Lazy(
    r"""
      .*@v?\d+(?:\.\w+)+ | .*@(?:v\d+|\d\d?|sha256)                 # a package at a version
    | (?:[a-z_-]+|[A-Z]+|.*/.*|Issue|Bug|Ticket)(?:\#\d+)+          # an issue
    | [A-Z]{0,3}\$[\d.]+(?:[/-].*|[A-Za-z]*) | .*\d%(?:-?[a-z]+)?   # money, a percentage
    | [\w.-]+@[\w-]+(?:\.[\w-]+)+ | [a-z-]+@[a-z-]+\d* | @[\w./-]+  # an address, a handle
    | (?:%[\d.]*[a-z][._-]?)+ | .*%[23][0A-F].* | .*[./_-]\*.*      # a format, an escape, a glob
    | (?:%[A-Za-z][./_TZ-]?){2,}                                    # a pattern for a date
    | [A-Z]\w?&[A-Z][a-z]*\d* | \*\*.* | .*\*\*                     # R&D, emphasis
    """,
    re.VERBOSE,
)
_WORD_AND_NUMBER = Lazy(
    r"[A-Z]?[a-z]{2,}+(?:[A-Z][a-z]{2,}+){0,2}\d{1,6}(?:[A-Z]?[a-z]+)?"
    r"|(?:[A-Z][a-z]++[._-]?){2,3}\d+|(?:[a-z]{3,}+-){4,8}\d+"
)

_SECRET_PREFIXES = words("key apikey tok token secret sk sec pat pwd pass live")
_STAGE_PREFIXES = words("test prod api auth")
_PUBLIC_PREFIXES = words("pk pub public id cs sha1 sha256 sha384 sha512 md5 h1")
_VERSIONED = Lazy(
    r"(?:windows|win|office|microsoft|dynamics|chrome|firefox|safari|edge|android|ubuntu|debian"
    r"|fedora|centos|python|java|node|postgres|mysql|oracle|server|studio|outlook|exchange|iphone"
    r"|pixel|kerberos|base|sha|utf|aes|rsa)\d+[a-z]*",
    re.IGNORECASE,
)


class Shape(Enum):
    PREFIXED = "random, after a prefix such as tok_ or acme_live_"
    OPAQUE = "long and random in both cases, or with symbols as a strong password has"
    SHORT = "random, but short enough to be a code, or prefixed as an object's ID is"
    DIGEST = "random in one case, as hashes and keys both are"
    PHRASE = "two capitalised words and a number"
    WORDY = "a word and a number, or a short code: so are weak passwords and product names"


def shape_of(value: str) -> Shape | None:
    if not 8 <= len(value) <= 200 or _UUID.re.search(value) or _VERSIONED.re.fullmatch(value):
        return None
    shape = _shape(value)
    return None if shape is None or is_stand_in(value) else shape


def _shape(value: str) -> Shape | None:
    if _WITH_SYMBOL.re.fullmatch(value):
        return Shape.OPAQUE if _is_strong_password(value) else None
    if prefixed := _PREFIXED.re.fullmatch(value):
        return _prefixed(set(prefixed[1].replace("-", "_").split("_")), prefixed[2])
    if _ONE_CASE.re.fullmatch(value) and _is_digest(value):
        return Shape.DIGEST if len(value) >= 16 else Shape.WORDY
    if _WORD_AND_NUMBER.re.fullmatch(value) and not is_generated(value):
        return Shape.PHRASE if _TWO_WORDS.re.fullmatch(value) else Shape.WORDY
    if _TOKEN.re.fullmatch(value) and not _PATH.re.fullmatch(value) and _is_mixed(value):
        return Shape.OPAQUE if len(value) >= 20 and is_opaque(value) else Shape.SHORT
    return None


def _prefixed(prefixes: set[str], body: str) -> Shape | None:
    if prefixes & _PUBLIC_PREFIXES:
        return None
    mixed = _is_mixed(body)
    if len(body) >= 20 and prefixes & _SECRET_PREFIXES and (mixed or _is_digest(body)):
        return Shape.PREFIXED
    if len(body) >= 20 and prefixes & _STAGE_PREFIXES and mixed:
        return Shape.PREFIXED
    return Shape.SHORT if mixed else None


def _is_mixed(value: str) -> bool:
    """Whether the value is random in both cases, and not a row of short parts like a path."""
    both_cases = value not in (value.lower(), value.upper())
    if not both_cases or _WORDS.re.fullmatch(value):
        return False
    unbroken = _UNBROKEN.re.search(value) is not None
    return unbroken and randomness(value) >= min(0.4 * len(value), 16) and is_generated(value)


def _is_digest(value: str) -> bool:
    return len(PIECE.re.findall(value)) >= 4 and is_generated(value)


def _is_strong_password(value: str) -> bool:
    if _NOTATION.re.fullmatch(value) or sum(map(str.islower, value)) < 2:
        return False
    return any(map(str.isdigit, value)) or (value != value.lower() and randomness(value) >= 8)
