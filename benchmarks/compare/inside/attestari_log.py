"""Runs in attestari's environment. Each line of input names a job, and gets a line in reply.

Its quickest durable path is used: the SQLite store itself, with no extraction and no encryption.
"""

import hashlib
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from uuid import uuid4

from attestari import Memory  # type: ignore[import-not-found]
from attestari.events import EpisodeIngested, Scope  # type: ignore[import-not-found]


class Log:
    def __init__(self, file: str) -> None:
        self._memory = Memory.local(file)
        self._store = self._memory.store

    def use(self, payloads: list[str]) -> None:
        self._payloads = cycle(payloads)

    def _add(self, count: int) -> None:
        for _ in range(count):
            payload = next(self._payloads)
            digest = hashlib.sha256(payload.encode()).hexdigest()
            self._store.append(EpisodeIngested(str(uuid4()), digest, payload, Scope(agent_id="a")))

    def fill(self, count: int) -> None:
        with self._store.write_lock():
            self._add(count)

    def append(self, callers: int, each: int) -> float:
        """Entries a second."""
        start = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(self._add, [each] * callers))
        return callers * each / (time.perf_counter() - start)

    def remember(self, count: int) -> float:
        """Calls a second of the documented `Memory.add`, which also looks for facts."""
        start = time.perf_counter()
        for _ in range(count):
            self._memory.add(next(self._payloads), agent_id="a")
        return count / (time.perf_counter() - start)

    def verify(self, deep: bool) -> dict[str, float]:
        start = time.perf_counter()
        report = self._memory.verify_audit(deep=deep)
        rate = report.entries / (time.perf_counter() - start)
        return {"entries": report.entries if report.ok else 0, "rate": rate}


if __name__ == "__main__":
    log = Log(sys.argv[1])
    for job, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(log, job)(*arguments)), flush=True)
