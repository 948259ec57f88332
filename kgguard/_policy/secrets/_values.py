"""Judge a value by its look: a placeholder, a name, words, or something meant to be guessed."""

import re
from enum import Enum

from kgguard._policy.secrets._base import UUID, Lazy, words
from kgguard._policy.secrets._spelling import PIECE, randomness

_REFERENCE = Lazy(
    r"""
      <[^>]*>.* | <[A-Za-z_-]+ | \[[A-Za-z _-]*\]? | \{[\w.:!-]*\}? | \{\{.* | \#\{.*
    | \$[{(].* | \$[A-Z_][A-Z0-9_]* | \$[a-z_]+ | \$[a-z]+(?:[A-Z][a-z]+)+ | \$env:.* | \$\d
    | %\w+% | %[sd] | %\(.* | [:@!*&][A-Za-z][a-z_]+ | --?[a-z-]+
    | .*(?:\*\*\*|\.\.\.|•••).* | [xX*\#?._•-]+
    | [A-Z]{2,}[0-9]?(?:_[A-Z]+[0-9]{0,2})+
    | (?:[A-Za-z_][A-Za-z0-9_]*\.)*[A-Za-z_]{3,}(?:[(\[](?:["'].*|[a-z_.]*\d{0,3}[)\],]*))
    | [a-z_]+(?:\.[A-Za-z_]+)+ | [A-Z][a-z]+(?:\.[a-z_]+)+
    | [a-z][a-z0-9+]*://.* | (?:arn|vault|env|file|ssm|ref|secret|secrets|keyring):.+
    | (?:~|\.\.?)?(?:/[a-z0-9_.-]+)+/? | [a-z_-]+(?:/[a-z0-9_.\#-]+)+ | [A-Z]:\\.*
    | [\w.+-]+@[a-z0-9-]+(?:\.[a-z]{2,})+
    """,
    re.VERBOSE | re.DOTALL,
)
_TECHNICAL = Lazy(
    r"(?:(?:sha|md|aes|rsa|des|hmac|pbkdf|argon|[bs]crypt|base|utf|[hrep]s(?=\d{3})|ed|x(?=\.?\d)"
    r"|oauth|tls|pkcs|fido|scram|rfc|iso|nist|fips|ntlm|wpa|chacha|uuid|saml|v(?=\d))"
    r"[-#.]?\d{0,5}(?:id|[a-z]\d?)?|\d{1,4}\+?-?(?:bit|byte|char|character|digit|day|hour|minute)s?"
    r"|\d{4}-\d\d-\d\d(?:T[\d:.]+Z?)?|\d+(?:\.\d+)+|1password|2fa)(?:[-_/](?:[a-z]+\d{0,3}|\d{1,4}))*",
    re.IGNORECASE,
)
_CONSONANTS = Lazy(r"[^aeiouy]{4}|[jqxz][^aeiouyptc]|q[^u]")
_HEX_OR_UUID = Lazy(rf"[0-9a-fA-F]+|{UUID}")
_SEPARATORS = Lazy(r"[\s._-]+")
_SYMBOL = Lazy(r"[!#$%&*+=?@^~]")

_SHORT_WORDS = words("id db py io ui os v http https html xml sql ssl tls jwt dns tcp pkcs str cfg")
_STAND_INS = words(
    "your my example sample dummy placeholder redacted masked hidden removed omitted here insert "
    "replace changeme change me todo tbd fixme fake foo bar baz value xxx xxxx xxxxx xxxxxx"
)
_NOUNS = words(
    "password passwd pass pwd pw passphrase secret token key api access auth credential "
    "credentials user username db the a some new old goes of name mypassword yourpassword"
)
_STATES = words(
    "null none nil true false yes no on off empty blank unset undefined unknown required optional "
    "enabled disabled default string str text bytes int bool secretstr varchar prompt ask stdin "
    "env vault file encrypted hashed expired invalid valid missing incorrect wrong set n/a "
    "rotated managed stored auto random generated ok"
)
_GRAMMAR = words(
    "the a an is are was be must should not no in of to for by at on and or with from as per "
    "every your use see out only non one than"
)


