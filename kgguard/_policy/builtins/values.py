"""Rego's values in Python, and how they are printed. JSON has no sets, and only strings as keys.

`sprintf` is Go's `fmt.Sprintf` (https://pkg.go.dev/fmt), for the values that OPA passes it. Those
are strings, integers and floats. Any other value is passed as the string that OPA prints.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from kgguard._policy.faults import VALUE_BYTES, EvaluationError, LimitExceeded

INT64 = range(-(2**63), 2**63)

_MOST_DIGITS = 21
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|set\(\)|[\w.+-]+|\S', re.S)
_CONSTANTS = {"null": None, "true": True, "false": False}
_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True))

_DIRECTIVE = re.compile(
    r"[^%]+|%(?P<flags>[-+# 0]*)(?P<width>[0-9]{0,6})(?:\.(?P<precision>[0-9]{0,6})(?=.))?"
    r"(?:\[(?P<index>[0-9]{1,6})\])?(?P<verb>.?)",
    re.S,
)
_BASES = {"b": "b", "o": "o", "O": "o", "d": "d", "v": "d", "x": "x", "X": "X"}

_Operand = str | int | float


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


def render(value: Value) -> str:
    """As OPA prints it."""
    match value:
        case Number(text):
            return text
        case str():
            return _quote(value)
        case list():
            return f"[{', '.join(map(render, value))}]"
        case Set(members):
            return f"{{{', '.join(map(render, members))}}}" if members else "set()"
        case Object(pairs):
            return f"{{{', '.join(f'{render(k)}: {render(v)}' for k, v in pairs)}}}"
    return json.dumps(value)


def _quote(text: str, mark: str = '"', ascii_only: bool = False) -> str:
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


@dataclass(frozen=True)
class _Directive:
    flags: str
    width: int
    precision: int | None
    verb: str

    def pad(self, text: str) -> str:
        if "-" in self.flags:
            return text.ljust(self.width)
        return text.rjust(self.width, "0" if "0" in self.flags else " ")

    def sign(self, negative: bool) -> str:
        if negative:
            return "-"
        # With `v`, a plus asks for the names of a struct's fields instead.
        return "+" if "+" in self.flags and self.verb != "v" else " " * (" " in self.flags)

    @property
    def fills_zeros(self) -> bool:
        return "0" in self.flags and "-" not in self.flags


def unsupported_directive(template: str) -> str | None:
    """The first directive that is not supplied: `#`, `*`, `%p`, `%w` or a misplaced index."""
    for found in _DIRECTIVE.finditer(template):
        verb = found["verb"]
        if verb and ("#" in found["flags"] or verb in "*[pw0123456789"):
            return found[0]
        if found["index"] and verb in (".", "%"):
            return found[0]
    return None


def sprintf(template: Value, values: Value) -> str:
    """Raises EvaluationError for a directive that is not supplied."""
    if not isinstance(values, list):
        raise BuiltinError
    if directive := unsupported_directive(string(template)):
        raise EvaluationError(f"kgguard's sprintf does not supply {directive}")
    return joined(_pieces(string(template), [_operand(each) for each in values]))


def _operand(value: Value) -> _Operand:
    if not isinstance(value, Number):
        return value if isinstance(value, str) else render(value)
    if re.fullmatch(r"-?[0-9]+", value.text):
        return int(value.text)
    return float(value.text) if math.isfinite(float(value.text)) else value.text


def _pieces(template: str, operands: list[_Operand]) -> Iterator[str]:
    position, indexed = 0, False
    for found in _DIRECTIVE.finditer(template):
        verb, index = found["verb"], found["index"]
        indexed |= index is not None
        if verb is None:
            yield found[0]
        elif verb in ("", "%"):
            yield verb or "%!(NOVERB)"
        elif index and not 1 <= int(index) <= len(operands):
            yield f"%!{verb}(BADINDEX)"
        elif (position := int(index) - 1 if index else position) >= len(operands):
            yield f"%!{verb}(MISSING)"
        else:
            precision = None if found["precision"] is None else int(found["precision"] or 0)
            directive = _Directive(found["flags"], int(found["width"] or 0), precision, verb)
            yield _format(directive, operands[position])
            position += 1
    if not indexed and position < len(operands):
        plain = _Directive("", 0, None, "v")
        extra = (f"{_type(each)}={_format(plain, each)}" for each in operands[position:])
        yield f"%!(EXTRA {', '.join(extra)})"


def _type(operand: _Operand) -> str:
    if isinstance(operand, int):
        return "int" if operand in INT64 else "*big.Int"
    return "string" if isinstance(operand, str) else "float64"


def _format(directive: _Directive, operand: _Operand) -> str:
    if directive.verb == "T":
        return directive.pad(_type(operand)[: directive.precision])
    if isinstance(operand, str):
        text = _string(directive, operand)
    elif isinstance(operand, int):
        text = _integer(directive, operand)
    else:
        text = _float(directive, operand)
    if text is None:
        # Go keeps the flags for the value that it quotes, and `d` and `g` heed a plus.
        usual = "s" if isinstance(operand, str) else "d" if isinstance(operand, int) else "g"
        quoted = _format(replace(directive, verb=usual), operand)
        return f"%!{directive.verb}({_type(operand)}={quoted})"
    return text


def _string(directive: _Directive, text: str) -> str | None:
    verb, flags = directive.verb, directive.flags
    if verb in "xX":
        data = text.encode(errors="replace")[: directive.precision]
        digits = data.hex(" ") if " " in flags else data.hex()
        return directive.pad(digits.upper() if verb == "X" else digits)
    text = text[: directive.precision]
    if verb == "q":
        return directive.pad(_quote(text, ascii_only="+" in flags))
    return directive.pad(text) if verb in "sv" else None


def _integer(directive: _Directive, number: int) -> str | None:
    verb, precision = directive.verb, directive.precision
    spaced = replace(directive, flags=directive.flags.replace("0", ""))
    if number not in INT64 and verb in "sv":
        return _integer(replace(directive, verb="d"), number)
    if number not in INT64 and verb not in _BASES:
        return f"%!{verb}(big.Int={number})"
    if verb in "cq":
        char = chr(number) if 0 <= number < 0xD800 or 0xE000 <= number < 0x110000 else "\ufffd"
        return directive.pad(char if verb == "c" else _quote(char, "'", "+" in directive.flags))
    if verb == "U":
        return spaced.pad(f"U+{number % 2**64:0{max(precision or 0, 4)}X}")
    if verb not in _BASES:
        return None
    if precision == 0 and number == 0:
        return spaced.pad("")
    sign = directive.sign(number < 0)
    if precision is None:
        precision = directive.width - len(sign) if directive.fills_zeros else 0
    digits = format(abs(number), _BASES[verb]).zfill(precision)
    return spaced.pad(sign + "0o" * (verb == "O") + digits)


def _float(directive: _Directive, number: float) -> str | None:
    verb, precision, size = directive.verb, directive.precision, abs(number)
    if verb in "eEfF":
        digits = format(size, f".{6 if precision is None else precision}{verb}")
    elif verb in "vgG":
        digits = _shortest(size) if precision is None else format(size, f".{precision}g")
        digits = digits.upper() if verb == "G" else digits
    elif verb in "bxX":
        raise EvaluationError(f"kgguard's sprintf does not supply %{verb} of a fraction")
    else:
        return None
    sign = directive.sign(math.copysign(1, number) < 0)
    if directive.fills_zeros:
        return sign + digits.rjust(directive.width - len(sign), "0")
    return directive.pad(sign + digits)


def _shortest(size: float) -> str:
    exact = Decimal(repr(size)).normalize()
    if -4 <= exact.adjusted() < 6:
        return format(exact, "f")
    mantissa, exponent = format(exact, "e").split("e")
    return f"{mantissa}e{int(exponent):+03d}"
