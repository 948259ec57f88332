"""The built-ins that kgguard supplies to a module: those that it lacks, or gets wrong.

Each gives what `opa eval` gives, and tests/policy/test_builtins.py compares them. As there, an
operand that a built-in cannot use makes its result undefined.
"""

import base64
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from kgguard._policy.builtins import times
from kgguard._policy.builtins.values import (
    INT64,
    BuiltinError,
    Number,
    Object,
    Set,
    Value,
    identity,
    integer,
    joined,
    parse,
    render,
    sprintf,
    string,
)
from kgguard._policy.faults import VALUE_BYTES, EvaluationError, LimitExceeded

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_UNSAFE_IN_HTML = re.compile("[<>&\u2028\u2029]")

_NAMES = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
# OPA also takes a leading `v`, and leading zeros.
_VERSION = re.compile(rf"v?(\d+)\.(\d+)\.(\d+)(?:-({_NAMES})?)?(?:\+(?:{_NAMES})?)?", re.A)


def _range_step(first: Value, last: Value, step: Value) -> list[int]:
    start, end, size = map(integer, (first, last, step))
    if size < 1:
        raise BuiltinError
    if abs(end - start) // size > VALUE_BYTES // 8:
        raise LimitExceeded("it makes a value of over 1 MiB")
    return list(range(start, end + 1, size) if start <= end else range(start, end - 1, -size))


def _subset(whole: Value, part: Value) -> bool:
    match whole, part:
        case Object(pairs), Object(wanted):
            held = {identity(key): value for key, value in pairs}
            return all(identity(k) in held and _within(held[identity(k)], v) for k, v in wanted)
        case Set(members), Set(sought):
            return set(map(identity, sought)) <= set(map(identity, members))
        case list(), list():
            # As text, so that the search for a contiguous run is not quadratic.
            codes: dict[object, int] = {}
            inner, outer = (
                "".join(f"<{codes.setdefault(identity(each), len(codes))}>" for each in array)
                for array in (part, whole)
            )
            return inner in outer
        case list(), Set(sought):
            # OPA counts the array's elements that are in the set, repeats included.
            distinct = set(map(identity, sought))
            found = sum(identity(each) in distinct for each in whole)
            return bool(whole) and found >= len(distinct)
    raise BuiltinError


def _within(whole: Value, part: Value) -> bool:
    if isinstance(whole, Object | Set | list) and type(whole) is type(part):
        return _subset(whole, part)
    return identity(whole) == identity(part)


def _base64_is_valid(value: Value) -> bool:
    return isinstance(value, str) and bool(_BASE64.fullmatch(re.sub("[\r\n]", "", value)))


def _base64_decode(value: Value) -> str:
    if not _base64_is_valid(value):
        raise BuiltinError
    return base64.b64decode(string(value)).decode(errors="replace")


def _base64url_decode(value: Value) -> str:
    text = string(value)
    padded = text if text.endswith("=") else text + "=" * (-len(text) % 4)
    return _base64_decode(padded.translate(str.maketrans("-_+/", "+/-_")))


def _json_marshal(value: Value) -> str:
    match value:
        case Number(text):
            return text
        case Set(members):
            return _json_marshal(members)
        case list():
            return f"[{','.join(map(_json_marshal, value))}]"
        case Object(pairs):
            named = {key if isinstance(key, str) else _json_marshal(key): v for key, v in pairs}
            fields = (f"{_json_marshal(key)}:{_json_marshal(named[key])}" for key in sorted(named))
            return f"{{{','.join(fields)}}}"
    written = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_HTML.sub(lambda found: f"\\u{ord(found[0]):04x}", written)


def _strings(value: Value) -> tuple[str, ...]:
    members = value.members if isinstance(value, Set) else value
    return tuple(map(string, members if isinstance(members, list) else [members]))


def _any_prefix_match(search: Value, base: Value) -> bool:
    prefixes = _strings(base)
    return any(each.startswith(prefixes) for each in _strings(search))


def _any_suffix_match(search: Value, base: Value) -> bool:
    suffixes = _strings(base)
    return any(each.endswith(suffixes) for each in _strings(search))


