"""One connection to PostgreSQL, used as the ledger's code uses one to SQLite."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from typing import Any

import psycopg
from psycopg import adapt, pq
from psycopg.abc import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8BinaryDumper

from kgguard._settings.ledger import Ledger
from kgguard._store.postgres import dialect, faults, tables
from kgguard._store.postgres.watchdog import WATCHDOG
from kgguard.errors import LogUnwritable

_ROWS_AT_ONCE = 2000
_FIRST_ROWS = 300
# For a server to say that a wait timed out, before we give up on the server.
_GRACE_SECONDS = 5.0
_MOST_MILLISECONDS = 2**31 - 1
_SESSION = """
SET search_path = "{schema}";
SET jit = off;
-- Every query has its index, and a plan made while a table was small must hold as it grows.
SET enable_seqscan = off;
-- So that the locks of a machine that vanished are freed.
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


class _TextDumper(adapt.Dumper):
    oid = psycopg.postgres.types["text"].oid
    format = pq.Format.BINARY

    def dump(self, obj: str) -> bytes:
        return dialect.stored_text(obj)


class _TextLoader(adapt.Loader):
    format = pq.Format.BINARY

    def load(self, data: Buffer) -> str:
        return dialect.text_of(bytes(data))


@cache
def _adapters() -> adapt.AdaptersMap:
    adapters = adapt.AdaptersMap(psycopg.adapters)
    adapters.register_dumper(str, _TextDumper)
    adapters.register_dumper(int, Int8BinaryDumper)
    adapters.register_loader("text", _TextLoader)
    return adapters


def milliseconds(seconds: float) -> int:
    return min(max(int(seconds * 1000), 1), _MOST_MILLISECONDS)


@dataclass(frozen=True)
class Rows:
    rows: list[Any]
    rowcount: int

    def fetchone(self) -> Any:
        return self.rows[0] if self.rows else None

    def fetchall(self) -> list[Any]:
        return self.rows

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)


class Connection:
    """Raises only kgguard's errors. With `patience` at None, it waits for any answer."""

    def __init__(self, settings: Ledger, timeout: float) -> None:
        self.schema = settings.schema_name
        self.patience: float | None = timeout
        self._cursors = count()
        self._reads_only = False
        password = settings.password.get_secret_value()
        try:
            options: dict[str, Any] = {
                "application_name": "kgguard",
                "connect_timeout": max(2, min(int(timeout), 10)),
                **conninfo_to_dict(settings.url.get_secret_value()),
                "client_encoding": "UTF8",
                **({"password": password} if password else {}),
            }
            self._pg = psycopg.connect(autocommit=True, context=_adapters(), **options)
        except (psycopg.Error, ValueError) as error:
            raise faults.not_connected(error) from None
        # Our own, since libpq closes its descriptor when it pleases, and the number is reused.
        self._socket = os.dup(self._pg.fileno())
        self._cursor = psycopg.RawCursor(self._pg)
        try:
            self.script(_SESSION.format(schema=self.schema))
            self.script(f"SET lock_timeout = {milliseconds(timeout)}")
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        if self.patience is not None:
            WATCHDOG.watch(self._socket, self.patience + _GRACE_SECONDS)
        try:
            yield
        except psycopg.Error as error:
            raise faults.explain(error) from None
        finally:
            WATCHDOG.release(self._socket)

    def script(self, statements: str) -> None:
        """In PostgreSQL's own SQL, with no values and no result."""
        with self._waiting():
            self._cursor.execute(statements.encode(), prepare=False)

    def execute(self, query: str, values: Sequence[Any] = (), *, once: bool = False) -> Rows:
        """A query that is not run `once` is prepared, and kept."""
        translate = dialect.translate if once else dialect.translate_often
        return self._run(translate(query), values, prepare=not once)

    def _run(self, query: str, values: Sequence[Any], prepare: bool) -> Rows:
        cursor = self._cursor
        with self._waiting():
            cursor.execute(query.encode(), values, prepare=prepare, binary=True)
            has_rows = cursor.pgresult and cursor.pgresult.nfields
            return Rows(cursor.fetchall() if has_rows else [], cursor.rowcount)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]]) -> Rows:
        changed, left = 0, iter(rows)
        while some := list(islice(left, _ROWS_AT_ONCE)):
            if len(some) == 1:
                changed += self.execute(query, some[0]).rowcount
            elif together := dialect.as_one_insert(query, some):
                changed += self._run(*together, prepare=False).rowcount
            else:
                with self._waiting():
                    self._cursor.executemany(dialect.translate_often(query).encode(), some)
                    changed += self._cursor.rowcount
        return Rows([], changed)

    def stream(self, query: str, values: Sequence[Any]) -> Iterator[Any]:
        """Through a cursor on the server. One that is left unfinished ends with the transaction."""
        name, wanted = f"rows_{next(self._cursors)}", _FIRST_ROWS
        self.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {query}", values, once=True)
        while True:
            rows = self.execute(f"FETCH {wanted} FROM {name}", once=True).rows
            yield from rows
            if len(rows) < wanted:
                break
            wanted = _ROWS_AT_ONCE
        self.script(f"CLOSE {name}")

    def is_ours(self) -> bool:
        return tables.are_ours(self)

    def end(self) -> bool:
        """Undo any open transaction, and say whether the connection can be used again."""
        try:
            if self._pg.info.transaction_status != pq.TransactionStatus.IDLE:
                # psycopg forgets its prepared statements when it sees a ROLLBACK.
                healthy = self._pg.info.transaction_status == pq.TransactionStatus.INTRANS
                self.script("COMMIT" if healthy and self._reads_only else "ROLLBACK")
        except LogUnwritable:
            return False
        return not self._pg.closed

    def begin(self, reads_only: bool, then: str = "") -> None:
        self._reads_only = reads_only
        mode = "REPEATABLE READ READ ONLY" if reads_only else "READ COMMITTED"
        self.script(f"BEGIN ISOLATION LEVEL {mode}; {then}")

    def close(self) -> None:
        self._pg.close()
        if self._socket >= 0:
            os.close(self._socket)
            self._socket = -1
