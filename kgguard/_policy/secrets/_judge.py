"""Decide whether a labelled value is a secret, from its label, its look and what joins them."""

import re
from enum import Enum

from kgguard._policy.secrets._base import UUID, Lazy
from kgguard._policy.secrets._spelling import randomness
from kgguard._policy.secrets._values import Look, is_opaque, is_year, look_of

_UUID = Lazy(UUID)
_CAMEL_CASE = Lazy(r"[a-z][A-Z]")


class Label(Enum):
    PASSWORD = "password"  # people choose these, so even a plain word may be one
    LOGIN = "login"  # pass, pw, credentials: the word has other senses
    PIN = "pin"
    TOKEN = "token"  # machines make these, so a name is not one
    KEY = "key"  # most keys open nothing


class Tie(Enum):
    """How surely the value belongs to the label."""

    ASSIGNED = "name=value, a quoted value, or a line of YAML"
    STATED = "the name is value"
    BESIDE = "name value"


class Verdict(Enum):
    HARMLESS = "harmless"
    DOUBTFUL = "doubtful"
    SECRET = "secret"


_SHORTEST_TOKEN = {Tie.ASSIGNED: 8, Tie.STATED: 10, Tie.BESIDE: 16}


def judge(label: Label, tie: Tie, value: str) -> Verdict:
    if len(value) < 4 or (look := look_of(value)) is Look.STAND_IN:
        return Verdict.HARMLESS
    match label:
        case Label.PASSWORD:
            return _judge_password(tie, look, value)
        case Label.LOGIN:
            return _secret_if(_is_login(tie, look, value))
        case Label.PIN:
            return _secret_if(value.isdigit() and (tie is not Tie.BESIDE or not is_year(value)))
        case Label.TOKEN:
            return _judge_token(tie, look, value)
        case Label.KEY:
            return _judge_key(tie, look, value)


def _secret_if(condition: bool, otherwise: Verdict = Verdict.HARMLESS) -> Verdict:
    return Verdict.SECRET if condition else otherwise


def _judge_password(tie: Tie, look: Look, value: str) -> Verdict:
    if look in (Look.CHOSEN, Look.GENERATED):
        return Verdict.SECRET
    if tie is Tie.BESIDE:
        return _secret_if(value.isdigit() and len(value) >= 6)
    if look is not Look.WORD:
        return Verdict.SECRET
    one_word = value.isascii() and " " not in value
    if tie is Tie.ASSIGNED:
        return _secret_if(one_word, Verdict.DOUBTFUL)
    if value.endswith(("ed", "ing", "ly")) and value.islower():
        return Verdict.HARMLESS
    if not value.isalpha() or not _CAMEL_CASE.re.search(value):
        return Verdict.DOUBTFUL
    # A short word in mixed case may be a product's name, unless it cannot be read.
    unreadable = len(value) >= 6 and one_word and randomness(value) >= 8
    return _secret_if(len(value) >= 10 or unreadable, Verdict.DOUBTFUL)


def _is_login(tie: Tie, look: Look, value: str) -> bool:
    if tie is Tie.BESIDE and not re.fullmatch(r"(?:admin|root|user)\w*:[^:]{4,}", value):
        return look is Look.GENERATED and len(value) >= 10 and value.isalnum()
    return look is Look.GENERATED or (look is Look.CHOSEN and not _is_name(value))


def _judge_token(tie: Tie, look: Look, value: str) -> Verdict:
    if look is Look.GENERATED:
        return _secret_if(len(value) >= _SHORTEST_TOKEN[tie], Verdict.DOUBTFUL)
    if tie is Tie.BESIDE or " " in value:
        return Verdict.HARMLESS
    if look is Look.NUMBER:
        return _secret_if(len(value) >= 12)
    if tie is Tie.ASSIGNED and look in (Look.CHOSEN, Look.PHRASE):
        return _secret_if(len(value) >= 8, Verdict.DOUBTFUL)
    if look is Look.CHOSEN:
        return _secret_if(len(value) >= 10 and not _is_name(value), Verdict.DOUBTFUL)
    return Verdict.HARMLESS


def _judge_key(tie: Tie, look: Look, value: str) -> Verdict:
    if look is not Look.GENERATED or len(value) < 16 or _UUID.re.search(value):
        return Verdict.HARMLESS
    if is_opaque(value):
        return Verdict.SECRET
    if value.isalnum():
        return _secret_if(tie is not Tie.BESIDE, Verdict.DOUBTFUL)
    return Verdict.HARMLESS


def _is_name(value: str) -> bool:
    """Whether the value is spelt like a setting, or the name under which a secret is stored."""
    return re.fullmatch(r"[a-z0-9]+(?:[_/.-][a-z0-9]+)+|[A-Za-z_]+=[A-Za-z]+", value) is not None
