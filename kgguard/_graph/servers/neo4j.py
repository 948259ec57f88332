"""Neo4j, through its own driver. One database holds every group, as Graphiti has it."""

import logging
import re
from collections.abc import Mapping, Sequence
from datetime import datetime

import neo4j
from neo4j import exceptions

from kgguard._graph import deadline
from kgguard._graph.damage import damaged
from kgguard._graph.servers import connection
from kgguard._graph.servers.connection import UNAVAILABLE, Connection, Dropped, Rows
from kgguard.config import Config
from kgguard.errors import Failed, InvalidInput, KgguardError


class Neo4j(Connection):
    """The driver's logging and telemetry are off."""

    name, setting, node_id = "Neo4j", "database.neo4j", "elementId"
    unfinished_indexes = "SHOW INDEXES YIELD state WHERE state = 'POPULATING'"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._settings = config.database.neo4j
        # Its debug lines hold each query's values.
        logger = logging.getLogger("neo4j")
        logger.propagate = False
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())

    def _new_client(self) -> neo4j.Driver:
        settings = self._settings
        try:
            return neo4j.GraphDatabase.driver(
                settings.uri,
                auth=(settings.username, settings.password.get_secret_value()),
                connection_timeout=self._to_read,
                connection_acquisition_timeout=self._to_write,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except (exceptions.ConfigurationError, ValueError):
            raise InvalidInput(
                "database.neo4j.uri should be like bolt://HOST:PORT or neo4j+s://HOST, with "
                "no login in it; put that in database.neo4j.username and password"
            ) from None

    def _execute(
        self, group: str, cypher: str, values: Mapping[str, object], writes: bool, seconds: float
    ) -> Rows:
        # Reads go to the leader too: a follower could be behind the position that was checked.
        try:
            driver: neo4j.Driver = self._open()
            with driver.session(database=self._settings.database, fetch_size=-1) as session:
                return session.run(neo4j.Query(cypher, timeout=seconds), dict(values)).values()
        except exceptions.Neo4jError as error:
            raise self._explain(error.code or "") from None
        # The driver raises ValueError for a host that does not resolve.
        except (exceptions.DriverError, OSError, ValueError):
            raise Dropped from None

    def _explain(self, code: str) -> KgguardError | Dropped:
        if ".Security." in code:
            return self._bad_login()
        if "TimedOut" in code:
            return deadline.late(self.name)
        if code.endswith("DatabaseNotFound"):
            why = "Neo4j has no such database; check database.neo4j.database"
            return Failed(why, code=UNAVAILABLE)
        if code.endswith(("ProcedureCallFailed", "IndexNotFound")):
            return damaged("search index")
        if code.endswith(("DeadlockDetected", "NotALeader", "DatabaseUnavailable")):
            return Dropped()
        return self._refused(code if re.fullmatch(r"Neo\.[A-Za-z.]{1,80}", code) else "no code")

    def missing_indexes(self, group: str, labels: Sequence[str], dimensions: int) -> list[str]:
        """Each index is known by its name."""
        wanted = {
            name: ("RANGE", f"{connection.pattern(label)} ON (n.{key})")
            for (label, key), name in connection.GRAPHITI_RANGE.items()
        }
        for label, (name, keys) in connection.GRAPHITI_FULL_TEXT.items():
            columns = ", ".join(f"n.{key}" for key in keys)
            wanted[name] = "FULLTEXT", f"{connection.pattern(label)} ON EACH [{columns}]"
        vector = connection.vector_property(dimensions)
        options = f"`vector.dimensions`: {dimensions}, `vector.similarity_function`: 'cosine'"
        for label in labels:
            wanted[f"{label}_id"] = "RANGE", f"(n:{label}) ON (n.id)"
            wanted[f"{label}_words"] = "FULLTEXT", f"(n:{label}) ON EACH [n.words]"
            on = f"(n:{label}) ON (n.{vector}) OPTIONS {{indexConfig: {{{options}}}}}"
            wanted[f"{label}_{vector}"] = "VECTOR", on
        present = self._indexes(group)
        return [
            f"CREATE {kind} INDEX {name} IF NOT EXISTS FOR {on}"
            for name, (kind, on) in wanted.items()
            if name not in present
        ]

    def drop_indexes(self, group: str, labels: Sequence[str]) -> None:
        """Those whose names begin with one of the labels."""
        for name in self._indexes(group):
            if re.fullmatch(rf"({'|'.join(labels)})_[a-z0-9]+", name):
                self.write(group, f"DROP INDEX {name} IF EXISTS")

    def _indexes(self, group: str) -> set[str]:
        return {name for (name,) in self.read(group, "SHOW INDEXES YIELD name")}

    def time(self, moment: datetime) -> object:
        """Neo4j's own type for times."""
        return moment

    def in_group(self, row: str, *, indexed: bool = True) -> str:
        """By the `group_id` property."""
        # With stale statistics, the planner would scan the group for each UUID that it is given.
        return f"{row}.group_id = $group" if indexed else f"[{row}.group_id] = [$group]"

    def set_vector(self, row: str, name: str, *, of_edge: bool = False) -> str:
        """By a procedure, which stores 32-bit floats."""
        kind = "Relationship" if of_edge else "Node"
        return f"WITH * CALL db.create.set{kind}VectorProperty({row}, '{name}', row.vector)"

    def holding(self, label: str, token: str) -> str:
        """From the index `<label>_words`."""
        return f"CALL db.index.fulltext.queryNodes('{label}_words', {token}) YIELD node"

    def nearest(self, label: str, dimensions: int) -> str:
        """From the index `<label>_vector<dimensions>`."""
        index = f"{label}_{connection.vector_property(dimensions)}"
        return f"CALL db.index.vector.queryNodes('{index}', $count, $vector) YIELD node"

    def cosine(self, stored: str) -> str:
        """Neo4j scales the cosine to lie from 0 to 1."""
        return f"2 * vector.similarity.cosine({stored}, $vector) - 1"
