"""When the recovery record is written: after any commit that finds it behind the ledger."""

import threading
from contextlib import suppress
from pathlib import Path

import orjson

from kgguard._store.ledger import Ledger
from kgguard._store.recovery.record_files import LATEST
from kgguard._store.view import Head, View
from kgguard.errors import KgguardError

# The origin, the last control entry and the invalidations. What the record holds changes one.
_State = tuple[str, int, str]


class Recorder:
    """Best effort, like the pin: the entry is already durable, and a home may be read-only.

    The next commit that can write makes up for one that could not, and a restore says how far
    the record reaches.
    """

    def __init__(self, ledger: Ledger, home: Path, checkpoint_dir: Path | None) -> None:
        self._ledger, self._home, self._checkpoint_dir = ledger, home, checkpoint_dir
        self._state: _State | None = None
        self._writing = threading.Lock()

    def folders(self, log: str) -> list[Path]:
        """Where the record of this log is kept. This user's own folder comes first."""
        shared = [self._checkpoint_dir / log / "recovery"] if self._checkpoint_dir else []
        return [self._home / "recovery" / log, *shared]

    def follow(self, head: Head) -> None:
        """After a commit that changed nothing, this reads one small file at most."""
        state = (head.checkpoint.origin, head.authority.now.seq, head.invalidations)
        if state == self._state:
            return
        with self._writing:
            if state not in (self._state, self._recorded(head.authority.now.log)):
                with suppress(KgguardError), self._ledger.view() as view:
                    self.extend(view)
            self._state = state

    def extend(self, view: View, *, even_if_empty: bool = False) -> list[Path]:
        """Returns the folders that could not be brought up to date."""
        from kgguard._store.recovery.record import extend

        own, *shared = self.folders(view.roster.log)
        failed: list[Path] = []
        # `LATEST` stands for both, so the next process tries again if either failed.
        for folder in (*shared, own):
            latest = folder == own and not failed
            try:
                extend(view, folder, even_if_empty=even_if_empty, latest=latest)
            except (OSError, ValueError, KgguardError):
                failed.append(folder)
        return failed

    def _recorded(self, log: str) -> _State | None:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            span = orjson.loads((self.folders(log)[0] / LATEST).read_bytes())
            last = orjson.loads(span["last"]["body"])
            control = last["seq"] if "changes" in last.get("statement", ()) else last["control"]
            return span["checkpoint"].partition("\n")[0], control, last["marks"]
        return None