class Look(Enum):
    """What a value looks like, from harmless to telling."""

    STAND_IN = "a placeholder, a reference, a setting or a technical term"
    WORD = "a word, a name or a sentence"
    NUMBER = "digits only"
    PHRASE = "unrelated words in a row"
    CHOSEN = "words with digits or symbols, as people make passwords"
    GENERATED = "no words at all"


def look_of(value: str) -> Look:
    if is_stand_in(value):
        return Look.STAND_IN
    if value.isdigit():
        return Look.NUMBER
    parts = _SEPARATORS.re.split(value.lower())
    if " " in value and (len(parts) > 8 or not _GRAMMAR.isdisjoint(parts)):
        return Look.WORD
    if is_generated(value):
        return Look.GENERATED
    if len(value) >= 6 and (_SYMBOL.re.search(value) or any(map(str.isdigit, value))):
        return Look.CHOSEN if any(map(str.isalpha, value)) else Look.NUMBER
    if len(parts) >= 3 and _GRAMMAR.isdisjoint(parts) and _NOUNS.isdisjoint(parts):
        return Look.PHRASE
    return Look.WORD


def is_generated(value: str) -> bool:
    """Whether too little of the value can be read as words for a person to have made it up."""
    if len(value) < 8 or not value.isascii() or " " in value:
        return False
    pieces = PIECE.re.findall(value)
    if len(pieces) == 1 and len(value) < 16:
        return False
    if len(pieces) > 1 and all(piece.isalpha() and piece.islower() for piece in pieces):
        # A slug is never generated, but an app password is four groups of four letters.
        is_grouped = list(map(len, pieces)) == [4] * 4 and sum(map(_is_word, pieces)) < 4
        return is_grouped or max(map(len, pieces)) >= 20
    if len(value) >= 10 and value.isalnum() and len(pieces) > 3 and randomness(value) >= 14:
        return True
    readable = sum(len(piece) for piece in pieces if _is_word(piece))
    total = sum(map(len, pieces))
    if len(pieces) <= 3 and readable >= 4 and total < 20:
        return False
    return readable < 0.7 * total


def is_opaque(value: str) -> bool:
    """Whether the value is generated, and unlike a digest or a UUID, which name public things."""
    return (
        not value.islower()
        and sum(map(str.islower, value)) >= 2
        and not _HEX_OR_UUID.re.fullmatch(value)
        and any(len(part) >= 12 and not part.isdigit() for part in _SEPARATORS.re.split(value))
        and is_generated(value)
    )


def is_readable(value: str) -> bool:
    """Whether the value is a row of words, like a slug or an identifier."""
    return max(map(len, _SEPARATORS.re.split(value))) < 16 and not is_generated(value)


def is_year(value: str) -> bool:
    return len(value) == 4 and value.startswith(("19", "20"))


def _is_word(piece: str) -> bool:
    piece = piece.lower()
    if piece in _SHORT_WORDS:
        return True
    vowels = sum(map(piece.count, "aeiouy"))
    return 3 <= len(piece) <= min(15, 6 * vowels) and not _CONSONANTS.re.search(piece)


def is_stand_in(value: str) -> bool:
    lowered = value.lower()
    if len(value) < 3 or lowered in _STATES or _TECHNICAL.re.fullmatch(value):
        return True
    if _REFERENCE.re.fullmatch(value):
        return True
    pieces = [piece.lower() for piece in PIECE.re.findall(value)]
    if not pieces or any(map(str.isdigit, pieces)) or _SYMBOL.re.search(value):
        return False
    return all(piece in _NOUNS or piece in _STAND_INS for piece in pieces) or (
        not _STAND_INS.isdisjoint(pieces) and not is_generated(value)
    )
