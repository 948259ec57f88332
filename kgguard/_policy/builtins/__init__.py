"""The built-ins that kgguard supplies to a module: those that it lacks, or gets wrong.

Each gives what `opa eval` gives, and tests/policy/test_builtins.py compares them. As there, an
operand that a built-in cannot use makes its result undefined.
"""

from collections.abc import Callable, Sequence
from typing import Any

from kgguard._policy.builtins import (
    aggregates,
    durations,
    encodings,
    semver,
    sprintf,
    strings,
    times,
)
from kgguard._policy.builtins.values import BuiltinError, dump, parse
from kgguard._policy.evaluation import EvaluationError

SUPPLIED: dict[str, Callable[..., Any]] = {
    "base64.decode": encodings.base64_decode,
    "base64.is_valid": encodings.base64_is_valid,
    "base64url.decode": encodings.base64url_decode,
    "indexof": strings.indexof,
    "indexof_n": strings.indexof_n,
    "internal.template_string": strings.template,
    "json.marshal": encodings.json_marshal,
    "numbers.range_step": aggregates.range_step,
    "object.subset": aggregates.subset,
    "replace": strings.replace,
    "semver.compare": semver.compare,
    "semver.is_valid": semver.is_valid,
    "sprintf": sprintf.sprintf,
    "strings.any_prefix_match": strings.any_prefix_match,
    "strings.any_suffix_match": strings.any_suffix_match,
    "strings.count": strings.count,
    "strings.replace_n": strings.replace_n,
    "time.add_date": times.add_date,
    "time.clock": times.clock,
    "time.date": times.date,
    "time.diff": times.diff,
    "time.format": times.format_time,
    "time.parse_duration_ns": durations.parse_duration_ns,
    "time.parse_ns": times.parse_ns,
    "time.parse_rfc3339_ns": times.parse_rfc3339_ns,
    "time.weekday": times.weekday,
    "trace": strings.trace,
}


def call(name: str, operands: Sequence[str]) -> str | None:
    """Operands and result are written as Rego. None is undefined."""
    if name not in SUPPLIED:
        raise EvaluationError(f"it calls {name}, which kgguard does not supply")
    try:
        return dump(SUPPLIED[name](*map(parse, operands)))
    except BuiltinError:
        return None
