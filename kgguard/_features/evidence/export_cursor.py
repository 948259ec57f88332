"""Where the last export ended, bound to the history that it saw."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from kgguard._files import private_dir, read_text, shown
from kgguard._limits import SMALL_FILE_BYTES
from kgguard._store.entry_index import EntryFilter
from kgguard._store.view import View
from kgguard.audit._base import Exact, LogId, Time, Tree
from kgguard.errors import Failed, InvalidInput, Tampered


class Cursor(Exact):
    type: Literal["kgguard/cursor/v1"]
    log: LogId
    tree: Tree
    groups: tuple[str, ...] | None = None
    since: Time | None = None

    @classmethod
    def at(cls, view: View, wanted: EntryFilter) -> "Cursor":
        groups = wanted.groups and tuple(sorted(wanted.groups))
        log, tree = view.roster.log, view.head.tree
        return cls(type="kgguard/cursor/v1", log=log, tree=tree, groups=groups, since=wanted.since)

    def check(self, view: View, wanted: EntryFilter) -> None:
        now, size = Cursor.at(view, wanted), self.tree.size
        if self.log != now.log:
            raise InvalidInput(
                "the cursor is of another log; name this log's cursor, or a new file",
                code="other_log",
            )
        if (self.groups, self.since) != (now.groups, now.since):
            raise InvalidInput(
                "the cursor was made for other groups or another --since, so going on would "
                "leave a gap; repeat its options, or name a new cursor file",
                code="other_selection",
            )
        if view.extends(size, bytes.fromhex(self.tree.root)):
            return
        if kept := [each.seq for each in view.roster.rollbacks if each.seq < size]:
            raise Failed(
                f"the ledger went back to a backup at entry {kept[-1]}, so entries that were "
                f"exported are no longer in it; go on with a new cursor and --after {kept[-1] - 1}",
                code="rolled_back",
            )
        raise Tampered(
            f"the log no longer begins with the {size} entries that the cursor saw, so it was "
            "cut or rewritten; keep the cursor, and run `kg audit verify`"
        )


def read_cursor(path: Path) -> Cursor | None:
    if not os.path.lexists(path):
        return None
    try:
        if path.is_file() and not path.is_symlink():
            return Cursor.model_validate_json(read_text(path, SMALL_FILE_BYTES, "the cursor"))
    except ValueError:
        pass
    raise InvalidInput(
        f"{shown(path)} is not a cursor; name the right file, or a new one with --after SEQ",
        code="bad_cursor",
    )


@contextmanager
def holding(path: Path, expected: Cursor | None) -> Iterator[None]:
    """Two exports from one place would repeat each other."""
    private_dir(path.parent)
    # The cursor is replaced, not rewritten, so the lock is on its folder.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if read_cursor(path) != expected:
            raise Failed("another export has moved the cursor; run this again", code="conflict")
        yield
    finally:
        os.close(folder)
