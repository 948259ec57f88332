"""What a service and its clients say to each other.

A call is a series of POSTs to one path. The client opens it, and each reply either ends it or
asks for one thing: a proof of a key, a signature, a piece of a file. Every body is a frame: four
bytes of length, that much JSON, and then any bytes that go with it.
"""

import json
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from kgguard import errors
from kgguard._features.catalog import remote_of
from kgguard._remote import Remote
from kgguard.audit._encoding import canonical, sha256_hex
from kgguard.errors import Failed, InvalidInput, KgguardError, Tampered

Json = dict[str, Any]
Message = tuple[Json, bytes]

PATH = "/v1/call"
MEDIA_TYPE = "application/vnd.kgguard.frame"
# Room for the most characters that the gate takes, each escaped.
REQUEST_BYTES = 16 << 20
REPLY_BYTES = 1 << 30
PIECE_BYTES = 1 << 20
KEY_TAGS = 4096
# A service that is at work says so this often.
BEAT_SECONDS = 1.0

_ERRORS: dict[str, type[KgguardError]] = {name: getattr(errors, name) for name in errors.__all__}


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="surrogateescape")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError("not a plain value")


def dumps(value: object) -> bytes:
    """Not orjson: a lone surrogate or a huge number must reach the gate, to be recorded."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain)
    return text.encode(errors="surrogatepass")


def loads(data: bytes) -> Json:
    """A JSON object. Raises ValueError for anything else."""
    try:
        value = json.loads(data.decode(errors="surrogatepass"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    return value


def frame(message: Mapping[str, Any], data: bytes = b"") -> bytes:
    """A body that holds the message, and then `data`."""
    head = dumps(message)
    return len(head).to_bytes(4) + head + data


def unframe(body: bytes) -> Message:
    """The message and its bytes. Raises ValueError."""
    end = 4 + int.from_bytes(body[:4])
    if end > len(body):
        raise ValueError("it is cut short")
    return loads(body[4:end]), body[end:]


def login(log: str, principal: str, challenge: str, request: bytes) -> bytes:
    """What proves a key, for one request. Its `type` keeps it from passing for a statement."""
    bound = {"log": log, "principal": principal, "challenge": challenge}
    return canonical({"type": "kgguard/login/v1", **bound, "request": sha256_hex(request)})


def files_of(
    method: str, operation: str, arguments: Mapping[str, Any]
) -> tuple[Remote, dict[str, Path]]:
    """What the operation declares, and the paths given for its files. Only a real call has any."""
    declared = remote_of(operation) if method in ("call", "ingest") else Remote()
    given = (name for name in declared.files if isinstance(arguments.get(name), str))
    return declared, {name: Path(arguments[name]) for name in given}


def key_tag(public: str) -> str:
    """As in the name of a key's file."""
    return sha256_hex(public.encode())[:16]


def this_user() -> str:
    """The same for two processes only if one OS user of one machine runs both."""
    machine = socket.gethostname()
    with suppress(OSError):
        machine = Path("/proc/sys/kernel/random/boot_id").read_text()
    return sha256_hex(f"{machine} {os.geteuid()}".encode())


def error_fields(error: KgguardError) -> Json:
    """An error as it is sent, under the name of its nearest public class."""
    kind = next(each.__name__ for each in type(error).__mro__ if each in _ERRORS.values())
    fields = {"kind": kind, "message": str(error), "code": error.code, "audit_seq": error.audit_seq}
    return fields | {key: getattr(error, key) for key in ("seq", "entries") if hasattr(error, key)}


def error_from(fields: Json) -> KgguardError:
    """The error that `error_fields` described. An unknown class becomes `Failed`."""
    error = _ERRORS.get(fields["kind"], Failed)(str(fields["message"]), code=str(fields["code"]))
    error.audit_seq = fields["audit_seq"]
    if isinstance(error, Tampered):
        error.seq = fields.get("seq")
    if isinstance(error, Tampered | errors.Unverifiable):
        error.entries = fields.get("entries", 0)
    return error


def host_only() -> InvalidInput:
    """The error for a call that cannot be made through a service."""
    return InvalidInput(
        "this needs the workspace itself, which the service alone holds; run it on the service's "
        "host, as its user, with a configuration that has no service.url",
        code="host_only",
    )
