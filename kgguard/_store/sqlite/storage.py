"""A ledger in the workspace's SQLite file, shared by the processes of one machine."""

import os
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from kgguard._files import file_lock, write_private
from kgguard._store import schema
from kgguard._store.sql import Db, T
from kgguard._store.sqlite import copies, database


class SqliteStorage:
    """The `Storage` in a workspace's `audit.db`."""

    def __init__(self, workspace: Path, timeout: float) -> None:
        self.path = workspace / database.LEDGER_FILE
        self._lock_path = workspace / "audit.lock"
        self._timeout = timeout
        self._inodes: dict[str, int] = {}
        self._idle: deque[database.Connection] = deque()
        self._writer: database.Connection | None = None

    def exists(self) -> bool:
        """Whether the file is there."""
        return self.path.exists()

    def create(self, fill: Callable[[Db], T], before_it_appears: Callable[[T], None]) -> T:
        """Make and fill the tables in another file, and then put that in place."""
        partial = self.path.with_suffix(".new")
        write_private(partial, b"")
        with closing(database.connect(partial, self._timeout)) as db:
            schema.migrate(db)
            db.execute("BEGIN")
            made = fill(db)
            db.execute("COMMIT")
            db.execute("PRAGMA journal_mode = WAL")
        before_it_appears(made)
        write_private(self.path, partial.read_bytes())
        partial.unlink()
        return made

    @contextmanager
    def reading(self) -> Iterator[Db]:
        """A transaction on an idle connection, or on a new one."""
        try:
            db = self._idle.pop()
        except IndexError:
            db = self._connect()
            # Handlers are given this connection.
            db.execute("PRAGMA query_only = ON")
        try:
            db.execute("BEGIN")
            yield db
        finally:
            db.end()
            self._idle.append(db)

    def read_only(self) -> AbstractContextManager[Db]:
        """A reading that needs no right to write to the folder."""
        return database.read_only(self.path)

    @contextmanager
    def writing(self) -> Iterator[Db]:
        """A transaction under the writers' lock. It refuses a trigger or a view."""
        with self.exclusively():
            db = self._writer = self._writer or self._connect()
            db.execute("BEGIN IMMEDIATE")
            try:
                _check_schema(db)
                yield db
            finally:
                db.end()

    def mending(self) -> AbstractContextManager[Db]:
        """The same as `writing`, which has no time limit here."""
        return self.writing()

    def commit(self, db: Db) -> None:
        """Commit, unless the file was replaced or deleted meanwhile."""
        self._check_same_files("", "-wal", "-shm")
        db.execute("COMMIT")

    def exclusively(self) -> AbstractContextManager[None]:
        """Hold the writers' lock file."""
        # SQLite before 3.51.3 can corrupt a WAL when one process writes while another
        # checkpoints it. Checkpoints happen inside commits, so this lock keeps them apart.
        return file_lock(self._lock_path, self._timeout)

    def lock(self, name: str, timeout: float) -> AbstractContextManager[None]:
        """Hold a lock file beside the ledger. Raises TimeoutError."""
        return file_lock(self.path.with_name(f"{name}.lock"), timeout)

    def scrub(self) -> bool:
        """Rewrite the file and empty its write-ahead log, where old copies of pages linger."""
        with self.exclusively(), closing(database.connect(self.path, 30)) as db:
            db.execute("VACUUM")
            return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def replace(self, source: sqlite3.Connection, aside: Path, then: Callable[[], None]) -> None:
        """Overwrite the ledger and call `then`, both under the writers' lock."""
        self.close()
        with self.exclusively():
            copies.put_in_place(source, self.path, aside)
            then()

    def _connect(self) -> database.Connection:
        self._check_same_files("")
        return database.connect(self.path, self._timeout)

    def _check_same_files(self, *suffixes: str) -> None:
        # A commit to a file that was deleted or replaced would succeed, and be lost.
        for suffix in suffixes:
            inode = os.stat(f"{self.path}{suffix}").st_ino  # noqa: PTH116
            if self._inodes.setdefault(suffix, inode) != inode:
                raise OSError("it was replaced while in use; start this program again")

    def close(self) -> None:
        """Close every connection. The next use opens the file afresh."""
        while self._idle:
            self._idle.pop().close()
        if self._writer:
            self._writer.close()
            self._writer = None
        self._inodes.clear()


def _check_schema(db: sqlite3.Connection) -> None:
    # A trigger or a view could make a write succeed and keep nothing.
    if db.execute("SELECT 1 FROM sqlite_master WHERE type IN ('trigger', 'view')").fetchone():
        raise sqlite3.OperationalError("it has a trigger or a view that kgguard did not make")
