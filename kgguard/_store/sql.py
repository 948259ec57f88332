"""A connection to either kind of ledger.

Queries are written once, in the SQL that SQLite and PostgreSQL share. `postgres.dialect` lists
the few spellings of SQLite's own that they may also use.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol


class Rows(Protocol):
    """The result of a query."""

    @property
    def rowcount(self) -> int:
        """How many rows it changed."""

    def fetchone(self) -> Any:
        """The first row, or None."""

    def fetchall(self) -> list[Any]:
        """Every row."""

    def __iter__(self) -> Iterator[Any]: ...


class ServerConnection(Protocol):
    """What shared code needs of a connection to PostgreSQL."""

    def execute(self, query: str, values: Sequence[Any] = ()) -> Rows:
        """Run a query that is written in the shared SQL."""

    def executemany(self, query: str, rows: Iterable[Sequence[Any]]) -> Rows:
        """Run it once for each row."""

    def stream(self, query: str, values: Sequence[Any]) -> Iterator[Any]:
        """Fetch its rows a few at a time."""

    def is_ours(self) -> bool:
        """Whether the schema has kgguard's tables, unaltered, and no others."""


Db = sqlite3.Connection | ServerConnection


def stream(db: Db, query: str, values: Sequence[Any] = ()) -> Iterator[Any]:
    """The rows of a query that may give more of them than fit in memory."""
    if isinstance(db, sqlite3.Connection):
        return db.execute(query, values)
    return db.stream(query, values)


def take(db: Db, rows: Iterator[Any], count: int) -> list[Any] | None:
    """The next rows of a stream, or None if some text in them is not UTF-8.

    Quicker than reading them as usual, which calls back into Python to mend each such text.
    """
    if not isinstance(db, sqlite3.Connection):
        return list(islice(rows, count))
    mending, db.text_factory = db.text_factory, str
    try:
        return list(islice(rows, count))
    except sqlite3.OperationalError as error:
        if str(error).startswith("Could not decode"):
            return None
        raise
    finally:
        db.text_factory = mending


def slots(count: int) -> str:
    """For `IN (…)` and `VALUES (…)`. Nothing is in an empty list, which PostgreSQL cannot spell."""
    return ", ".join("?" * count) or "NULL"
