"""Two ways for a signal to arrive, since the kernel may hand it to any thread of a process."""

import os
import time
from pathlib import Path

import pytest


def to_the_process(process, number):
    process.send_signal(number)


def to_a_worker(process, number):
    """Linux gives a signal that is sent to a thread's ID to that thread, unless it is blocked."""
    threads = Path(f"/proc/{process.pid}/task")
    if not threads.is_dir():
        process.kill()
        pytest.skip("only Linux lets another process choose the thread")
    # A main thread that is still on its way to a wait would notice the signal by chance.
    time.sleep(0.5)
    workers = sorted({int(each.name) for each in threads.iterdir()} - {process.pid})
    heeding = [each for each in workers if not _blocks(threads / str(each), number)]
    os.kill(heeding[0], number)


def _blocks(thread, number):
    try:
        mask = (thread / "status").read_text().partition("SigBlk:")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return True
    return int(mask, 16) >> (number - 1) & 1


either_way = pytest.mark.parametrize("send", [to_the_process, to_a_worker])