def _count(search: Value, substring: Value) -> int:
    return string(search).count(string(substring))


def _indexof(haystack: Value, needle: Value) -> int:
    if not string(needle):
        raise BuiltinError
    return string(haystack).find(string(needle))


def _replace(text: Value, old: Value, new: Value) -> str:
    return _replaced(string(text), {string(old): string(new)})


def _replace_n(patterns: Value, text: Value) -> str:
    if not isinstance(patterns, Object):
        raise BuiltinError
    return _replaced(string(text), {string(old): string(new) for old, new in patterns.pairs})


def _replaced(text: str, patterns: dict[str, str]) -> str:
    """In one pass, so that no replacement is replaced. The first pattern that matches wins."""
    if not patterns:
        return text
    parts = re.split(f"({'|'.join(map(re.escape, patterns))})", text)
    return joined(patterns[part] if place % 2 else part for place, part in enumerate(parts))


def _indexof_n(haystack: Value, needle: Value) -> list[int]:
    if not string(needle):
        raise BuiltinError
    overlapping = f"(?={re.escape(string(needle))})"
    return [found.start() for found in re.finditer(overlapping, string(haystack))]


def _template(parts: Value) -> str:
    """`$"…{x}…"`. The compiler passes each expression as the set of its values."""
    if not isinstance(parts, list):
        raise BuiltinError
    return joined(map(_interpolated, parts))


def _interpolated(part: Value) -> str:
    if isinstance(part, Set):
        if len(part.members) > 1:
            raise EvaluationError("an expression in a template string has several values")
        part = part.members[0] if part.members else "<undefined>"
    return part if isinstance(part, str) else render(part)


def _trace(note: Value) -> bool:
    string(note)
    return True


def _precedence(value: Value) -> tuple[list[int], bool, list[tuple[bool, int, str]]]:
    found = _VERSION.fullmatch(string(value))
    if not found or any(len(n) > 100 or int(n) not in INT64 for n in found.groups()[:3]):
        raise BuiltinError
    names = found[4].split(".") if found[4] else []
    prerelease = [(False, int(n[:100]), "") if n.isdigit() else (True, 0, n) for n in names]
    return [int(number) for number in found.groups()[:3]], not names, prerelease


def _semver_compare(first: Value, second: Value) -> int:
    a, b = _precedence(first), _precedence(second)
    return (a > b) - (a < b)


def _semver_is_valid(value: Value) -> bool:
    try:
        _precedence(value)
    except BuiltinError:
        return False
    return True


SUPPLIED: dict[str, Callable[..., Any]] = {
    "base64.decode": _base64_decode,
    "base64.is_valid": _base64_is_valid,
    "base64url.decode": _base64url_decode,
    "indexof": _indexof,
    "indexof_n": _indexof_n,
    "internal.template_string": _template,
    "json.marshal": _json_marshal,
    "numbers.range_step": _range_step,
    "object.subset": _subset,
    "replace": _replace,
    "semver.compare": _semver_compare,
    "semver.is_valid": _semver_is_valid,
    "sprintf": sprintf,
    "strings.any_prefix_match": _any_prefix_match,
    "strings.any_suffix_match": _any_suffix_match,
    "strings.count": _count,
    "strings.replace_n": _replace_n,
    "time.add_date": times.add_date,
    "time.clock": times.clock,
    "time.date": times.calendar_date,
    "time.diff": times.diff,
    "time.format": times.format_time,
    "time.parse_duration_ns": times.parse_duration_ns,
    "time.parse_ns": times.parse_ns,
    "time.parse_rfc3339_ns": times.parse_rfc3339_ns,
    "time.weekday": times.weekday,
    "trace": _trace,
}


def call(name: str, operands: Sequence[str]) -> str | None:
    """Operands are written as Rego, and the result as JSON. None is undefined."""
    if name not in SUPPLIED:
        raise EvaluationError(f"it calls {name}, which kgguard does not supply")
    try:
        return json.dumps(SUPPLIED[name](*map(parse, operands)), ensure_ascii=False)
    except BuiltinError:
        return None
