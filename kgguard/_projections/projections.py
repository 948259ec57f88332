"""The graph and the search index, wherever they are kept.

Each notes the last change set that it holds. One that is behind, missing, damaged or from
another history is brought up to date from the ledger, so a crash after a commit heals itself.
"""

import functools
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from kgguard._graph import words
from kgguard._graph.embedder import builtin_embedder, probe
from kgguard._graph.embedding import Embedding
from kgguard._graph.reranker import Reranker, configured_reranker
from kgguard._projections.files import FileProjections
from kgguard._store.view import View
from kgguard._workspace.read_only import ReadOnlyWorkspace

if TYPE_CHECKING:
    from kgguard._graph.index import Embedded
    from kgguard._projections.server import ServerProjections


class Projections:
    def __init__(self, workspace: ReadOnlyWorkspace) -> None:
        config, ledger = workspace.config, workspace.ledger
        lock = functools.partial(workspace.lock, "projections")
        self._config = config
        self._embedding = Embedding(config)
        self.files = FileProjections(config, ledger, lock, self._embedding)
        self.server: ServerProjections | None = None
        if config.database.provider != "ladybug":
            from kgguard._projections import server as projection_server

            self.server = projection_server.ServerProjections(config, ledger, self._embedding)
        self._kept = self.server or self.files

    @functools.cached_property
    def reranker(self) -> Reranker | None:
        return configured_reranker(self._config)

    def preload(self) -> None:
        """Of models, only the built-in one, since another may have to be downloaded."""
        if self._config.embedder.chosen == "builtin":
            builtin_embedder().preload()
        import_module("kgguard._graph.index")
        words.compile_patterns()

    def ping(self) -> None:
        """Raise if the graph is in a server that does not answer."""
        if self.server:
            self.server.connection.ping()

    def require_same_embedder(self, groups: Sequence[str]) -> None:
        self._kept.require_same_embedder(groups)

    def require_live_embedder(self) -> None:
        """A model that is loading for the first time, perhaps from the hub, is waited for."""
        if self._config.embedder.chosen != "builtin":
            probe(self._embedding.configured)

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
        return self._kept.search(view, group, kind, query, limit, keyword, embedded)

    def distances(self, view: View, center: str, group: str) -> dict[str, int]:
        return self._kept.distances(view, center, group)

    def catch_up(self) -> None:
        """Bring every index, and every graph, up to date."""
        self._kept.catch_up()

    def rebuild(self, *, strays_in: Sequence[str] = ()) -> None:
        """Make everything again, under the configured embedder.

        In a server, rows that others wrote are deleted only from the groups `strays_in`.
        """
        if self.server:
            self.server.rebuild(strays_in)
        else:
            self.files.rebuild()

    def close(self) -> None:
        self._kept.close()


def projections_of(workspace: ReadOnlyWorkspace) -> Projections:
    """The workspace's graph and search index."""
    return workspace.services.get(Projections)
