"""Lines of input as JSON-RPC messages. A line that is not one is described, never quoted."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import mcp_types as types

MAX_LINE_BYTES = 4 << 20

_EDGE_BYTES = 1024
_ID = rb'"id"\s*:\s*(-?\d{1,19}|"[ !#-\[\]-~]{0,200}")\s*'
_ENVELOPE = rb'"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s,\s*)*%s[,}]" % (_ENVELOPE, _ID))
_ID_LAST = re.compile(rb"%s(?:,\s*%s)*\}\s*\Z" % (_ID, _ENVELOPE))


@dataclass(frozen=True)
class Unreadable:
    """`sent` is only for the gate to search for secrets."""

    id: types.RequestId | None
    code: int
    why: str
    sent: Any


def read_frame(stream: BinaryIO) -> types.JSONRPCMessage | Unreadable | None:
    """The next line that is not blank, or None at the end of input."""
    while data := stream.readline(MAX_LINE_BYTES + 1):
        if len(data) > MAX_LINE_BYTES and not data.endswith(b"\n"):
            return too_large(data, _skip(stream, data))
        if line := trimmed(data):
            return parse(line)
    return None


def trimmed(data: bytes) -> bytes:
    """Without a byte order mark or the white space around it."""
    return data.removeprefix(b"\xef\xbb\xbf").strip()


def too_large(head: bytes, tail: bytes) -> Unreadable:
    """The refusal of an oversize message, with its ID if that is near either end."""
    why = f"the message is larger than {MAX_LINE_BYTES >> 20} MiB; send less"
    return Unreadable(_id_near(head, tail), types.INVALID_REQUEST, why, "")


def _skip(stream: BinaryIO, tail: bytes) -> bytes:
    """Pass over the rest of a line without holding it. Returns how it ends."""
    while not tail.endswith(b"\n") and (more := stream.readline(MAX_LINE_BYTES)):
        tail = tail[-_EDGE_BYTES:] + more
    return tail


def parse(line: bytes) -> types.JSONRPCMessage | Unreadable:
    """The message, or why it cannot be taken. It never raises."""
    with suppress(ValueError):
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
        # The SDK takes a request with a bad ID for a notification, and drops it unrecorded.
        if not isinstance(message, types.JSONRPCNotification) or (
            message.method != "tools/call" and "id" not in json.loads(line)
        ):
            return message
    try:
        sent = json.loads(line.decode())
    except (ValueError, RecursionError):
        why = "the message is not UTF-8 JSON of a usable depth and size; send one per line or POST"
        return Unreadable(_id_near(line, line), types.PARSE_ERROR, why, line)
    why = (
        "the message is not a JSON-RPC 2.0 request with a string or integer id, whole Unicode "
        "characters and a usable depth; correct it and send it again"
    )
    return Unreadable(_id_in(sent), types.INVALID_REQUEST, why, sent)


def _id_in(sent: Any) -> types.RequestId | None:
    given = sent.get("id") if isinstance(sent, dict) else None
    usable = type(given) is int or (isinstance(given, str) and given.isprintable())
    return given if usable else None


def _id_near(head: bytes, tail: bytes) -> types.RequestId | None:
    """Without its ID in the reply a client waits for ever. Clients write it first or last."""
    found = _ID_FIRST.match(head[:_EDGE_BYTES]) or _ID_LAST.search(tail[-_EDGE_BYTES:])
    if found is None:
        return None
    return found[1][1:-1].decode() if found[1].startswith(b'"') else int(found[1])
