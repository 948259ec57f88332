"""Where a ledger's tables are kept: in a SQLite file, or on a PostgreSQL server."""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar

from kgguard._store.sql import Db

T = TypeVar("T")


class Storage(Protocol):
    """Transactions and locks, on whichever database holds the tables."""

    def exists(self) -> bool:
        """Whether a ledger has been made here."""

    def create(self, fill: Callable[[Db], T], before_it_appears: Callable[[T], None]) -> T:
        """Make the tables and fill them. They appear whole or not at all."""

    def reading(self) -> AbstractContextManager[Db]:
        """One consistent reading."""

    def read_only(self) -> AbstractContextManager[Db]:
        """The same, however long it takes, for someone who may be unable to write."""

    def writing(self) -> AbstractContextManager[Db]:
        """A transaction, with every other writer kept out. It is undone unless committed."""

    def mending(self) -> AbstractContextManager[Db]:
        """The same, however long it takes."""

    def commit(self, db: Db) -> None:
        """What was written is durable when this returns."""

    def exclusively(self) -> AbstractContextManager[object]:
        """Keep every writer out, and write nothing."""

    def lock(self, name: str, timeout: float) -> AbstractContextManager[None]:
        """A lock among all who use this ledger. Raises TimeoutError."""

    def scrub(self) -> bool:
        """Remove old copies of rows. False if a reader kept them alive for too long."""

    def replace(self, source: sqlite3.Connection, aside: Path, then: Callable[[], None]) -> None:
        """Make `source` the ledger, keep what was there at `aside`, and call `then`."""

    def close(self) -> None:
        """Let go of the connections."""
