"""One client's MCP session, for threads: each message is taken in order, and answered in any.

The SDK settles the handshake, the protocol's version and what is well formed. It turns some
calls away before any handler runs, so its replies pass through here, and no refusal of a call
leaves without its entry.
"""

import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any, NamedTuple

import anyio
import mcp_types as types
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp.shared.message import SessionMessage

from kgguard.guard import Guard
from kgguard.mcp._frames import Unreadable
from kgguard.mcp._refusals import recorded_error, unreadable_reply
from kgguard.mcp._server import Json, answer, build_server

_Reply = types.JSONRPCResponse | types.JSONRPCError
_FAULT = types.ErrorData(code=types.INTERNAL_ERROR, message="the call failed")


class _Accepted(NamedTuple):
    """A call that the SDK took: its parameters besides the tool's own, and its result."""

    envelope: Json
    result: Json


def _envelope(request: types.JSONRPCRequest) -> Json | None:
    """What a tools/call holds besides a name and arguments, if those have the right types."""
    rest = dict(request.params or {})
    name, arguments = rest.pop("name", None), rest.pop("arguments", {})
    is_call = request.method == "tools/call" and isinstance(name, str)
    return rest if is_call and isinstance(arguments, dict) else None


def _plain(reply: _Reply, request_id: types.RequestId | None) -> Json:
    return {**reply.model_dump(mode="json", by_alias=True, exclude_unset=True), "id": request_id}


class Session:
    def __init__(self, guard: Guard, portal: BlockingPortal) -> None:
        self._guard = guard
        self._portal = portal
        self._to_sdk, self._requests = anyio.create_memory_object_stream[SessionMessage]()
        # Under numbers of our own, since a client may use one ID twice.
        self._waiting: dict[types.RequestId | None, Future[_Reply]] = {}
        self._numbers = itertools.count()
        self._accepted: _Accepted | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        server = build_server(lambda _: self._guard)
        replies, from_sdk = anyio.create_memory_object_stream[SessionMessage]()

        async def hand_back() -> None:
            try:
                async for item in from_sdk:
                    reply = item.message
                    if isinstance(reply, _Reply) and reply.id in self._waiting:
                        self._waiting.pop(reply.id).set_result(reply)
            finally:
                # If the SDK stops, no thread may wait on it for ever.
                self._requests.close()
                for waiting in list(self._waiting.values()):
                    waiting.cancel()

        async with from_sdk, anyio.create_task_group() as tasks, self._to_sdk:
            options = server.create_initialization_options()
            tasks.start_soon(server.run, self._requests, replies, options)
            tasks.start_soon(hand_back)
            yield

    def take(self, frame: types.JSONRPCMessage | Unreadable) -> Callable[[], Json] | None:
        """Call this for one message at a time. It returns the work that gives any reply."""
        if isinstance(frame, Unreadable):
            return lambda: _plain(self._portal.call(unreadable_reply, self._guard, frame), frame.id)
        if not isinstance(frame, types.JSONRPCRequest):
            self._portal.call(self._to_sdk.send, SessionMessage(frame))
            return None
        accepted = self._accepted
        # The SDK would treat this call as it did that one, so its slow route is skipped. The
        # tool's name and arguments are the gate's to check, on either route.
        if accepted and repr(accepted.envelope) == repr(_envelope(frame)):
            return lambda: self._directly(frame, accepted)
        if frame.method == "initialize":
            self._accepted = None
        number = next(self._numbers)
        reply = self._waiting[number] = Future()
        self._portal.call(
            self._to_sdk.send, SessionMessage(frame.model_copy(update={"id": number}))
        )
        return lambda: self._from_sdk(frame, reply.result())

    def _directly(self, request: types.JSONRPCRequest, like: _Accepted) -> Json:
        params: Any = request.params
        try:
            result, _ = answer(self._guard, params["name"], params.get("arguments", {}))
        except Exception:
            return self._refused(request, _FAULT)
        return {"jsonrpc": "2.0", "id": request.id, "result": {**like.result, **result}}

    def _from_sdk(self, request: types.JSONRPCRequest, reply: _Reply) -> Json:
        if isinstance(reply, types.JSONRPCError):
            return self._refused(request, reply.error)
        if (envelope := _envelope(request)) is not None:
            # Nothing of the answer itself is kept.
            wrapping = {**reply.result, "content": None, "structuredContent": None}
            self._accepted = _Accepted(envelope, wrapping)
        return _plain(reply, request.id)

    def _refused(self, request: types.JSONRPCRequest, error: types.ErrorData) -> Json:
        error = self._portal.call(recorded_error, self._guard, request, error)
        return _plain(types.JSONRPCError(jsonrpc="2.0", id=request.id, error=error), request.id)


@contextmanager
def session_for(guard: Guard) -> Iterator[Session]:
    """The SDK abandons the calls in flight when this ends, so finish them first."""
    with start_blocking_portal() as portal:
        session = Session(guard, portal)
        with ExitStack() as running:
            running.enter_context(portal.wrap_async_context_manager(session.running()))
            try:
                yield session
            finally:
                # The SDK's tasks would wrap a caller's exception in a group, so they never see it.
                running.close()
