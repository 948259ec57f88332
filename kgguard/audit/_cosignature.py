"""Witnesses' cosignatures: c2sp.org/tlog-cosignature, in Ed25519. Faults raise ValueError."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from kgguard.audit import _ed25519
from kgguard.audit._note import Checkpoint, VerifierKey

COSIGNATURE_V1 = 0x04

# The last second of the year 9999, past which a time has no RFC 3339 form.
_LAST_TIME = 253_402_300_799


@dataclass(frozen=True)
class Cosignature:
    """A witness's word that, at `time`, it had seen no larger or different history."""

    name: str
    time: datetime


@lru_cache(maxsize=256)
def witness_key(vkey: str) -> VerifierKey:
    """Parse a verifier key that must be of the cosigning type."""
    key = VerifierKey.parse(vkey)
    if key.algorithm != COSIGNATURE_V1:
        raise ValueError("a witness's key is a verifier key of type 0x04")
    return key


def cosigned(checkpoint: Checkpoint, witnesses: Iterable[str]) -> list[Cosignature]:
    """One cosignature for each of these witnesses that gave any. Other keys are ignored."""
    found = []
    for key in map(witness_key, dict.fromkeys(witnesses)):
        if times := [_check(key, blob, checkpoint) for blob in checkpoint.signatures_by(key)]:
            found.append(Cosignature(key.name, datetime.fromtimestamp(min(times), UTC)))
    return found


def _check(key: VerifierKey, blob: bytes, checkpoint: Checkpoint) -> int:
    time = int.from_bytes(blob[:8], "big")
    if len(blob) != 72 or time > _LAST_TIME:
        raise ValueError("a witness's cosignature is malformed")
    message = f"cosignature/v1\ntime {time}\n{checkpoint.body}"
    try:
        _ed25519.check_signature(key.public, blob[8:], message.encode())
    except ValueError:
        raise ValueError("a witness's cosignature does not verify") from None
    return time
