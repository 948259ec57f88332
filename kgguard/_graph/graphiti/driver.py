"""Graphiti's driver interface over Ladybug, which speaks Kuzu's dialect of Cypher."""

from collections.abc import Awaitable, Callable
from typing import Any

from graphiti_core.driver.driver import GraphDriver, GraphDriverSession, GraphProvider

from kgguard._graph.graphiti.file import GraphFile, Row
from kgguard._graph.graphiti.search import ScanSearch


class LadybugDriver(GraphDriver):
    """Queries run on the calling thread, one at a time, and each commits by itself."""

    provider = GraphProvider.KUZU

    def __init__(self, file: GraphFile) -> None:
        self._file = file
        self._database = ""
        self.search_interface = ScanSearch()

    async def execute_query(
        self, cypher_query_: str, **kwargs: Any
    ) -> tuple[list[Row], None, None]:
        """The rows, in the first of the three places that Neo4j's driver fills."""
        return self._file.run(cypher_query_, kwargs), None, None

    def session(self, database: str | None = None) -> GraphDriverSession:
        """A session is only a wrapper: it starts no transaction."""
        return _Session(self)

    async def close(self) -> None:
        """Release the file and its lock."""
        self._file.close()

    async def build_indices_and_constraints(self, delete_existing: bool = False) -> None:
        """Searches scan, so there is no index to build."""

    async def delete_all_indexes(self) -> None:
        """Searches scan, so there is no index to delete."""


class _Session(GraphDriverSession):
    provider = GraphProvider.KUZU

    def __init__(self, driver: LadybugDriver) -> None:
        self._driver = driver

    async def __aexit__(self, exc_type: object, exc: object, tb: object) -> None:
        """The driver owns the connection."""

    async def close(self) -> None:
        """The driver owns the connection."""

    async def run(self, query: str, **kwargs: Any) -> None:
        await self._driver.execute_query(query, **kwargs)

    async def execute_write(
        self, func: Callable[..., Awaitable[object]], *args: object, **kwargs: object
    ) -> object:
        return await func(self, *args, **kwargs)
