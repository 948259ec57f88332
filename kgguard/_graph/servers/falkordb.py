"""FalkorDB, through its own client. Each group has a graph of its name, as Graphiti has it."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import falkordb  # type: ignore[import-untyped]
from redis import exceptions

from kgguard._graph import deadline
from kgguard._graph.damage import damaged
from kgguard._graph.servers import connection
from kgguard._graph.servers.connection import UNAVAILABLE, Connection, Dropped, Rows
from kgguard.config import Config
from kgguard.errors import Failed, KgguardError

_INDEXES = "CALL db.indexes() YIELD label, types RETURN label, types"


class FalkorDB(Connection):
    """A read uses GRAPH.RO_QUERY, so it never creates a graph."""

    name, setting, node_id = "FalkorDB", "database.falkordb", "id"
    unfinished_indexes = "CALL db.indexes() YIELD status WHERE status <> 'OPERATIONAL' RETURN 1"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._settings = config.database.falkordb

    def _new_client(self) -> Any:
        settings = self._settings
        return falkordb.FalkorDB(
            host=settings.host,
            port=settings.port,
            username=settings.username,
            password=settings.password.get_secret_value() if settings.password else None,
            ssl=settings.tls,
            ssl_check_hostname=True,
            socket_connect_timeout=self._to_read,
            socket_timeout=self._to_write + 1,
            socket_keepalive=True,
            encoding_errors="replace",
        )

    def _close_client(self, client: Any) -> None:
        client.connection.close()

    def _execute(
        self, group: str, cypher: str, values: Mapping[str, object], writes: bool, seconds: float
    ) -> Rows:
        try:
            graph = self._open().select_graph(self._settings.graph_prefix + group)
            if writes:
                return list(graph.query(cypher, values).result_set or ())
            return list(graph.ro_query(cypher, values, math.ceil(seconds * 1000)).result_set)
        except (exceptions.AuthenticationError, exceptions.NoPermissionError):
            raise self._bad_login() from None
        except exceptions.TimeoutError:
            raise deadline.late(self.name) from None
        except exceptions.ResponseError as error:
            if not writes and "empty key" in str(error):
                return []
            raise self._explain(error) from None
        except (exceptions.RedisError, OSError, UnicodeError):
            raise Dropped from None

    def _explain(self, error: exceptions.ResponseError) -> KgguardError:
        said = str(error).lower()
        if said.startswith("query timed out"):
            return deadline.late(self.name)
        if said.startswith(("auth", "wrongpass", "noauth")):
            return self._bad_login()
        if "db.idx." in said:
            return damaged("search index")
        fixes = {
            "unknown command": "the server is Redis without FalkorDB; check database.falkordb",
            "wrongtype": "the group's key is no graph; set database.falkordb.graph_prefix",
            "the query timeout": "FalkorDB's TIMEOUT_MAX is below graph.query_timeout_seconds",
        }
        for start, fix in fixes.items():
            if said.startswith(start):
                return Failed(fix, code=UNAVAILABLE)
        return self._refused(type(error).__name__)

    def missing_indexes(self, group: str, labels: Sequence[str], dimensions: int) -> list[str]:
        """Indexes have no names here, so each is known by its kind, label and property."""
        # Range indexes go first: some versions cannot add one to a property with a full-text one.
        ranges, vector = connection.GRAPHITI_RANGE, connection.vector_property(dimensions)
        wanted = [("RANGE", label, key) for label, key in ranges if key == "uuid"]
        for label, (_, keys) in connection.GRAPHITI_FULL_TEXT.items():
            wanted += [("FULLTEXT", label, key) for key in keys]
        ours = {"RANGE": "id", "FULLTEXT": "words", "VECTOR": vector}
        wanted += [(kind, label, key) for label in labels for kind, key in ours.items()]
        present = self._indexes(group)
        options = f" OPTIONS {{dimension: {dimensions}, similarityFunction: 'cosine'}}"
        return [
            f"CREATE {_index(*each)}{options if each[0] == 'VECTOR' else ''}"
            for each in wanted
            if each not in present
        ]

    def drop_indexes(self, group: str, labels: Sequence[str]) -> None:
        """One on a property that we cannot have made is left."""
        for kind, label, key in self._indexes(group):
            if label in labels and key.isalnum():
                self.write(group, f"DROP {_index(kind, label, key)}")

    def _indexes(self, group: str) -> set[tuple[str, str, str]]:
        rows = self.read(group, _INDEXES)
        return {(kind, label, key) for label, types in rows for key in types for kind in types[key]}

    def time(self, moment: datetime) -> object:
        """ISO 8601 text."""
        return moment.isoformat()

    def in_group(self, row: str, *, indexed: bool = True) -> str:
        """Always true, since the graph holds only this group."""
        return "true"

    def set_vector(self, row: str, name: str, *, of_edge: bool = False) -> str:
        """The same for a node and an edge."""
        return f"SET {row}.{name} = vecf32(row.vector)"

    def holding(self, label: str, token: str) -> str:
        """The index is named by its label."""
        return f"CALL db.idx.fulltext.queryNodes('{label}', {token}) YIELD node"

    def nearest(self, label: str, dimensions: int) -> str:
        """The index is named by its label and property."""
        on = f"'{label}', '{connection.vector_property(dimensions)}'"
        return f"CALL db.idx.vector.queryNodes({on}, $count, vecf32($vector)) YIELD node"

    def cosine(self, stored: str) -> str:
        """FalkorDB gives the distance, from 0 to 2."""
        return f"1 - vec.cosineDistance({stored}, vecf32($vector))"


def _index(kind: str, label: str, key: str) -> str:
    return f"{'' if kind == 'RANGE' else kind} INDEX FOR {connection.pattern(label)} ON (n.{key})"
