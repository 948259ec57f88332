"""One deadline for a whole read, however many locks, files and models it meets on the way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from kgguard._waking import wait_intervals
from kgguard.errors import TimedOut

T = TypeVar("T")
_END: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """An enclosing deadline that is nearer still holds."""
    with restarted(left(seconds)):
        yield


@contextmanager
def restarted(seconds: float) -> Iterator[None]:
    """A new deadline, even if it is later than the enclosing one."""
    token = _END.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _END.reset(token)


def left(at_most: float) -> float:
    """The seconds that a wait may take: `at_most`, or less as the deadline nears."""
    end = _END.get()
    return at_most if end is None else max(0.0, min(at_most, end - time.monotonic()))


def lock_timeout(for_a_writer: float) -> float:
    """How long to wait for a lock: a read until its deadline, and a writer for this long."""
    return for_a_writer if _END.get() is None else left(threading.TIMEOUT_MAX)


def late(who: str) -> TimedOut:
    """The error to raise when `who` has not answered by the deadline."""
    return TimedOut(
        f"{who} did not answer in time; try again, or raise graph.query_timeout_seconds"
    )


def check(who: str) -> None:
    """Raise `late` if the deadline has passed."""
    if not left(1):
        raise late(who)


def bounded(work: Callable[[], T], who: str) -> T:
    """Stop waiting at the deadline for work that cannot be interrupted, such as a download."""
    from concurrent.futures import Future

    if _END.get() is None:
        return work()
    check(who)
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    # A daemon, so that work which never ends cannot keep the process alive.
    thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
    thread.start()
    for interval in wait_intervals(left(threading.TIMEOUT_MAX)):
        thread.join(interval)
        if not thread.is_alive():
            break
    if not outcome.done():
        raise late(who)
    return outcome.result()
