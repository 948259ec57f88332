"""The `database` section: where the graph is kept."""

from typing import Literal

from pydantic import Field, SecretStr

from kgguard._settings.base import NO_SECRET, AbsolutePath, Port, Section, section


class FalkorDB(Section):
    """A FalkorDB server."""

    host: str = "127.0.0.1"
    port: Port = 6379
    username: str | None = None
    password: SecretStr | None = None
    tls: bool = False
    graph_prefix: str = Field(default="", pattern=r"^[A-Za-z0-9_.:-]{0,64}$")


class Neo4j(Section):
    """A Neo4j server."""

    uri: str = Field(default="bolt://127.0.0.1:7687", repr=False)
    username: str = "neo4j"
    password: SecretStr = NO_SECRET
    database: str = Field(default="neo4j", pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$")


class Ladybug(Section):
    """The graph in one local file, or in a file for each group."""

    path: AbsolutePath
    layout: Literal["single", "per-group"] = "single"
    directory: AbsolutePath


class Database(Section):
    """Where the graph is kept."""

    provider: Literal["ladybug", "falkordb", "neo4j"] = "ladybug"
    falkordb: FalkorDB = section()
    neo4j: Neo4j = section()
    ladybug: Ladybug
