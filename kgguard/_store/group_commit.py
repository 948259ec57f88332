"""Group commit: callers that arrive during one commit share the next, and so share its fsync."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

J = TypeVar("J")


class GroupCommit(Generic[J]):
    """One caller at a time does the work of all who wait.

    Each waits on a lock of its own. On a shared one, a caller whose work was done would queue
    just to learn so, and batches would shrink to one.
    """

    def __init__(self) -> None:
        self._changing = threading.Lock()
        self.waiting: dict[threading.Lock, J] = {}
        self._leader: threading.Lock | None = None

    def submit(self, job: J, lead: Callable[[Callable[[], list[J]]], None]) -> None:
        """Return once some caller's `lead` has ended, having gathered this job or failed.

        `lead` is given a function that gathers the waiting jobs, to call as late as it can.
        """
        mine = threading.Lock()
        gathered: list[threading.Lock] = []

        def gather() -> list[J]:
            with self._changing:
                batch, self.waiting = self.waiting, {}
            gathered.extend(batch)
            return list(batch.values())

        mine.acquire()
        try:
            with self._changing:
                self.waiting[mine] = job
                self._leader = self._leader or mine
                follows = self._leader is not mine
            if follows:
                mine.acquire()
            if self._leader is mine:
                lead(gather)
        finally:
            for each in gathered:
                each.release()
            # Also for a caller who was interrupted while waiting, and may just have been chosen.
            with self._changing:
                self.waiting.pop(mine, None)
                if self._leader is mine:
                    self._leader = next(iter(self.waiting), None)
                    if self._leader:
                        self._leader.release()
