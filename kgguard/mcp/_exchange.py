"""One HTTP request and its reply.

The SDK turns some calls away before any handler runs, so its reply is held here until the
refusal has an entry.
"""

import logging
import time
from collections import defaultdict
from contextlib import suppress

import anyio
import mcp_types as types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from kgguard._ops import is_fault, note
from kgguard.errors import KgguardError
from kgguard.guard import Guard
from kgguard.mcp._admission import SESSION_HEADER, WELL_KNOWN, Admission, Admitted, TurnedAway
from kgguard.mcp._frames import MAX_LINE_BYTES, Unreadable, parse, too_large, trimmed
from kgguard.mcp._refusals import recorded_error, unreadable_reply
from kgguard.mcp._server import IN_FLIGHT, Context, build_server
from kgguard.mcp._tools import TOOL_NAMES

PATH = "/mcp"
BODY_SECONDS = 30
_QUIET_SECONDS = 60
_GUARD = "kgguard.guard"
_HEADERS = "send Content-Type: application/json, and Accept: application/json, text/event-stream"


def _guard_of(context: Context) -> Guard:
    assert context.request is not None
    guard: Guard = context.request.scope[_GUARD]
    return guard


def _answered(context: Context, tool: str, error: KgguardError | None) -> None:
    assert context.request is not None
    note(context.request.scope, operation=tool if tool in TOOL_NAMES else None)
    if error:
        note(context.request.scope, code=error.code, fault=is_fault(error))


def _reply(message: types.JSONRPCError, status: int) -> Response:
    body = {**message.model_dump(mode="json", by_alias=True, exclude_none=True), "id": message.id}
    return JSONResponse(body, status)


async def _body(request: Request) -> bytes | tuple[int, Unreadable]:
    """The whole body, or a status and the reason that there is none."""
    body = bytearray()
    with suppress(ClientDisconnect), anyio.move_on_after(BODY_SECONDS):
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_LINE_BYTES:
                return 413, too_large(bytes(body), b"")
        return trimmed(bytes(body))
    why = f"the body did not arrive whole within {BODY_SECONDS} s; send it again"
    return 408, Unreadable(None, types.INVALID_REQUEST, why, "")


class Exchanges:
    """The ASGI application."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self.sdk = StreamableHTTPSessionManager(
            build_server(_guard_of, _answered), json_response=True, stateless=True
        )
        # Past this a principal's bodies are not read, so a client that outruns the log waits.
        self._room: dict[str, anyio.Semaphore] = defaultdict(lambda: anyio.Semaphore(IN_FLIGHT))
        self._quiet_until: dict[str, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except TurnedAway as refused:
            note(scope, code=refused.code)
            body = {"error": str(refused), "code": refused.code}
            response = JSONResponse(body, refused.status, refused.headers)
        except KgguardError as error:
            note(scope, code=error.code)
            # The cause names files, and the caller may be anyone. Seldom, as they may flood.
            if time.monotonic() >= self._quiet_until.get(error.code, 0):
                self._quiet_until[error.code] = time.monotonic() + _QUIET_SECONDS
                logging.getLogger("kgguard").error("kgguard: %s", error)
            why = "the server cannot use its audit log; tell its operator"
            response = JSONResponse({"error": why, "code": error.code}, 503)
        response.headers["Cache-Control"] = "no-store"
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        path = request.scope["path"]
        is_discovery = request.method in ("GET", "HEAD") and path.startswith(WELL_KNOWN)
        if is_discovery and (metadata := await self._admission.metadata(path)):
            return JSONResponse(metadata)
        if path not in (PATH, f"{PATH}/"):
            raise TurnedAway(404, "not_found", f"MCP is served at {PATH}")
        admitted = await self._admission.admit(request)
        if request.method != "POST":
            why = "this server has no stream to open and no session to close; use POST"
            raise TurnedAway(405, "method_not_allowed", why, {"Allow": "POST"})
        async with self._room[admitted.principal]:
            body = await _body(request)
            if isinstance(body, tuple):
                note(request.scope, code="malformed")
                return _reply(await unreadable_reply(admitted.guard, body[1]), body[0])
            frame = parse(body)
            if isinstance(frame, Unreadable):
                note(request.scope, code="malformed")
                return _reply(await unreadable_reply(admitted.guard, frame), 400)
            if not isinstance(frame, types.JSONRPCRequest):
                return Response(status_code=202)
            return await self._answer(request.scope, admitted, frame, body)

    async def _answer(
        self, scope: Scope, admitted: Admitted, frame: types.JSONRPCRequest, body: bytes
    ) -> Response:
        status, answer = await self._ask_sdk({**scope, _GUARD: admitted.guard}, body)
        error = types.ErrorData(code=types.INVALID_REQUEST, message=_HEADERS)
        with suppress(ValueError):
            reply = types.jsonrpc_message_adapter.validate_json(answer, by_name=False)
            if isinstance(reply, types.JSONRPCResponse):
                opens = frame.method == "initialize"
                headers = {SESSION_HEADER: self._admission.new_session(admitted)} if opens else {}
                return Response(answer, status, headers, "application/json")
            if isinstance(reply, types.JSONRPCError):
                error = reply.error
        note(scope, code="malformed")
        error = await recorded_error(admitted.guard, frame, error)
        return _reply(types.JSONRPCError(jsonrpc="2.0", id=frame.id, error=error), status)

    async def _ask_sdk(self, scope: Scope, body: bytes) -> tuple[int, bytes]:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        sent: list[Message] = []

        async def receive() -> Message:
            # The SDK never hears that a client has gone, so the call runs and is recorded.
            if not unread:
                await anyio.sleep_forever()
            return unread.pop()

        async def send(message: Message) -> None:
            sent.append(message)

        private = (b"authorization", SESSION_HEADER.encode())
        headers = [pair for pair in scope["headers"] if pair[0] not in private]
        await self.sdk.handle_request({**scope, "headers": headers}, receive, send)
        return sent[0]["status"], b"".join(each.get("body", b"") for each in sent)
