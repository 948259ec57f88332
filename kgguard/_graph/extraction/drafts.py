"""A document, and its draft: records that hold nothing of any other but entities' names."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING
from uuid import uuid4

from kgguard._records import Entity, Episode, Fact, Mention, Record

if TYPE_CHECKING:
    from graphiti_core.graphiti import AddEpisodeResults


@dataclass(frozen=True)
class Document:
    """`uuid` becomes the episode's. Relative dates in `body` are read against `valid_at`."""

    uuid: str
    group: str
    name: str
    body: str
    provenance: str
    valid_at: datetime


@dataclass
class Draft:
    """Each pair is the UUID of a new fact, then that of an earlier document's."""

    records: list[Record]
    contradicted: list[tuple[str, str]] = field(default_factory=list)
    repeated: list[tuple[str, str]] = field(default_factory=list)


def records_of(document: Document, result: "AddEpisodeResults") -> list[Record]:
    """In snapshot order. An entity that no fact names is dropped: no one would review it."""
    group, now = document.group, result.episode.created_at
    facts = [
        Fact(
            uuid=edge.uuid,
            group_id=group,
            created_at=now,
            name=edge.name,
            fact=edge.fact.strip(),
            source_node_uuid=edge.source_node_uuid,
            target_node_uuid=edge.target_node_uuid,
            episodes=(document.uuid,),
            valid_at=edge.valid_at,
            invalid_at=edge.invalid_at,
            reference_time=document.valid_at,
        )
        for edge in result.edges
    ]
    nodes = {node.uuid: node for node in result.nodes}
    ends = dict.fromkeys(end for f in facts for end in (f.source_node_uuid, f.target_node_uuid))
    # No summary: Graphiti's quotes the facts of every document, whether or not they are approved.
    entities = [
        Entity(
            uuid=uuid,
            group_id=group,
            created_at=nodes[uuid].created_at,
            name=nodes[uuid].name.strip(),
            labels=("Entity",),
        )
        for uuid in ends
    ]
    episode = Episode(
        uuid=document.uuid,
        group_id=group,
        created_at=now,
        name=document.name,
        source_description=document.provenance,
        content=document.body,
        valid_at=document.valid_at,
        entity_edges=tuple(fact.uuid for fact in facts),
    )
    mentions = [
        Mention(
            uuid=str(uuid4()),
            group_id=group,
            created_at=now,
            source_node_uuid=document.uuid,
            target_node_uuid=uuid,
        )
        for uuid in ends
    ]
    return [*entities, episode, *facts, *mentions]
