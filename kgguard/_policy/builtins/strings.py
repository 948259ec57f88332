"""Built-ins on strings."""

import re

from kgguard._policy.builtins.values import BuiltinError, Object, Set, Value, joined, render, string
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


def indexof(haystack: Value, needle: Value) -> int:
    if not string(needle):
        raise BuiltinError
    return string(haystack).find(string(needle))


def replace(text: Value, old: Value, new: Value) -> str:
    return _replaced(string(text), {string(old): string(new)})


def replace_n(patterns: Value, text: Value) -> str:
    if not isinstance(patterns, Object):
        raise BuiltinError
    return _replaced(string(text), {string(old): string(new) for old, new in patterns.pairs})


def _replaced(text: str, patterns: dict[str, str]) -> str:
    """In one pass, so that no replacement is replaced. The first pattern that matches wins."""
    if not patterns:
        return text
    parts = re.split(f"({'|'.join(map(re.escape, patterns))})", text)
    return joined(patterns[part] if place % 2 else part for place, part in enumerate(parts))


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
