"""What a graph server must do for us: keep indexes, run Cypher in time, and tell no secret."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar

from kgguard._graph import deadline
from kgguard.config import Config
from kgguard.errors import Failed, KgguardError, TimedOut

Rows = list[list[Any]]
UNAVAILABLE = "graph_unavailable"


class Dropped(Exception):
    """No connection could be made, or one was lost."""


class Connection(ABC):
    """Any number of threads may share one. It connects at first use, and again after a loss.

    A server's own error text can quote a query's values or the address, so none is passed on.
    """

    name: ClassVar[str]
    setting: ClassVar[str]
    # The Cypher function that gives a node's internal ID.
    node_id: ClassVar[str]
    # A query with a row for each index that is still being built.
    unfinished_indexes: ClassVar[str]

    def __init__(self, config: Config) -> None:
        # A login may be limited to the graphs of its own groups.
        self._any_group = config.graph.groups[0]
        self._to_read = config.graph.query_timeout_seconds
        self._to_write = max(self._to_read, config.graph.writer_lock_timeout_seconds)
        self._client: Any = None
        self._opening = threading.Lock()

    def read(self, group: str, cypher: str, /, **values: object) -> Rows:
        """Run Cypher within the query timeout. `$group` is bound to the group's name."""
        with deadline.within(self._to_read):
            return self._run(group, cypher, values, writes=False)

    def write(self, group: str, cypher: str, /, **values: object) -> Rows:
        """It has time of its own, so that a search which finds the graph empty can fill it."""
        with deadline.restarted(self._to_write):
            return self._run(group, cypher, values, writes=True)

    def ping(self) -> None:
        """Raise unless the server accepts the login and answers."""
        self.read(self._any_group, "RETURN 1")

    def close(self) -> None:
        """Close the driver's connections. The next query connects again."""
        with self._opening:
            client, self._client = self._client, None
        if client:
            self._close_client(client)

    def _close_client(self, client: Any) -> None:
        client.close()

    def _open(self) -> Any:
        with self._opening:
            self._client = self._client or self._new_client()
            return self._client

    def _run(self, group: str, cypher: str, values: Mapping[str, object], writes: bool) -> Rows:
        def attempt() -> Rows:
            seconds = max(deadline.left(self._to_write), 0.001)
            return self._execute(group, cypher, {**values, "group": group}, writes, seconds)

        # A pooled connection may have died with an earlier server. Every statement is idempotent.
        for _ in range(2):
            try:
                return deadline.bounded(attempt, self.name)
            except Dropped:
                continue
        raise Failed(
            f"{self.name} cannot be reached, or dropped the connection; check that it is running, "
            f"and the address and any TLS certificate for {self.setting}, then try again",
            code=UNAVAILABLE,
        )

    def _bad_login(self) -> KgguardError:
        return Failed(
            f"{self.name} refused the login, or what it may do; check {self.setting}.username "
            f"and {self.setting}.password",
            code="graph_login",
        )

    def _refused(self, kind: str) -> KgguardError:
        return Failed(
            f"{self.name} could not run a query ({kind}); see its log, then try again, or run "
            "`kg rebuild --apply`",
            code=UNAVAILABLE,
        )

    def make_indexes(self, group: str, labels: Sequence[str], dimensions: int) -> None:
        """Create those that are missing, and wait until the server has filled them."""
        with deadline.restarted(self._to_write):
            missing = self.missing_indexes(group, labels, dimensions)
        for statement in missing:
            self.write(group, statement)
        end = time.monotonic() + self._to_write
        while self.write(group, self.unfinished_indexes):
            if time.monotonic() > end:
                raise TimedOut(f"{self.name} is still building its indexes; try again later")
            time.sleep(0.02)

    @abstractmethod
    def _execute(
        self, group: str, cypher: str, values: Mapping[str, object], writes: bool, seconds: float
    ) -> Rows:
        """Raises `Dropped`, or one of our own errors."""

    @abstractmethod
    def _new_client(self) -> Any:
        """The driver's own client, which pools connections."""

    @abstractmethod
    def missing_indexes(self, group: str, labels: Sequence[str], dimensions: int) -> list[str]:
        """The statements that make Graphiti's, and those on our labels' IDs, words and vectors."""

    @abstractmethod
    def drop_indexes(self, group: str, labels: Sequence[str]) -> None:
        """Those of our labels."""

    @abstractmethod
    def time(self, moment: datetime) -> object:
        """A time as Graphiti stores it here."""

    @abstractmethod
    def in_group(self, row: str, *, indexed: bool = True) -> str:
        """The condition that a node or an edge belongs to `$group`."""

    @abstractmethod
    def set_vector(self, row: str, name: str, *, of_edge: bool = False) -> str:
        """A clause that stores `row.vector`."""

    @abstractmethod
    def holding(self, label: str, token: str) -> str:
        """A clause that yields each `node` whose words have this token."""

    @abstractmethod
    def nearest(self, label: str, dimensions: int) -> str:
        """A clause that yields the `$count` values of `node` that are nearest to `$vector`."""

    @abstractmethod
    def cosine(self, stored: str) -> str:
        """Between a stored vector and `$vector`, from -1 to 1."""


def vector_property(dimensions: int) -> str:
    """An index has one width for good, so each width has a property of its own."""
    return f"vector{dimensions}"


# The indexes that Graphiti's drivers make and search by. A test compares them with its own.
_EDGES = frozenset({"RELATES_TO", "MENTIONS", "HAS_MEMBER", "HAS_EPISODE", "NEXT_EPISODE"})

# For each label, the name of the index in Neo4j and its properties.
GRAPHITI_FULL_TEXT = {
    "Episodic": ("episode_content", ("content", "source", "source_description", "group_id")),
    "Entity": ("node_name_and_summary", ("name", "summary", "group_id")),
    "Community": ("community_name", ("name", "group_id")),
    "RELATES_TO": ("edge_name_and_fact", ("name", "fact", "group_id")),
}
# For each label and property, the name in Neo4j. Graphiti adds those for dates and names itself.
GRAPHITI_RANGE = {
    (label, key): f"{name}_{key}"
    for label, name in (
        ("Entity", "entity"),
        ("Episodic", "episode"),
        ("RELATES_TO", "relation"),
        ("MENTIONS", "mention"),
    )
    for key in ("uuid", "group_id")
}


def pattern(label: str) -> str:
    """The Cypher pattern that binds `n` to a node or an edge with this label."""
    return f"()-[n:{label}]-()" if label in _EDGES else f"(n:{label})"
