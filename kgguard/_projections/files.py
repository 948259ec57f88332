"""Keeping the search index's files and Ladybug's in step with the ledger."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from kgguard._graph import deadline
from kgguard._graph.damage import Behind, ProjectionDamaged, unavailable
from kgguard._graph.embedder import Embedder
from kgguard._graph.embedding import Embedding, in_use
from kgguard._graph.layout import graph_path
from kgguard._records import RECORD_TYPES, Record
from kgguard._store.ledger import LedgerReader
from kgguard._store.locks import file_lock
from kgguard._store.positions import every_group, seq_of, wanted_position
from kgguard._store.records import Records
from kgguard._store.view import View
from kgguard.config import Config
from kgguard.errors import TimedOut

if TYPE_CHECKING:
    from kgguard._graph.index import Embedded, SearchIndex
    from kgguard._graph.ladybug_graph import LadybugGraph

T = TypeVar("T")
P = TypeVar("P", "SearchIndex", "LadybugGraph")
# A batch's vectors are all in memory at once, and so is all that Ladybug copies from it.
_NUMBERS_PER_BATCH = 8_000 * 256
_RECORDS_PER_READ = 4_000
_KIND_ORDER = {kind: rank for rank, kind in enumerate(RECORD_TYPES)}


class FileProjections:
    """A read has one deadline for all its waits. A writer has the lock timeout for each."""

    def __init__(
        self,
        config: Config,
        ledger: LedgerReader,
        lock: Callable[[], AbstractContextManager[None]],
        embedding: Embedding,
    ) -> None:
        self._config = config
        self._ledger = ledger
        self._lock = lock
        self._embedding = embedding
        self._indexes: dict[tuple[str, str, int, bool], SearchIndex] = {}
        self._patience = config.graph.writer_lock_timeout_seconds

    def index(self, group: str) -> "SearchIndex":
        return self._index(group, self._embedding.of(graph_path(self._config, group)))

    def _index(self, group: str, embedder: Embedder) -> "SearchIndex":
        from kgguard._graph.index import SearchIndex

        key = group, embedder.name, embedder.dimensions, embedder is self._embedding.configured
        if key not in self._indexes:
            folder = self._config.graph.workspace_dir / "index"
            self._indexes.setdefault(key, SearchIndex(folder, group, embedder, self._patience))
        return self._indexes[key]

    def graphs(self, groups: Sequence[str]) -> list[tuple["LadybugGraph", list[str]]]:
        """Each graph file that holds some of these groups, with those groups."""
        from kgguard._graph.ladybug_graph import LadybugGraph

        held: dict[Path, list[str]] = {}
        for group in groups:
            held.setdefault(graph_path(self._config, group), []).append(group)
        return [(LadybugGraph(path, timeout=self._patience), its) for path, its in held.items()]

    def require_same_embedder(self, groups: Sequence[str]) -> None:
        for path in sorted({graph_path(self._config, group) for group in groups}):
            in_use(self._embedding.of(path))

    def search(
        self,
        view: View,
        group: str,
        kind: Literal["entity_edge", "entity_node"],
        query: str,
        limit: int,
        keyword: bool,
        embedded: "Embedded | None" = None,
    ) -> list[tuple[float, str]]:
        wanted = wanted_position(view, [group])
        if not wanted:
            return []

        def opened() -> "SearchIndex":
            embedder = self._embedding.of(graph_path(self._config, group))
            return self._index(group, embedder if keyword else in_use(embedder))

        def read(index: "SearchIndex", at: str | None) -> list[tuple[float, str]]:
            hits = index.search(kind, query, limit, keyword_only=keyword, embedded=embedded, at=at)
            return [(hit.score, hit.uuid) for hit in hits]

        return self._reading(opened, wanted, read, [group], None)

    def distances(self, view: View, center: str, group: str) -> dict[str, int]:
        graph, groups = next(each for each in self.graphs(every_group(view)) if group in each[1])
        wanted = wanted_position(view, groups)

        def read(it: "LadybugGraph", at: str | None) -> dict[str, int]:
            if at is None or it.position() == at:
                found = it.distances(center, group)
                # One that was being made afresh meanwhile gives a short answer, not an error.
                if at is None or it.position() == at:
                    return found
            raise Behind

        return self._reading(lambda: graph, wanted, read, groups, graph)

    def _reading(
        self,
        opened: Callable[[], P],
        wanted: str,
        read: Callable[[P, str | None], T],
        groups: Sequence[str],
        graph: "LadybugGraph | None",
    ) -> T:
        projection = opened()
        with deadline.within(self._config.graph.query_timeout_seconds):
            with suppress(Behind, ProjectionDamaged):
                return read(projection, wanted)
            # Read under the lock too, so that a second healer cannot empty it first.
            with self._lock_to_read():
                # The writer that held the lock may have changed the embedder.
                projection = opened()
                try:
                    self._catch_up(groups, graph)
                    return read(projection, None)
                except ProjectionDamaged:
                    projection.clear()
                    self._catch_up(groups, graph)
                    return read(projection, None)

    @contextmanager
    def _lock_to_read(self) -> Iterator[None]:
        settings = self._config.graph
        patience = deadline.left(settings.query_timeout_seconds)
        with ExitStack() as held:
            try:
                held.enter_context(file_lock(settings.workspace_dir / "projections.lock", patience))
            except TimeoutError:
                raise TimedOut(
                    "another writer is still updating the graph and the search index; try again "
                    "when it ends, or raise graph.query_timeout_seconds"
                ) from None
            except OSError as error:
                raise unavailable("search index", error) from None
            yield

    def catch_up(self) -> None:
        """Bring every index, and every graph, up to date."""
        with self._lock():
            with self._ledger.view() as view:
                graphs = self.graphs(every_group(view))
            for graph, groups in graphs:
                self._catch_up(groups, graph)

    def rebuild(self) -> None:
        """Make everything again, under the configured embedder."""
        with self._lock(), self._ledger.view() as view:
            for graph, groups in self.graphs(every_group(view)):
                self._clear(groups, graph)
                self._embedding.forget(graph.path)
                self._write(view, groups, graph)

    def _catch_up(self, groups: Sequence[str], graph: "LadybugGraph | None") -> None:
        with self._ledger.view() as view:
            try:
                self._write(view, groups, graph)
            except ProjectionDamaged:
                self._clear(groups, graph)
                self._write(view, groups, graph)

    def _clear(self, groups: Sequence[str], graph: "LadybugGraph | None") -> None:
        for group in groups:
            self.index(group).clear()
        if graph:
            graph.clear()

    def _write_index(self, view: View, group: str) -> None:
        """A server may have to do this, so it is done in little memory."""
        index = self.index(group)
        since, at = _held(view, index)
        records = (each.record for each in Records(view).searchable_since(group, since))
        while batch := list(islice(records, _RECORDS_PER_READ)):
            index.write(batch, at)
        # The position moves last, so a crash repeats the batches.
        if (wanted := wanted_position(view, [group])) != at:
            index.write([], wanted)

    def _write(self, view: View, groups: Sequence[str], graph: "LadybugGraph | None") -> None:
        """`groups` are all those of one graph. With no graph, only their indexes are written."""
        from kgguard._graph.index import record_vectors

        if graph is None:
            for group in groups:
                self._write_index(view, group)
            return
        path, wanted = graph_path(self._config, groups[0]), wanted_position(view, groups)
        if not self._embedding.is_recorded(path):
            # Nothing says whose vectors it holds. The record goes first, so none is ever unnamed.
            graph.clear()
            if wanted:
                self._embedding.record(path)
        embedder = self._embedding.of(path)
        size = _NUMBERS_PER_BATCH // embedder.dimensions
        graph_since, graph_at = _held(view, graph)
        batches: list[tuple[str, str, Sequence[Record]]] = []
        for group in groups:
            since, at = _held(view, self.index(group))
            changed = Records(view).changed_since(group, min(since, graph_since))
            records = sorted((each.record for each in changed), key=lambda r: _KIND_ORDER[r.kind])
            for start in range(0, len(records), size):
                # The position moves only with the last batch, so a crash repeats the others.
                at = wanted_position(view, [group]) if start + size >= len(records) else at
                batches.append((group, at, records[start : start + size]))
        for number, (group, at, batch) in enumerate(batches, 1):
            vectors = record_vectors(embedder, batch)
            self.index(group).write(batch, at, vectors)
            if graph_at != wanted:
                graph.write(batch, wanted if number == len(batches) else graph_at, vectors)

    def close(self) -> None:
        for index in self._indexes.values():
            index.close()


def _held(view: View, projection: "SearchIndex | LadybugGraph") -> tuple[int, str]:
    """The last entry that a projection reflects. One from another history is emptied."""
    position = projection.position()
    if (seq := seq_of(view, position)) is not None:
        return seq, position
    projection.clear()
    return -1, ""
