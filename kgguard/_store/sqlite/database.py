"""Connections to the ledger, and what SQLite's errors mean for a caller."""

import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from kgguard._store import schema
from kgguard._store.sql import Db
from kgguard.errors import KgguardError, LogUnwritable, Tampered, Unverifiable

LEDGER_FILE = "audit.db"
# The ledger, while it is on its way to a server.
MOVING = "audit.db.moving"
# Marks a workspace whose ledger is on a server.
ELSEWHERE = "audit.postgresql"

LARGE_PAGES = 2000

_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


class Connection(sqlite3.Connection):
    """A cursor that is not read to its end keeps its snapshot, even past a rollback."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Each removes itself. A WeakSet would do this in Python, on every query.
        self._cursors: set[weakref.ref[sqlite3.Cursor]] = set()

    def execute(self, query: str, values: Any = (), /) -> sqlite3.Cursor:
        """As SQLite's own, but `end` will close the cursor."""
        cursor = super().execute(query, values)
        self._cursors.add(weakref.ref(cursor, self._cursors.discard))
        return cursor

    def end(self) -> None:
        """Leave no transaction and no snapshot, so that the next user starts afresh."""
        while self._cursors:
            if cursor := self._cursors.pop()():
                cursor.close()
        self.rollback()


def _open(path: Path, options: str, timeout: float) -> Connection:
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?{options}",
        uri=True,
        timeout=timeout,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
    )
    try:
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("PRAGMA trusted_schema = OFF")
        if schema.version(connection) > schema.VERSION:
            raise Unverifiable(
                f"{path} was written by a newer kgguard; upgrade kgguard", code="unknown_version"
            )
    except BaseException:
        connection.close()
        raise
    return connection


def connect(path: Path, timeout: float) -> Connection:
    """A connection whose commits are on disk when they return."""
    connection = _open(path, "mode=rw", timeout)
    for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
    return connection


@contextmanager
def read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent reading of a ledger, which may lie in a folder that we cannot write to."""
    with ExitStack() as stack:
        try:
            connection = _open(path, "mode=ro", 30)
        except sqlite3.OperationalError:
            # SQLite cannot read a WAL database without making side files, so read a copy.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.name
            shutil.copyfile(path, copy)
            if (wal := Path(f"{path}-wal")).exists():
                shutil.copyfile(wal, f"{copy}-wal")
            connection = _open(copy, "mode=ro", 30)
        with closing(connection):
            connection.execute("BEGIN")
            yield connection


@contextmanager
def checking_file(db: Db) -> Iterator[Callable[[], bool]]:
    """SQLite's own check of its file. For a large one it runs meanwhile, on another core."""

    def check(connection: Db) -> bool:
        return bool(connection.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok")

    if not isinstance(db, sqlite3.Connection):
        yield lambda: True
        return
    file = db.execute("PRAGMA database_list").fetchone()[2]
    if not file or db.execute("PRAGMA page_count").fetchone()[0] < LARGE_PAGES:
        yield lambda: check(db)
        return
    from concurrent.futures import ThreadPoolExecutor

    with closing(_open(Path(file), "mode=ro", 30)) as second, ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(check, second).result
        finally:
            second.interrupt()


def is_damage(error: sqlite3.Error | OSError) -> bool:
    """Whether the file is corrupt or lacks a table, and is not just unavailable."""
    code = (getattr(error, "sqlite_errorcode", 0) or 0) & 0xFF
    return code in _DAMAGE or str(error).startswith(("no such table", "no such column"))


def explain(error: sqlite3.Error | OSError, path: Path) -> KgguardError:
    """The error for a caller, with its cause and its fix."""
    if is_damage(error):
        return Tampered(f"{path} is damaged ({error}); put back a good copy of it")
    if isinstance(error, FileNotFoundError) and not path.exists():
        return LogUnwritable(
            f"there is no ledger at {path}; run `kg init`, or check graph.workspace_dir",
            code="no_ledger",
        )
    cause = error.strerror or error if isinstance(error, OSError) else error
    return LogUnwritable(
        f"the log at {path} cannot be written ({cause}), so nothing was done; check its "
        "permissions, the free disk space, and that no other program holds it locked"
    )
