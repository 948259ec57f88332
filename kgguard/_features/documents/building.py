"""The records that carry claims into one group's graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from kgguard._features.documents.claims import Claim, Thing
from kgguard._features.documents.jobs import Job
from kgguard._features.shared.content_ids import ContentIds
from kgguard._kernel import Call, Json
from kgguard._records import Entity, Episode, Fact, Mention, Record


@dataclass
class Built:
    """One episode's records. `facts` has the UUID of each fact that it states, new or not."""

    job: Job
    claims: Sequence[Claim] = ()
    records: dict[str, Record] = field(default_factory=dict)
    facts: list[str] = field(default_factory=list)
    entities: list[str] = field(default_factory=list)
    kept_retired: list[str] = field(default_factory=list)
    # The UUID under which each of a model's drafts is filed.
    drafts: dict[str, str] = field(default_factory=dict)

    @property
    def new_facts(self) -> int:
        return sum(isinstance(each, Fact) for each in self.records.values())

    def receipt(self) -> Json:
        return {
            **self.job.named(),
            "nodes": len(set(self.entities)),
            "edges": len(set(self.facts)),
            "new_edges": self.new_facts,
            "kept_retired": self.kept_retired,
        }


class Builder:
    """`records` are those that have been taken for the change set so far."""

    def __init__(self, call: Call, group: str) -> None:
        self._call, self._group = call, group
        self._names: dict[str, str] = {}
        self.ids = ContentIds(call, group)
        self.records: dict[str, Record] = {}

    def is_new(self, uuid: str, built: Built) -> bool:
        drafted = uuid in built.records or uuid in self.records
        return not drafted and self._call.records.owner(uuid) is None

    def ends_of(self, claim: Claim) -> tuple[str, str]:
        return self._entity_id(claim.subject), self._entity_id(claim.object)

    def _entity_id(self, thing: Thing) -> str:
        name = thing.name.lower()
        if name not in self._names:
            named = self._call.records.entity_named(self._group, thing.name)
            self._names[name] = named or self.ids.of("entity_node", name)
        return self._names[name]

    def add_fact(self, built: Built, claim: Claim, uuid: str, described: bool) -> None:
        """With `described`, a new entity keeps what a model said of it."""
        now, job, ends = self._call.now, built.job, self.ends_of(claim)
        for end, thing in zip(ends, (claim.subject, claim.object), strict=True):
            if self.is_new(end, built):
                built.records[end] = Entity(
                    uuid=end,
                    group_id=self._group,
                    created_at=now,
                    name=thing.name,
                    labels=thing.labels,
                    summary=thing.summary if described else "",
                    attributes=thing.attributes if described or not claim.draft else {},
                )
        built.records[uuid] = Fact(
            uuid=uuid,
            group_id=self._group,
            created_at=now,
            name=claim.relation,
            fact=claim.text,
            source_node_uuid=ends[0],
            target_node_uuid=ends[1],
            episodes=(job.uuid,),
            valid_at=claim.valid_at or job.origin.valid_from(claim.passage) or now,
            invalid_at=claim.invalid_at,
            source=claim.passage and job.origin.citation(claim.passage, bool(claim.draft)),
        )

    def add_episode(self, built: Built, metadata: dict[str, JsonValue] | None = None) -> None:
        now, job = self._call.now, built.job
        built.records[job.uuid] = Episode(
            uuid=job.uuid,
            group_id=self._group,
            created_at=now,
            name=job.text.name,
            source_description=job.origin.provenance or "kg ingest",
            content=job.text.body,
            valid_at=job.origin.valid_at or now,
            entity_edges=tuple(dict.fromkeys(built.facts)),
            episode_metadata=metadata,
        )
        built.records |= {each.uuid: each for each in self._mentions(built)}

    def _mentions(self, built: Built) -> Iterable[Mention]:
        episode = built.job.uuid
        return [
            Mention(
                uuid=self.ids.of("episodic_edge", episode, entity),
                group_id=self._group,
                created_at=self._call.now,
                source_node_uuid=episode,
                target_node_uuid=entity,
            )
            for entity in dict.fromkeys(built.entities)
            if not self.is_new(entity, built)
        ]
