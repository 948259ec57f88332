"""`semver.*`, by the grammar and the precedence of https://semver.org."""

import re

from kgguard._policy.builtins.values import INT64, BuiltinError, Value, string

_NAMES = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
# OPA also takes a leading `v`, and leading zeros.
_VERSION = re.compile(rf"v?(\d+)\.(\d+)\.(\d+)(?:-({_NAMES})?)?(?:\+(?:{_NAMES})?)?", re.A)


def _precedence(value: Value) -> tuple[list[int], bool, list[tuple[bool, int, str]]]:
    found = _VERSION.fullmatch(string(value))
    if not found or any(len(n) > 100 or int(n) not in INT64 for n in found.groups()[:3]):
        raise BuiltinError
    names = found[4].split(".") if found[4] else []
    prerelease = [(False, int(n[:100]), "") if n.isdigit() else (True, 0, n) for n in names]
    return [int(number) for number in found.groups()[:3]], not names, prerelease


def compare(first: Value, second: Value) -> int:
    a, b = _precedence(first), _precedence(second)
    return (a > b) - (a < b)


def is_valid(value: Value) -> bool:
    try:
        _precedence(value)
    except BuiltinError:
        return False
    return True
