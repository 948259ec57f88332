"""MCP on standard input and output.

The SDK turns some calls away before any handler or middleware runs, so every message passes
through here in both directions, and no refusal of a call leaves without its entry.
"""

import fcntl
import itertools
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import anyio
import mcp_types as types
from anyio import to_thread
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage

from kgguard.guard import Guard
from kgguard.mcp._frames import Unreadable, read_frame
from kgguard.mcp._refusals import recorded_error, unreadable_reply
from kgguard.mcp._server import IN_FLIGHT, build_server, silence_sdk


@dataclass
class _Waiting:
    request: types.JSONRPCRequest
    cancelled: bool = False


class _Relay:
    def __init__(self, guard: Guard, wire: int) -> None:
        self._guard = guard
        self._wire = wire
        self._writing = anyio.Lock(fast_acquire=True)
        # Under numbers of our own, since a client may use one ID twice.
        self._waiting: dict[types.RequestId | None, _Waiting] = {}
        self._numbers = itertools.count()
        # With no room, input is not read, so a client that outruns the log waits.
        self._room = anyio.Semaphore(IN_FLIGHT, fast_acquire=True)
        self._reading = anyio.CancelScope()
        self._stopping = False

    async def stop_on_signal(self) -> None:
        """SIGTERM ends the input. Calls in flight are still recorded and answered."""
        with anyio.open_signal_receiver(signal.SIGTERM) as signals:
            await anext(signals)
        self._stopping = True
        self._reading.cancel()

    async def _next(self, stdin: BinaryIO) -> types.JSONRPCMessage | Unreadable | None:
        if not self._stopping:
            with anyio.CancelScope() as self._reading:
                return await to_thread.run_sync(read_frame, stdin, abandon_on_cancel=True)
        return None

    async def inward(self, stdin: BinaryIO, server: ObjectSendStream[SessionMessage]) -> None:
        async with server:
            while frame := await self._next(stdin):
                if isinstance(frame, Unreadable):
                    await self._send(await unreadable_reply(self._guard, frame))
                elif isinstance(frame, types.JSONRPCRequest):
                    await self._room.acquire()
                    number = next(self._numbers)
                    self._waiting[number] = _Waiting(frame)
                    await server.send(SessionMessage(frame.model_copy(update={"id": number})))
                elif getattr(frame, "method", None) == "notifications/cancelled":
                    self._cancel(getattr(frame, "params", None) or {})
                else:
                    await server.send(SessionMessage(frame))
            # The SDK abandons the calls in flight when its input ends.
            for _ in range(IN_FLIGHT):
                await self._room.acquire()

    async def _send(self, message: types.JSONRPCMessage) -> None:
        line = f"{message.model_dump_json(by_alias=True, exclude_unset=True)}\n"
        async with self._writing:
            await to_thread.run_sync(_write_all, self._wire, line.encode())

    def _cancel(self, params: dict[str, Any]) -> None:
        """The call still runs, and so is recorded. Only its reply is dropped."""
        for each in self._waiting.values():
            each.cancelled |= each.request.id == params.get("requestId")

    async def outward(self, server: ObjectReceiveStream[SessionMessage]) -> None:
        async for item in server:
            reply = item.message
            if not isinstance(reply, types.JSONRPCResponse | types.JSONRPCError):
                await self._send(reply)
            elif waiting := self._waiting.pop(reply.id, None):
                changes: dict[str, Any] = {"id": waiting.request.id}
                if isinstance(reply, types.JSONRPCError):
                    changes["error"] = await recorded_error(
                        self._guard, waiting.request, reply.error
                    )
                if not waiting.cancelled:
                    await self._send(reply.model_copy(update=changes))
                self._room.release()


def _write_all(descriptor: int, data: bytes) -> None:
    unsent = memoryview(data)
    while unsent:
        unsent = unsent[os.write(descriptor, unsent) :]


async def _serve(guard: Guard, stdin: BinaryIO, wire: int) -> None:
    server, relay = build_server(lambda _: guard), _Relay(guard, wire)
    to_server, requests = anyio.create_memory_object_stream[SessionMessage](IN_FLIGHT)
    replies, from_server = anyio.create_memory_object_stream[SessionMessage](IN_FLIGHT)
    async with from_server, anyio.create_task_group() as signals:
        if threading.current_thread() is threading.main_thread():
            signals.start_soon(relay.stop_on_signal)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(relay.inward, stdin, to_server)
            tasks.start_soon(relay.outward, from_server)
            await server.run(requests, replies, server.create_initialization_options())
        signals.cancel_scope.cancel()


@contextmanager
def _private_stdout() -> Iterator[int]:
    """A descriptor for replies. Meanwhile, whatever a library prints goes to standard error."""
    stdout = sys.stdout.fileno()
    wire = fcntl.fcntl(stdout, fcntl.F_DUPFD_CLOEXEC, 3)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2((sys.__stderr__ or nowhere).fileno(), stdout)
    try:
        yield wire
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(wire, stdout)
        os.close(wire)


def serve_stdio(guard: Guard) -> None:
    """Serve until SIGTERM, or until the client closes standard input or standard output."""
    silence_sdk()
    # Not sys.stdin: Python aborts at exit if a thread is still waiting to read that.
    stdin = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
    try:
        with _private_stdout() as wire:
            anyio.run(_serve, guard, stdin, wire)
    except* (BrokenPipeError, ConnectionResetError, anyio.BrokenResourceError):
        logging.getLogger(__name__).debug("the client has gone")
