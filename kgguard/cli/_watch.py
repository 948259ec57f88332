"""Watching a long run: a progress bar at a terminal, and a clean stop on a signal."""

import shutil
import signal
import sys
from threading import Event, current_thread, main_thread
from typing import Any, Self

from kgguard._visible import visible
from kgguard.cli._terminal import is_terminal

_WIDTH = 30


class Watch:
    def __init__(self) -> None:
        self.stop = Event()
        self._handlers: dict[int, Any] = {}
        # The length of the line that is showing.
        self._drawn = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self._drawn:
            print(file=sys.stderr, flush=True)

    def progress(self, done: int, total: int) -> None:
        # Until the first record nothing is half done, and Ctrl-C must still end a prompt.
        if not self._handlers and current_thread() is main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._on_signal)
        due = total and (done == total or done % (total // 200 + 1) == 0)
        if due and is_terminal(sys.stderr):
            bar = "#" * (_WIDTH * done // total)
            self._draw(f"[{bar:<{_WIDTH}}] {done}/{total}")

    def status(self, text: str) -> None:
        if is_terminal(sys.stderr):
            self._draw(visible(text)[1 - shutil.get_terminal_size().columns :])

    def _draw(self, line: str) -> None:
        print(f"\r{line:<{self._drawn}}", end="", file=sys.stderr, flush=True)
        self._drawn = len(line)

    def _on_signal(self, *_: object) -> None:
        # A second handler that interrupted `set` would wait for ever on the event's lock.
        for number in self._handlers:
            signal.signal(number, signal.SIG_IGN)
        self.stop.set()
