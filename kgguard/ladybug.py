"""Helpers that work on a Ladybug file by its path, for programs that use Graphiti directly.

They are outside the gate: nothing here checks a role, asks the policy or leaves an entry. A row
written this way into a workspace's graph is never served, and `kg audit drift` reports it.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgguard._files import shown
from kgguard._graph.damage import ProjectionDamaged, unavailable
from kgguard._graph.fingerprint import embedder_drift, record_embedder, recorded_embedder
from kgguard._graph.graphiti.loading import load_graphiti
from kgguard._graph.ladybug import schema as ladybug_schema
from kgguard._graph.ladybug.layout import group_database_path
from kgguard._graph.ladybug.session import NAME, locked, opened, side_folder
from kgguard.errors import InvalidInput, TimedOut

if TYPE_CHECKING:
    from graphiti_core.driver.driver import GraphDriver
    from graphiti_core.search.search_config import SearchConfig

__all__ = [
    "build_ladybug_driver",
    "embedder_drift",
    "extension_status",
    "group_database_path",
    "keyword_edge_search_config",
    "keyword_node_search_config",
    "ladybug_path_lock",
    "record_embedder",
    "recorded_embedder",
    "setup_database",
]

_EXTENSIONS = ("FTS", "VECTOR")
_LONGEST_WAIT = 1_000_000
# The files that this thread or task has locked, each with the event of its release.
_HOLDS: ContextVar[dict[Path, threading.Event]] = ContextVar("holds")


def build_ladybug_driver(path: str | Path, *, read_only: bool = False) -> "GraphDriver":
    """A Graphiti driver on one file. It needs no Ladybug extension.

    A read-only one holds the file only during a query. A writable one creates the file if there
    is none, and holds it and its lock until `await driver.close()`. One that is built inside
    `ladybug_path_lock` shares that lock, and so does not wait for it.
    """
    load_graphiti()
    from kgguard._graph.graphiti.driver import LadybugDriver
    from kgguard._graph.graphiti.file import GraphFile

    target = Path(path).expanduser().resolve()
    released = _HOLDS.get({}).get(target)
    return LadybugDriver(GraphFile(target, read_only=read_only, released=released))


def extension_status(path: str | Path | None = None) -> dict[str, Any]:
    """Which of Ladybug's FTS and VECTOR extensions this engine can load. It installs nothing.

    kgguard and its driver need neither, so `ok` is true, `missing` is empty and there is no
    `fix`, whatever the `path`. Those that are absent are under `not_installed`.
    """
    import ladybug

    installed = []
    with (
        ladybug.Database(":memory:", buffer_pool_size=1 << 25, max_db_size=1 << 27) as database,
        ladybug.Connection(database) as connection,
    ):
        for name in _EXTENSIONS:
            try:
                connection.execute(f"LOAD EXTENSION {name}")
            except RuntimeError:
                continue
            installed.append(name)
    return {
        "engine_version": str(ladybug.__version__),
        "installed": installed,
        "not_installed": [name for name in _EXTENSIONS if name not in installed],
        "missing": [],
        "ok": True,
        "fix": None,
    }


def keyword_edge_search_config(limit: int = 10) -> "SearchConfig":
    """For `Graphiti.search_`: facts by their keywords alone, with no call to a model."""
    search = _search_config()
    edges = search.EdgeSearchConfig(search_methods=[search.EdgeSearchMethod.bm25])
    config: SearchConfig = search.SearchConfig(edge_config=edges, limit=limit)
    return config


def keyword_node_search_config(limit: int = 10) -> "SearchConfig":
    """The same for entities."""
    search = _search_config()
    nodes = search.NodeSearchConfig(search_methods=[search.NodeSearchMethod.bm25])
    config: SearchConfig = search.SearchConfig(node_config=nodes, limit=limit)
    return config


def _search_config() -> Any:
    load_graphiti()
    return import_module("graphiti_core.search.search_config")


@contextmanager
def ladybug_path_lock(path: str | Path, timeout: float) -> Iterator[None]:
    """Hold the lock that kgguard takes to write this file. Raises TimedOut; is not re-entrant."""
    if not 0 <= timeout <= _LONGEST_WAIT:
        raise InvalidInput(f"the lock's timeout must be from 0 to {_LONGEST_WAIT:,} seconds")
    target, released = Path(path).expanduser().resolve(), threading.Event()
    with ExitStack() as held:
        try:
            held.enter_context(locked(target, time.monotonic() + timeout))
        except TimedOut:
            raise TimedOut(
                f"another program has held {shown(Path(path))} for over {timeout:g} s; try again "
                "when it ends, or wait longer"
            ) from None
        except OSError as error:
            raise unavailable(NAME, error) from None
        held.callback(_HOLDS.reset, _HOLDS.set({**_HOLDS.get({}), target: released}))
        held.callback(released.set)
        yield


def setup_database(path: str | Path, *, lock_timeout: float = 30.0) -> bool:
    """Give a new file Graphiti's schema. Returns False, and changes nothing, if it has it."""
    from kgguard._graph.ladybug.writer import Writer

    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise InvalidInput(f"{shown(target)} is a folder; name a file, such as graph.ladybug")
    with ladybug_path_lock(target, lock_timeout):
        until = time.monotonic() + lock_timeout
        if target.exists() and target.stat().st_size and _has_schema(target, until):
            return False
        with opened(target, writable=True, wait_until=until) as session:
            Writer(session, side_folder(target) / "unused", {}).write([], "")
    return True


def _has_schema(path: Path, until: float) -> bool:
    with suppress(ProjectionDamaged), opened(path, writable=False, wait_until=until) as session:
        tables = {name for (name,) in session.run("CALL show_tables() RETURN name")}
        if not tables or tables >= ladybug_schema.TABLES - {ladybug_schema.POSITION}:
            return bool(tables)
    raise InvalidInput(
        f"{shown(path)} is not a Graphiti graph that this Ladybug can open, and was left as it "
        "is; name another file"
    )
