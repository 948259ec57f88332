"""Cutting off a connection whose server has stopped answering, which libpq would wait on."""

import os
import socket
import threading
import time
from contextlib import suppress

_TICK = 0.25


class Watchdog:
    def __init__(self) -> None:
        # By socket. A caller's entry stands only while it waits, so the socket is still its own.
        self._due: dict[int, float] = {}
        self._changing = threading.Lock()
        self._thread: threading.Thread | None = None

    def watch(self, descriptor: int, seconds: float) -> None:
        with self._changing:
            self._due[descriptor] = time.monotonic() + seconds
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="kgguard-pg", daemon=True)
                self._thread.start()

    def release(self, descriptor: int) -> None:
        with self._changing:
            self._due.pop(descriptor, None)

    def _run(self) -> None:
        while True:
            time.sleep(_TICK)
            with self._changing:
                now = time.monotonic()
                for descriptor in [each for each, due in self._due.items() if due < now]:
                    del self._due[descriptor]
                    with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as stuck:
                        stuck.shutdown(socket.SHUT_RDWR)


WATCHDOG = Watchdog()
