"""One Ladybug file, queried in the terms that Graphiti uses: named columns and aware times."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import ladybug

from kgguard._graph import private_files
from kgguard._graph.ladybug import schema
from kgguard._graph.ladybug.session import locked, open_database, private_umask, side_folder
from kgguard.errors import Failed, NotFound

Row = dict[str, Any]
_POOL_BYTES = 256 << 20
_GROWTH_BYTES = 512 << 20
_WAIT_SECONDS = 30.0


class GraphFile:
    """A writable file is opened on demand and held until `close`.

    A caller that already holds the file's lock passes `released`, and sets it when it lets go.
    """

    def __init__(
        self, path: Path, *, read_only: bool, released: threading.Event | None = None
    ) -> None:
        self._path = path.absolute()
        self._read_only = read_only
        self._released = released
        self._lock = threading.RLock()
        self._handles = ExitStack()
        self._connection: ladybug.Connection | None = None
        if read_only and not self._path.exists():
            raise NotFound("there is no graph at this path; check it, or write to the graph first")
        if not self.run("CALL show_tables() RETURN name") and not read_only:
            self.run("; ".join(["BEGIN TRANSACTION", *schema.definitions(), "COMMIT"]))

    def run(self, query: str, parameters: Mapping[str, Any] | None = None) -> list[Row]:
        """Run Cypher. Ladybug's own errors pass through, as Graphiti expects."""
        # Graphiti also passes options for other backends, which Ladybug would refuse.
        named = set(re.findall(r"\$(\w+)", query))
        bound = {
            name: _stored(value) for name, value in (parameters or {}).items() if name in named
        }
        rows: list[Row] = []
        with self._connected() as connection:
            results = connection.execute(query, bound)
            for result in results if isinstance(results, list) else [results]:
                with result:
                    names = result.get_column_names()
                    rows += (
                        dict(zip(names, map(_aware, r), strict=True)) for r in result.get_all()
                    )
        return rows

    def close(self) -> None:
        """Release the file and its lock. The next query opens it again."""
        with self._lock:
            self._connection = None
            self._handles.close()

    @contextmanager
    def _connected(self) -> Iterator[ladybug.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                if self._read_only:
                    yield self._connection
                else:
                    with private_umask():
                        yield self._connection
            finally:
                if self._read_only or self._connection is None:
                    self.close()

    def _open(self) -> ladybug.Connection:
        try:
            self._wait_for_kgguard()
            if not self._read_only:
                private_files.make_folder(self._path.parent)
            with private_umask():
                options = {"read_only": self._read_only, "buffer_pool_size": _POOL_BYTES}
                database = open_database(self._path, _GROWTH_BYTES, **options)
        except (RuntimeError, OSError, IndexError):
            raise Failed(
                "the Ladybug file cannot be opened; check that it is a Ladybug database, that you "
                "may use it, and that no other program is writing to it",
                code="graph_unavailable",
            ) from None
        self._handles.enter_context(database)
        return self._handles.enter_context(ladybug.Connection(database))

    def _wait_for_kgguard(self) -> None:
        """On kgguard's own graph, take its lock, so that no page changes under a reader."""
        is_held = self._released is not None and not self._released.is_set()
        if not is_held and (side_folder(self._path) / "lock").exists():
            until = time.monotonic() + _WAIT_SECONDS
            self._handles.enter_context(locked(self._path, until, shared=self._read_only))


def _stored(value: object) -> object:
    """A TIMESTAMP column has no zone; ours are in UTC."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value


def _aware(value: object) -> object:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) and not value.tzinfo else value
