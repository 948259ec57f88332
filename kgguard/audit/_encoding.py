"""Canonical JSON, hashes, base64 and times (SPEC section 1)."""

import base64
import hashlib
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
