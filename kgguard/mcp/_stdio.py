"""MCP on standard input and output.

Threads take turns to read a line, and each answers the one that it read, since handing a call
from thread to thread takes long beside the call itself.
"""

import fcntl
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import BinaryIO

import mcp_types as types
from pydantic_core import to_json

from kgguard._waking import wait_intervals
from kgguard.guard import Guard
from kgguard.mcp._frames import read_frame
from kgguard.mcp._server import IN_FLIGHT, Json, silence_sdk
from kgguard.mcp._session import Session, session_for

_CANCELLED = "notifications/cancelled"


@dataclass(eq=False)
class _Taken:
    id: types.RequestId | None
    cancelled: bool = False


class _Workers:
    """With all of them busy, input is not read, so a client that outruns the log waits."""

    def __init__(self, session: Session, stdin: BinaryIO, wire: int) -> None:
        self._session = session
        self._stdin = stdin
        self._wire = wire
        self._reading = threading.Lock()
        self._writing = threading.Lock()
        # It guards the three that follow.
        self._changed = threading.Condition()
        self._in_flight: set[_Taken] = set()
        self._threads = 0
        self._stopping = False
        # A signal's handler may put to this kind of queue, as it may not take a lock.
        self._ends: SimpleQueue[BaseException | None] = SimpleQueue()

    def stop(self) -> None:
        self._ends.put(None)

    def run(self) -> None:
        """Until the input ends, or `stop`. Calls in flight are still recorded and answered."""
        self._add_thread()
        try:
            for spell in wait_intervals():
                with suppress(Empty):
                    fault = self._ends.get(timeout=spell)
                    break
        finally:
            with self._changed:
                self._stopping = True
                for spell in wait_intervals():
                    if self._changed.wait_for(lambda: not self._in_flight, spell):
                        break
        if fault:
            raise fault

    def _add_thread(self) -> None:
        self._threads += 1
        # A daemon, since nothing can interrupt its wait for a line.
        threading.Thread(target=self._work, name="mcp", daemon=True).start()

    def _work(self) -> None:
        try:
            while self._answer_one():
                pass
        except BaseException as fault:
            self._ends.put(fault)
        self.stop()

    def _answer_one(self) -> bool:
        taken = _Taken(None)
        try:
            with self._reading:
                frame = None if self._stopping else read_frame(self._stdin)
                taken.id = getattr(frame, "id", None)
                if frame is None or not self._admit(taken):
                    return False
                if isinstance(frame, types.JSONRPCNotification) and frame.method == _CANCELLED:
                    self._cancel(frame.params or {})
                    return True
                work = self._session.take(frame)
            reply = work and work()
            if reply and not taken.cancelled:
                self._write(to_json(reply) + b"\n")
            return True
        finally:
            with self._changed:
                self._in_flight.discard(taken)
                self._changed.notify()

    def _admit(self, taken: _Taken) -> bool:
        with self._changed:
            if self._stopping:
                return False
            self._in_flight.add(taken)
            if len(self._in_flight) == self._threads < IN_FLIGHT:
                self._add_thread()
            return True

    def _cancel(self, params: Json) -> None:
        """The call still runs, and so is recorded. Only its reply is dropped."""
        with self._changed:
            for each in self._in_flight:
                each.cancelled |= each.id is not None and each.id == params.get("requestId")

    def _write(self, line: bytes) -> None:
        unsent = memoryview(line)
        with self._writing:
            while unsent:
                unsent = unsent[os.write(self._wire, unsent) :]


@contextmanager
def _on_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: stop())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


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
        with _private_stdout() as wire, session_for(guard) as session:
            workers = _Workers(session, stdin, wire)
            with _on_sigterm(workers.stop):
                workers.run()
    except* (BrokenPipeError, ConnectionResetError):
        logging.getLogger(__name__).debug("the client has gone")
