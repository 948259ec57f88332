"""Rego's values in Python. JSON will not do, since it has no sets and only strings as keys."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from kgguard._policy.faults import VALUE_BYTES, LimitExceeded

INT64 = range(-(2**63), 2**63)

_MOST_DIGITS = 21
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|set\(\)|[\w.+-]+|\S', re.S)
_CONSTANTS = {"null": None, "true": True, "false": False}
_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True))


class BuiltinError(Exception):
    """The built-in cannot use its operands, so its result is undefined."""


@dataclass(frozen=True)
class Number:
    """As it was written, since OPA prints `1.0` and `1` differently."""

    text: str


@dataclass(frozen=True)
class Set:
    """Its members are in Rego's order."""

    members: list["Value"]


@dataclass(frozen=True)
class Object:
    """Its pairs are in the order of their keys, which may be any values."""

    pairs: list[tuple["Value", "Value"]]


Value = None | bool | Number | str | list["Value"] | Object | Set


def parse(text: str) -> Value:
    """Read what the module's `opa_value_dump` wrote. Members and keys are put in order."""
    tokens = (found[0] for found in _TOKEN.finditer(text))
    return _value(next(tokens), tokens)


def _value(token: str, tokens: Iterator[str]) -> Value:
    if token in ("[", "{"):
        parts, keyed = [], False
        while (each := next(tokens)) not in ("]", "}"):
            keyed |= each == ":"
            if each not in (",", ":"):
                parts.append(_value(each, tokens))
        if token == "[":
            return parts
        if parts and not keyed:
            return Set(sorted(parts, key=identity))
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return Object(sorted(pairs, key=lambda pair: identity(pair[0])))
    if token == "set()":
        return Set([])
    if token.startswith('"'):
        return str(json.loads(token, strict=False))
    return _CONSTANTS[token] if token in _CONSTANTS else Number(_plain(token))


def _plain(number: str) -> str:
    """The module writes the product `4 * 1e9` as 4e+9, where `opa eval` has all its digits."""
    if "e+" in number and Decimal(number).adjusted() < _MOST_DIGITS:
        return format(Decimal(number), "f")
    return number


def dump(result: object) -> str:
    """A built-in's result, which is plain JSON."""
    return json.dumps(result, ensure_ascii=False)


def render(value: Value) -> str:
    """As OPA prints it."""
    match value:
        case Number(text):
            return text
        case str():
            return quote(value)
        case list():
            return f"[{', '.join(map(render, value))}]"
        case Set(members):
            return f"{{{', '.join(map(render, members))}}}" if members else "set()"
        case Object(pairs):
            return f"{{{', '.join(f'{render(k)}: {render(v)}' for k, v in pairs)}}}"
    return json.dumps(value)


def quote(text: str, mark: str = '"', ascii_only: bool = False) -> str:
    """Go's `strconv.Quote`."""

    def escaped(char: str) -> str:
        code = ord(char)
        if char == mark or (char in _ESCAPES and char != '"'):
            return "\\" + _ESCAPES.get(char, char)
        if char.isprintable() and (code < 0x80 or not ascii_only):
            return char
        if code < 0x80:
            return f"\\x{code:02x}"
        return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"

    return mark + "".join(map(escaped, text)) + mark


def identity(value: Value) -> tuple[object, ...]:
    """Hashable, and compares as Rego compares values: by type, and then by content."""
    match value:
        case bool():
            return 1, value
        case Number(text):
            return 2, Decimal(text)
        case str():
            return 3, value
        case list():
            return 4, *map(identity, value)
        case Object(pairs):
            return 5, *((identity(k), identity(v)) for k, v in pairs)
        case Set(members):
            return 6, *map(identity, members)
    return (0,)


def string(value: Value) -> str:
    """The operand, if it is a string. Otherwise the result is undefined."""
    if not isinstance(value, str):
        raise BuiltinError
    return value


def integer(value: Value) -> int:
    """A whole number that fits in 64 bits, however it is written."""
    if not isinstance(value, Number):
        raise BuiltinError
    number = Decimal(value.text)
    if not INT64.start <= number < INT64.stop or number != int(number):
        raise BuiltinError
    return int(number)


def joined(parts: Iterable[str]) -> str:
    """Stops at the limit, since a short format can ask for a very long string."""
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + len(part)) > VALUE_BYTES:
            raise LimitExceeded("it makes a value of over 1 MiB")
    return "".join(kept)
