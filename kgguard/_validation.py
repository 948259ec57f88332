"""Pydantic's errors in words that are safe to print: any input, even a key, may be a secret."""

import re
from collections.abc import Sequence
from functools import lru_cache

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_PROBLEMS_SHOWN = 3
_WORDS = re.compile(r"[A-Za-z][A-Za-z0-9]{0,14}(?:[_.-][A-Za-z0-9]{1,15}){0,4}")

_WORDING = {
    "missing": "is required; add it",
    "extra_forbidden": "is not a known field; remove it",
    "string_type": "should be text",
    "string_unicode": "should be valid Unicode text",
    "bool_type": "should be true or false",
    "bool_parsing": "should be true or false",
    "int_type": "should be a whole number",
    "int_parsing": "should be a whole number",
    "float_type": "should be a number",
    "float_parsing": "should be a number such as 0.5, with no unit",
    "list_type": "should be a list",
    "tuple_type": "should be a list",
    "dict_type": "should be a mapping of keys to values",
    "model_type": "should be a mapping of keys to values",
    # Pydantic's own messages for these quote the input.
    "union_tag_invalid": "should be one of {expected_tags}",
    "uuid_parsing": "should be a UUID",
    "bytes_invalid_encoding": "should be valid {encoding}",
    "timezone_offset": "has the wrong time zone",
    "zoneinfo_str": "should be a time zone",
}


@lru_cache(maxsize=256)
def _is_secret(key: str) -> bool:
    # Imported here, so that only a refusal pays for loading the detectors.
    from kgguard._policy.secrets import scan

    return bool(scan(key).secrets)


def _is_printable_key(key: str) -> bool:
    """Whether a key from the input is a few plain words, and no secret."""
    is_plain = len(key) <= 40 and _WORDS.fullmatch(key) and sum(c.isdigit() for c in key) <= 3
    return bool(is_plain) and not _is_secret(key)


def describe_location(location: Sequence[int | str]) -> str:
    """A place such as `server.auth.tokens[0].name`, with `<key>` for an unsafe key."""
    place = ""
    for part in location:
        if isinstance(part, int):
            place += f"[{part}]" if 0 <= part < 1_000_000 else "[<key>]"
        elif part != "[key]":
            place += "." + (part if _is_printable_key(part) else "<key>")
    return place.removeprefix(".")


def describe_problem(problem: ErrorDetails) -> str:
    """What is wrong with one value, without its place."""
    if wording := _WORDING.get(problem["type"]):
        return wording.format_map(problem.get("ctx", {}))
    message = re.sub(r"^(Value error,|Assertion failed,|Input|String|Tuple) ", "", problem["msg"])
    # A validator may let through an error from a library that quotes its argument.
    given = problem.get("input")
    if problem["type"] in ("value_error", "assertion_error") and isinstance(given, str):
        quoted = repr(given) in message or (len(given) >= 8 and given in message)
        if quoted:
            return "is not valid"
    return message.replace(" after validation", "")


def describe_validation(error: ValidationError) -> str:
    """The first few problems, each as `field: what is wrong`."""
    problems = error.errors(include_url=False)
    parts = [
        ": ".join(filter(None, (describe_location(problem["loc"]), describe_problem(problem))))
        for problem in problems[:_PROBLEMS_SHOWN]
    ]
    if len(problems) > _PROBLEMS_SHOWN:
        parts.append(f"and {len(problems) - _PROBLEMS_SHOWN} more")
    return "; ".join(parts)
