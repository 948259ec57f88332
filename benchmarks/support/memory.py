"""A command's peak resident memory, with that of its children. It reads Linux's /proc.

A child's peak starts at its parent's, so the command is started from this small program.
"""

import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_MB_PER_KIB = 1024 / 1e6


def peak_mb(pid: int) -> float:
    """The sum of the peaks of a running process and of its running descendants."""
    total = 0.0
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                total += int(line.split()[1]) * _MB_PER_KIB
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(peak_mb(int(child)) for child in children.read_text().split())
    return total


def watched(command: Sequence[str], figure: Path, cap_mb: float = math.inf) -> list[str]:
    """A command line that runs `command`, and keeps its peak, in MB, in the file `figure`.

    Past `cap_mb` it is killed. An rlimit would count address space that is only reserved.
    """
    return [sys.executable, "-I", __file__, str(figure), str(cap_mb), *command]


def _watch(figure: Path, cap_mb: float, command: Sequence[str]) -> int:
    child, peak = subprocess.Popen(command), 0.0
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child.pid, number))
    while True:
        now = peak_mb(child.pid)
        ended, status, usage = os.wait4(child.pid, os.WNOHANG)
        now = max(now, usage.ru_maxrss * _MB_PER_KIB if ended else 0)
        if now > peak:
            peak = now
            figure.write_text(str(peak))
        if ended:
            return os.waitstatus_to_exitcode(status)
        if peak > cap_mb:
            os.kill(child.pid, signal.SIGKILL)
        time.sleep(0.05)


if __name__ == "__main__":
    sys.exit(_watch(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
