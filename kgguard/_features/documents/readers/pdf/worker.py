"""The child process: a PDF on standard input, and a line of JSON for each page on its output."""

import os
import resource
import sys
import threading
import time
from pathlib import Path

import orjson

from kgguard._features.documents.blocks import Unreadable
from kgguard._features.documents.readers.pdf import extraction
from kgguard._features.documents.readers.pdf.process import OVER_LIMIT

# Beyond the file itself.
MEMORY_BYTES = 350 << 20
PAGE_CPU_SECONDS = 30


class Watchdog(threading.Thread):
    """Ends the process when it passes a limit. It polls, since macOS ignores RLIMIT_AS."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._ceiling = _resident_bytes() + MEMORY_BYTES
        self.reset()

    def reset(self) -> None:
        """Starts the time allowed for one page."""
        self._deadline = time.process_time() + PAGE_CPU_SECONDS

    def run(self) -> None:
        while _resident_bytes() < self._ceiling and time.process_time() < self._deadline:
            time.sleep(0.02)
        os._exit(OVER_LIMIT)


def _resident_bytes() -> int:
    if sys.platform == "linux":
        # Here getrusage would report the parent's peak.
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _send(message: dict[str, object]) -> None:
    sys.stdout.buffer.write(orjson.dumps(message, default=list, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def _read(data: bytes) -> None:
    watchdog = Watchdog()
    watchdog.start()
    for page, count in extraction.pages(data):
        _send({"page": page, "of": count})
        watchdog.reset()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        _read(sys.stdin.buffer.read())
    except Unreadable as error:
        _send({"refused": str(error)})
    except MemoryError:
        sys.exit(OVER_LIMIT)
