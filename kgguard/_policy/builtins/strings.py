"""Built-ins on strings."""

import re

from kgguard._policy.builtins.values import BuiltinError, Set, Value, joined, render, string
from kgguard._policy.evaluation import EvaluationError


def _strings(value: Value) -> tuple[str, ...]:
    members = value.members if isinstance(value, Set) else value
    return tuple(map(string, members if isinstance(members, list) else [members]))


def any_prefix_match(search: Value, base: Value) -> bool:
    prefixes = _strings(base)
    return any(each.startswith(prefixes) for each in _strings(search))


def any_suffix_match(search: Value, base: Value) -> bool:
    suffixes = _strings(base)
    return any(each.endswith(suffixes) for each in _strings(search))


def count(search: Value, substring: Value) -> int:
    return string(search).count(string(substring))


def indexof_n(haystack: Value, needle: Value) -> list[int]:
    if not string(needle):
        raise BuiltinError
    overlapping = f"(?={re.escape(string(needle))})"
    return [found.start() for found in re.finditer(overlapping, string(haystack))]


def template(parts: Value) -> str:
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


def trace(note: Value) -> bool:
    string(note)
    return True
