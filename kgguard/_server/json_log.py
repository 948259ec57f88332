"""One JSON object a line on stderr. It is not the audit log, so a call never waits for it."""

import json
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from queue import Full, Queue

_BACKLOG = 10_000
_SECONDS_TO_FLUSH = 2.0
_STDERR = 2


class JsonLog(logging.Handler):
    """`dropped` is called for each line lost because nobody is reading stderr.

    Not `QueueListener` and `StreamHandler`: with stderr full, the process could not exit.
    """

    def __init__(self, server: str, dropped: Callable[[], None]) -> None:
        super().__init__(logging.WARNING)
        self._server = server
        self._dropped = dropped
        self._lines: Queue[bytes | None] = Queue(_BACKLOG)

    def write(self, level: str, event: str, **fields: object) -> None:
        """Queue a line, without the fields that are None. It never blocks."""
        time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"time": time, "level": level, "event": event, "server": self._server}
        known = {key: value for key, value in fields.items() if value is not None}
        try:
            self._lines.put_nowait(json.dumps(line | known).encode() + b"\n")
        except Full:
            self._dropped()

    def emit(self, record: logging.LogRecord) -> None:
        """Write kgguard's own message, but only the place of a library's."""
        level = "error" if record.levelno >= logging.ERROR else "warning"
        if record.name.partition(".")[0] == "kgguard":
            self.write(level, "fault", error=record.getMessage().removeprefix("kgguard: "))
        else:
            # A library's message may quote a query or a password.
            self.write(level, "library", logger=record.name, at=record.funcName)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """While this is entered, what Python's `logging` and `warnings` say comes here too."""
        thread = threading.Thread(target=self._drain, name="kgguard-log", daemon=True)
        thread.start()
        logging.root.addHandler(self)
        logging.captureWarnings(True)
        try:
            yield
        finally:
            logging.captureWarnings(False)
            logging.root.removeHandler(self)
            with suppress(Full):
                self._lines.put(None, timeout=_SECONDS_TO_FLUSH)
                thread.join(_SECONDS_TO_FLUSH)

    def _drain(self) -> None:
        while line := self._lines.get():
            try:
                # Not through sys.stderr, whose lock a blocked thread would hold at exit.
                while line:
                    line = line[os.write(_STDERR, line) :]
            except OSError:
                self._dropped()
