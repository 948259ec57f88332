"""Graphiti's driver interface over Ladybug, which speaks Kuzu's dialect of Cypher.

Its keyword and vector searches are done by scanning, so that they need no extension.
"""

import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from graphiti_core import edges, nodes
from graphiti_core.driver.driver import GraphDriver, GraphDriverSession, GraphProvider
from graphiti_core.driver.search_interface.search_interface import SearchInterface
from graphiti_core.models.edges import edge_db_queries
from graphiti_core.models.nodes import node_db_queries
from graphiti_core.search import search_filters

from kgguard._graph.graphiti.file import GraphFile, Row
from kgguard._graph.words import indexed_words, query_words


class LadybugDriver(GraphDriver):
    """Queries run on the calling thread, one at a time, and each commits by itself."""

    provider = GraphProvider.KUZU

    def __init__(self, file: GraphFile) -> None:
        self._file = file
        self._database = ""
        self.search_interface = _ScanSearch()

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


_KUZU = GraphProvider.KUZU
Ids = list[str] | None
Filter = tuple[list[str], dict[str, Any]]


@dataclass(frozen=True)
class _Kind:
    """`alias` is the variable by which Graphiti's own filters and columns know the record."""

    pattern: str
    alias: str
    texts: tuple[str, ...]
    vector: str
    columns: str
    parse: Callable[[Any], object]


_FACTS = _Kind(
    "(n:Entity)-[:RELATES_TO]->(e:RelatesToNode_)-[:RELATES_TO]->(m:Entity)",
    "e",
    ("name", "fact"),
    "fact_embedding",
    edge_db_queries.get_entity_edge_return_query(_KUZU),
    lambda row: edges.get_entity_edge_from_record(row, _KUZU),
)
_ENTITIES = _Kind(
    "(n:Entity)",
    "n",
    ("name", "summary"),
    "name_embedding",
    node_db_queries.get_entity_node_return_query(_KUZU),
    lambda row: nodes.get_entity_node_from_record(row, _KUZU),
)
_EPISODES = _Kind(
    "(e:Episodic)",
    "e",
    ("content", "source_description"),
    "",
    node_db_queries.EPISODIC_NODE_RETURN,
    nodes.get_episodic_node_from_record,
)
_COMMUNITIES = _Kind(
    "(c:Community)",
    "c",
    ("name",),
    "name_embedding",
    node_db_queries.COMMUNITY_NODE_RETURN,
    nodes.get_community_node_from_record,
)


class _ScanSearch(SearchInterface):
    """Each search reads every matching row, so its cost grows with the graph."""

    async def edge_fulltext_search(
        self, driver: Any, query: str, search_filter: Any, group_ids: Ids = None, limit: int = 100
    ) -> list[Any]:
        """Facts, by BM25 over their relation and text."""
        where = search_filters.edge_search_filter_query_constructor(search_filter, _KUZU)
        return await _Scan(driver, _FACTS, group_ids, where).by_words(query, limit)

    async def node_fulltext_search(
        self, driver: Any, query: str, search_filter: Any, group_ids: Ids = None, limit: int = 100
    ) -> list[Any]:
        """Entities, by BM25 over their name and summary."""
        where = search_filters.node_search_filter_query_constructor(search_filter, _KUZU)
        return await _Scan(driver, _ENTITIES, group_ids, where).by_words(query, limit)

    async def episode_fulltext_search(
        self, driver: Any, query: str, search_filter: Any, group_ids: Ids = None, limit: int = 100
    ) -> list[Any]:
        """Episodes, by BM25 over their content and description. The filter is not used."""
        return await _Scan(driver, _EPISODES, group_ids).by_words(query, limit)

    async def community_fulltext_search(
        self, driver: Any, query: str, group_ids: Ids = None, limit: int = 100
    ) -> list[Any]:
        """Communities, by BM25 over their name."""
        return await _Scan(driver, _COMMUNITIES, group_ids).by_words(query, limit)

    async def edge_similarity_search(
        self,
        driver: Any,
        search_vector: list[float],
        source_node_uuid: str | None,
        target_node_uuid: str | None,
        search_filter: Any,
        group_ids: Ids = None,
        limit: int = 100,
        min_score: float = 0.7,
    ) -> list[Any]:
        """Facts by cosine, from or to the given entities if there are any."""
        clauses, values = search_filters.edge_search_filter_query_constructor(search_filter, _KUZU)
        for alias, uuid in (("n", source_node_uuid), ("m", target_node_uuid)):
            if uuid is not None:
                clauses.append(f"{alias}.uuid = ${alias}_uuid")
                values[f"{alias}_uuid"] = uuid
        scan = _Scan(driver, _FACTS, group_ids, (clauses, values))
        return await scan.by_vector(search_vector, limit, min_score)

    async def node_similarity_search(
        self,
        driver: Any,
        search_vector: list[float],
        search_filter: Any,
        group_ids: Ids = None,
        limit: int = 100,
        min_score: float = 0.7,
    ) -> list[Any]:
        """Entities, by the cosine of their name's vector."""
        where = search_filters.node_search_filter_query_constructor(search_filter, _KUZU)
        scan = _Scan(driver, _ENTITIES, group_ids, where)
        return await scan.by_vector(search_vector, limit, min_score)

    async def community_similarity_search(
        self,
        driver: Any,
        search_vector: list[float],
        group_ids: Ids = None,
        limit: int = 100,
        min_score: float = 0.6,
    ) -> list[Any]:
        """Communities, by the cosine of their name's vector."""
        scan = _Scan(driver, _COMMUNITIES, group_ids)
        return await scan.by_vector(search_vector, limit, min_score)


