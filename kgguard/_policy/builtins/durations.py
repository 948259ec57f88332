"""`time.parse_duration_ns`: Go's `time.ParseDuration`, with OPA's days, weeks and years."""

import re
from decimal import Decimal

from kgguard._policy.builtins.values import INT64, BuiltinError, Value, string

_HOUR = 3600 * 10**9
_UNITS = {
    "ns": 1,
    **dict.fromkeys(("us", "µs", "μs"), 10**3),
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": _HOUR,
    "d": 24 * _HOUR,
    "w": 7 * 24 * _HOUR,
    "y": 365 * 24 * _HOUR,
}
_PART = re.compile(rf"(\d++\.?\d*+|\.\d++)({'|'.join(_UNITS)})", re.A)
_DURATION = re.compile(rf"[+-]?(?:(?:{_PART.pattern})+|0)", re.A)


def parse_duration_ns(duration: Value) -> int:
    text = string(duration)
    if not _DURATION.fullmatch(text):
        raise BuiltinError
    parts = (
        min(Decimal(size), Decimal(2**64)) * _UNITS[unit] for size, unit in _PART.findall(text)
    )
    total = sum(map(int, parts)) * (-1 if text.startswith("-") else 1)
    if total not in INT64:
        raise BuiltinError
    return total
