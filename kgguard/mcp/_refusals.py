"""Entries for the messages that never reach a tool, on either transport."""

from typing import Any

import mcp_types as types
from anyio import to_thread

from kgguard._limits import MALFORMED_CHARS
from kgguard.errors import CarriesSecret
from kgguard.guard import Guard
from kgguard.mcp._frames import Unreadable
from kgguard.mcp._server import refusal

_MALFORMED = "the request is not a well-formed tools/call for this session; see tools/list"
_TOO_LONG = "the request is not valid, and is too long to quote; correct it, and send less"


async def unreadable_reply(guard: Guard, frame: Unreadable) -> types.JSONRPCError:
    params = frame.sent.get("params") if isinstance(frame.sent, dict) else None
    why = await _record(guard, params, frame.sent, frame.why)
    error = types.ErrorData(code=frame.code, message=why)
    return types.JSONRPCError(jsonrpc="2.0", id=frame.id, error=error)


async def recorded_error(
    guard: Guard, request: types.JSONRPCRequest, sdk: types.ErrorData
) -> types.ErrorData:
    """The gate's own refusals are results, so a protocol error has no entry yet."""
    # The SDK's errors may quote the request.
    if len(sdk.model_dump_json()) > MALFORMED_CHARS:
        sdk = types.ErrorData(code=sdk.code, message=_TOO_LONG)
    try:
        await to_thread.run_sync(Guard.screen, sdk.model_dump())
    except CarriesSecret as secret:
        sdk = types.ErrorData(code=sdk.code, message=str(secret))
    if request.method != "tools/call":
        return sdk
    why = await _record(guard, request.params, request.params, _MALFORMED)
    return sdk.model_copy(update={"message": why})


async def _record(guard: Guard, params: Any, sent: Any, why: str) -> str:
    tool = params.get("name") if isinstance(params, dict) else None
    return str(await to_thread.run_sync(refusal, guard, tool, sent, why))