class _Scan:
    """Filters apply before the limit, so that one group's hits never crowd out another's."""

    def __init__(self, driver: Any, kind: _Kind, groups: Ids, where: Filter = ([], {})) -> None:
        self._driver = driver
        self._kind = kind
        scope = [] if groups is None else [f"{kind.alias}.group_id IN $groups"]
        self._match = f"MATCH {kind.pattern} WHERE {' AND '.join(['true', *where[0], *scope])}"
        self._values = {**where[1], "groups": groups}

    async def by_words(self, query: str, limit: int) -> list[Any]:
        if not (words := query_words(query)):
            return []
        kind = self._kind
        texts = ", ".join(f"{kind.alias}.{column} AS {column}" for column in kind.texts)
        rows = await self._rows(f"RETURN {kind.alias}.uuid AS uuid, {texts} ORDER BY uuid")
        documents = [" ".join(row[column] or "" for column in kind.texts) for row in rows]
        return await self._load([rows[at]["uuid"] for at in _bm25(documents, words, limit)])

    async def by_vector(self, vector: list[float], limit: int, min_score: float) -> list[Any]:
        if not any(vector):
            return []
        alias, array = self._kind.alias, f"FLOAT[{len(vector)}]"
        stored = f"{alias}.{self._kind.vector}"
        # The upper bound drops the NaN that a stored vector of zeros scores.
        rows = await self._rows(
            f"AND size({stored}) = {len(vector)} WITH {alias}.uuid AS uuid,"
            f" array_cosine_similarity(CAST({stored} AS {array}), CAST($vector AS {array}))"
            " AS score WHERE score > $least AND score < 2"
            " RETURN uuid ORDER BY score DESC, uuid LIMIT $limit",
            vector=vector,
            least=float(min_score),
            limit=limit,
        )
        return await self._load([row["uuid"] for row in rows])

    async def _load(self, uuids: list[str]) -> list[Any]:
        if not uuids:
            return []
        kind = self._kind
        rows = await self._rows(f"AND {kind.alias}.uuid IN $hits RETURN {kind.columns}", hits=uuids)
        found = {row["uuid"]: row for row in rows}
        return [kind.parse(found[uuid]) for uuid in uuids if uuid in found]

    async def _rows(self, rest: str, **values: object) -> list[dict[str, Any]]:
        query = f"{self._match} {rest}"
        rows, _, _ = await self._driver.execute_query(query, **self._values, **values)
        return list(rows)


def _bm25(documents: Sequence[str], words: Sequence[str], limit: int) -> list[int]:
    """The positions of the documents that hold any of the words, best first."""
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE t USING fts5(x, content='', tokenize='porter ascii')")
        index.executemany(
            "INSERT INTO t (rowid, x) VALUES (?, ?)",
            ((at, " ".join(indexed_words(text))) for at, text in enumerate(documents)),
        )
        hits = index.execute(
            "SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank, rowid LIMIT ?",
            (" OR ".join(f'"{word}"' for word in words), limit),
        )
        return [at for (at,) in hits]
