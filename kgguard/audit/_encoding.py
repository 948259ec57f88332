"""Canonical JSON and its limits, hashes, base64 and times (SPEC section 1)."""

import base64
import hashlib
import re
from datetime import UTC, datetime
from typing import Any

import orjson


def canonical(value: Any) -> bytes:
    """RFC 8785 bytes of a value with ASCII keys and no floats, which is all that we sign.

    Within that subset RFC 8785 is sorted, compact JSON; tests hold this to a full
    implementation. Integers past 2^53 and lone surrogates raise TypeError.
    """
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER)


def sha256_hex(data: bytes) -> str:
    """The hash as 64 lower-case hex digits."""
    return hashlib.sha256(data).hexdigest()


def b64(data: bytes) -> str:
    """Standard base64, with padding."""
    return base64.b64encode(data).decode()


def unb64(text: str) -> bytes:
    """Decode base64, refusing every spelling but the one that `b64` gives."""
    data = base64.b64decode(text, validate=True)
    if b64(data) != text:
        raise ValueError("base64 is not in its canonical form")
    return data


def timestamp(moment: datetime) -> str:
    """A fixed-width RFC 3339 time, so that the order of the strings is the order in time."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


# Everything up to the next bracket or comma that is not in a string.
_STRUCTURE = re.compile(r'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{},])', re.DOTALL)
_ALLOWANCE = 4096
_CHARS_PER_CONTAINER = 100
_CHARS_PER_COMMA = 30
_MOST_KEYS = 64


def check_density(text: str) -> None:
    """Refuse JSON that costs far more to parse than any proof of its size.

    Raises ValueError. It builds no value, and stops at the first limit that is passed.
    """
    containers = _ALLOWANCE + len(text) // _CHARS_PER_CONTAINER
    commas = _ALLOWANCE + len(text) // _CHARS_PER_COMMA
    # For each open container, the commas that it may still hold.
    room: list[int] = []
    end = 0
    while found := _STRUCTURE.match(text, end):
        end, mark = found.end(), found[1]
        if mark in "[{":
            containers -= 1
            room.append(_MOST_KEYS - 1 if mark == "{" else commas)
        elif not room:
            return
        elif mark == ",":
            commas -= 1
            room[-1] -= 1
        else:
            room.pop()
        if containers < 0 or commas < 0 or (room and room[-1] < 0):
            raise ValueError("it holds far more values than a file of its kind and size can")
