"""A process's connections to PostgreSQL: few, reused, and replaced when they break."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kgguard._store.postgres import faults
from kgguard._store.postgres.connection import Connection


class Pool:
    def __init__(self, connect: Callable[[], Connection], readers: int, timeout: float) -> None:
        self._connect = connect
        self._timeout = timeout
        self._idle: deque[Connection] = deque()
        self._places = threading.Semaphore(readers)
        self._holders: set[int] = set()

    @contextmanager
    def place(self, wait: bool = True) -> Iterator[None]:
        """Bounds the threads that read at once.

        A thread that already reads, or holds a lock that readers wait for, is never made to wait.
        """
        thread = threading.get_ident()
        if thread in self._holders:
            yield
            return
        if wait and not self._places.acquire(timeout=self._timeout):
            raise faults.refusing(
                "every connection is busy; try again, or raise ledger.connections"
            )
        self._holders.add(thread)
        try:
            yield
        finally:
            self._holders.discard(thread)
            if wait:
                self._places.release()

    @contextmanager
    def lend(self, start: Callable[[Connection], None]) -> Iterator[Connection]:
        """A connection on which `start` has run. It may run twice, so it must keep nothing."""
        db = self._started(start)
        try:
            yield db
        finally:
            self._take_back(db)

    def _started(self, start: Callable[[Connection], None]) -> Connection:
        with suppress(IndexError):
            idle = self._idle.pop()
            try:
                return self._start(idle, start)
            except faults.Unreachable:
                # The server may have restarted, and then none of the others is alive either.
                self.close()
        return self._start(self._connect(), start)

    def _start(self, db: Connection, start: Callable[[Connection], None]) -> Connection:
        try:
            start(db)
        except BaseException:
            db.close()
            raise
        return db

    def _take_back(self, db: Connection) -> None:
        db.patience = self._timeout
        if db.end():
            self._idle.append(db)
        else:
            db.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
