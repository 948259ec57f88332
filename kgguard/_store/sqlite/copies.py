"""Consistent copies of a ledger, as SQLite files, made while others write."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from kgguard._files import private_dir, sync_folder, write_private
from kgguard._store import schema
from kgguard._store.sql import Db, slots, stream
from kgguard._store.sqlite import database

SIDE_FILES = ("-wal", "-shm", "-journal")


def copy_table(table: str, source: Db, target: Db) -> None:
    """Insert every row of a table into the other database's, in flat memory."""
    rows = stream(source, f"SELECT * FROM {table}")
    if first := next(rows, None):
        query = f"INSERT INTO {table} VALUES ({slots(len(first))})"
        target.executemany(query, chain([first], rows))


def _fill(copy: sqlite3.Connection, source: Db) -> None:
    if isinstance(source, sqlite3.Connection):
        source.backup(copy)
        return
    schema.migrate(copy)
    copy.execute("BEGIN")
    for table in schema.TABLES:
        copy_table(table, source, copy)
    copy.execute("COMMIT")


def save_copy(
    source: Db,
    path: Path,
    journal: str = "DELETE",
    check: Callable[[sqlite3.Connection], object] | None = None,
) -> None:
    """One file, which appears whole or not at all, and not if `check` raises on it."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    private_dir(path.parent)
    try:
        write_private(partial, b"")
        with closing(database.connect(partial, 30)) as copy:
            _fill(copy, source)
            copy.execute(f"PRAGMA journal_mode = {journal}")
            if check:
                check(copy)
        # A write-ahead log left by an earlier file of this name would be applied to this one.
        remove_side_files(path)
        partial.replace(path)
        sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)
        remove_side_files(partial)


def remove_side_files(path: Path) -> None:
    """Delete the journals that SQLite keeps beside a file."""
    for suffix in SIDE_FILES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def put_in_place(source: sqlite3.Connection, live: Path, aside: Path) -> None:
    """Make `source` the ledger, and keep what was there at `aside`. Call with writers kept out.

    A sound ledger is overwritten in one transaction, so running readers follow the change.
    """
    try:
        with closing(database.connect(live, 30)) as db:
            save_copy(db, aside)
            source.backup(db)
    except sqlite3.Error as error:
        if live.exists() and not database.is_damage(error):
            raise
        for suffix in (*SIDE_FILES, ""):
            with suppress(FileNotFoundError):
                Path(f"{live}{suffix}").replace(f"{aside}{suffix}")
        save_copy(source, live, journal="WAL")
