"""Turning records and new versions of documents into one change set, and screening it."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from kgguard._change_set import ChangeSet, Details, Ending, Part
from kgguard._document_part import superseded
from kgguard._features.documents.ingest.report import refused
from kgguard._features.documents.versions.comparison import Comparison, Difference, Revision
from kgguard._features.documents.versions.episodes import Job
from kgguard._features.documents.versions.triples import Node, Triple, by_rule
from kgguard._features.shared import describing
from kgguard._features.shared.content_ids import ContentIds
from kgguard._features.shared.targets import wording
from kgguard._kernel import Call, Json
from kgguard._kernel.detect import Detector, Scan
from kgguard._kernel.findings import Findings, refusal
from kgguard._limits import FACT_CHARS
from kgguard._policy.rego import Decision
from kgguard._records import Entity, Episode, Fact, Mention, Record
from kgguard._store.append import Draft
from kgguard.errors import Failed, InvalidInput

DETAILS = Details(fact_type="source-fact", provenance="documents")
TOO_LONG = f"a fact would be longer than {FACT_CHARS:,} characters; break up that sentence"


@dataclass
class _EpisodeRecords:
    """One episode's records. `facts` has the UUID of each fact that it states, new or not."""

    job: Job
    triples: Sequence[Triple] = ()
    records: dict[str, Record] = field(default_factory=dict)
    facts: list[str] = field(default_factory=list)
    entities: list[str] = field(default_factory=list)
    kept_retired: list[str] = field(default_factory=list)
    # The UUID under which each of a model's drafts is filed.
    drafts: dict[str, str] = field(default_factory=dict)

    @property
    def new_facts(self) -> int:
        """How many of its facts the group does not hold yet."""
        return sum(isinstance(each, Fact) for each in self.records.values())

    def receipt(self) -> Json:
        """Its row in the result and in the file of receipts."""
        return {
            **self.job.named(),
            "nodes": len(set(self.entities)),
            "edges": len(set(self.facts)),
            "new_edges": self.new_facts,
            "kept_retired": self.kept_retired,
        }


class _Builder:
    """`records` are those that have been taken for the change set so far."""

    def __init__(self, call: Call, group: str) -> None:
        self._call, self._group = call, group
        self._names: dict[str, str] = {}
        self.ids = ContentIds(call, group)
        self.records: dict[str, Record] = {}

    def is_new(self, uuid: str, built: _EpisodeRecords) -> bool:
        drafted = uuid in built.records or uuid in self.records
        return not drafted and self._call.records.owner(uuid) is None

    def ends_of(self, triple: Triple) -> tuple[str, str]:
        return self._entity_id(triple.subject), self._entity_id(triple.object)

    def _entity_id(self, node: Node) -> str:
        name = node.name.lower()
        if name not in self._names:
            named = self._call.records.entity_named(self._group, node.name)
            self._names[name] = named or self.ids.of("entity_node", name)
        return self._names[name]

    def add_fact(self, built: _EpisodeRecords, triple: Triple, uuid: str, described: bool) -> None:
        """With `described`, a new entity keeps what a model said of it."""
        now, job, ends = self._call.now, built.job, self.ends_of(triple)
        for end, node in zip(ends, (triple.subject, triple.object), strict=True):
            if self.is_new(end, built):
                built.records[end] = Entity(
                    uuid=end,
                    group_id=self._group,
                    created_at=now,
                    name=node.name,
                    labels=node.labels,
                    summary=node.summary if described else "",
                    attributes=node.attributes if described or not triple.draft else {},
                )
        built.records[uuid] = Fact(
            uuid=uuid,
            group_id=self._group,
            created_at=now,
            name=triple.relation,
            fact=triple.text,
            source_node_uuid=ends[0],
            target_node_uuid=ends[1],
            episodes=(job.uuid,),
            valid_at=triple.valid_at or job.origin.valid_from(triple.passage) or now,
            invalid_at=triple.invalid_at,
            source=triple.passage and job.origin.citation(triple.passage, bool(triple.draft)),
        )

    def add_episode(
        self, built: _EpisodeRecords, metadata: dict[str, JsonValue] | None = None
    ) -> None:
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

    def _mentions(self, built: _EpisodeRecords) -> Iterable[Mention]:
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


@dataclass
class Work:
    """What has been read for one group, and waits to be filed."""

    records: list[tuple[Job, Sequence[Triple]]] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)

    @property
    def jobs(self) -> list[Job]:
        """The episodes of the records, and then those of the documents."""
        return [*(job for job, _ in self.records), *(j for r in self.revisions for j in r.jobs)]


class Batch:
    """A record or a version is taken or refused whole, so no body outlives a refused fact."""

    def __init__(self, call: Call, group: str, work: Work, fail_fast: bool, scan: Scan) -> None:
        self._call, self._group = call, group
        self._builder = _Builder(call, group)
        self._comparison = Comparison(call, group, self._builder.ids)
        self._withdrawn = self._comparison.withdrawn
        self._detector = Detector(call.view, group, scan=scan)
        self._decided: dict[tuple[Findings, int], Decision] = {}
        self._found: list[Findings] = []
        self.records = self._builder.records
        self.endings: list[Ending] = []
        self.taken: list[_EpisodeRecords] = []
        self.differences = self._comparison.accepted
        self.refusals: list[tuple[Json, Draft]] = []
        for job, triples in work.records:
            if not (fail_fast and self.refusals):
                self._take([self._of_record(_EpisodeRecords(job, triples))])
        self.of_records = list(self.taken)
        for revision in work.revisions:
            if not (fail_fast and self.refusals):
                self._take_version(revision)
        self._end_old_versions()

    @property
    def findings(self) -> Findings:
        """What the detectors found in all that was taken."""
        return Findings.merge(self._found)

    @property
    def parts(self) -> tuple[Part, ...]:
        """The change set's records, and then its endings."""
        return (*self.records.values(), *self.endings)

    def _take(self, builts: Sequence[_EpisodeRecords]) -> bool:
        call, job = self._call, builts[0].job
        records = dict(ChainMap(*(each.records for each in reversed(builts))))
        found = Findings.merge(map(self._detector.part, records.values()))
        change_set = ChangeSet(DETAILS, tuple(records.values()))
        about = describing.for_policy("import", change_set, call.caller.name)
        decision = self._decided.get((found, about["facts"]))
        if decision is None or not decision.allow:
            decision = self._decided[found, about["facts"]] = call.decide(self._group, found, about)
        if not decision.allow:
            error = refusal(decision.reasons, found, quote=False)
            self.refusals.append(refused(call, job, error, decision.reasons))
            return False
        if any(len(fact.fact) > FACT_CHARS for fact in change_set.facts):
            self.refusals.append(refused(call, job, InvalidInput(TOO_LONG, code="too_large")))
            return False
        self.records |= records
        self.taken += builts
        self._found.append(found)
        return True

    def _of_record(self, built: _EpisodeRecords) -> _EpisodeRecords:
        builder, job = self._builder, built.job
        earlier = self._earlier_facts(job)
        twins = [self._withdrawn.retired.get(wording(triple.text)) for triple in built.triples]
        for triple, twin in zip(built.triples, twins, strict=True):
            ends = builder.ends_of(triple)
            uuid = builder.ids.of("entity_edge", triple.text, job.origin.valid_at)
            if self._call.records.was_erased(uuid):
                continue
            if twin:
                # Linked to the retired fact, the body is withheld from default reads as it is.
                uuid = twin.uuid
                built.kept_retired.append(uuid)
            elif builder.is_new(uuid, built) and frozenset(ends) in earlier:
                uuid = earlier[frozenset(ends)]
            else:
                built.entities += ends
                if builder.is_new(uuid, built):
                    # A description may repeat any fact, so it goes with all of them or not at all.
                    builder.add_fact(built, triple, uuid, not (any(twins) or earlier))
            built.facts.append(uuid)
            built.drafts |= {triple.draft: uuid} if triple.draft else {}
        if builder.is_new(job.uuid, built):
            builder.add_episode(built)
        return built

    def _earlier_facts(self, job: Job) -> dict[frozenset[str], str]:
        """A model words a fact differently each time, so a rereading is matched by its ends."""
        records = self._call.records
        held = records.get(job.uuid, [self._group])
        uuids = held.record.entity_edges if held and isinstance(held.record, Episode) else ()
        facts = [found.record for uuid in uuids if (found := records.get(uuid, [self._group]))]
        return {
            frozenset((fact.source_node_uuid, fact.target_node_uuid)): fact.uuid
            for fact in facts
            if isinstance(fact, Fact)
        }

    def _take_version(self, revision: Revision) -> None:
        difference = self._comparison.compare(revision)
        if self._has_moved_on(difference):
            why = "its facts changed while it was being read; ingest it again"
            self.refusals.append(
                refused(self._call, revision.jobs[0], Failed(why, code="conflict"))
            )
        elif self._take([self._of_part(job, difference) for job in revision.jobs]):
            self._comparison.accept(difference)
            self._found += [Findings(flags=("rejected_before",))] if revision.was_rejected else []

    def _has_moved_on(self, difference: Difference) -> bool:
        """Whether another version, an erasure or a retirement has landed since the plan."""
        about, withdrawn = difference.revision.about, self._withdrawn
        newest = self._comparison.documents.newest.get(about.name)
        return (newest.about.version if newest else 0) + 1 != about.version or any(
            withdrawn.was_erased(passage) or withdrawn.retired_twin(passage.fact)
            for passage, _ in difference.new.values()
        )

    def _of_part(self, job: Job, difference: Difference) -> _EpisodeRecords:
        revision, built, triples = difference.revision, _EpisodeRecords(job), []
        for passage in job.passages:
            for uuid in difference.stated.get(passage, ()):
                built.facts.append(uuid)
                first, drafted = difference.new.get(uuid, (None, None))
                if first is passage and uuid not in built.records:
                    triples.append(triple := drafted or by_rule(passage))
                    built.entities += self._builder.ends_of(triple)
                    built.drafts |= {triple.draft: uuid} if triple.draft else {}
                    self._builder.add_fact(built, triple, uuid, not revision.kept_retired)
        built.triples = triples
        built.kept_retired = revision.kept_retired if job is revision.jobs[0] else []
        self._builder.add_episode(built, revision.about.as_metadata())
        return built

    def _end_old_versions(self) -> None:
        cited = self._comparison.settle()
        for difference in self.differences:
            self.records |= {each.uuid: superseded(each) for each in difference.replaces}
            for uuid, old in difference.old.items():
                if uuid in cited:
                    self.records[uuid] = old.model_copy(update={"source": cited[uuid]})
            for uuid, successor in difference.ended.items():
                self.endings.append(self._ending(difference.old[uuid], successor))
        for difference in self.differences:
            self._describe_parts(difference)

    def _ending(self, old: Fact, successor: str | None) -> Ending:
        """A record may say from when its new wording holds."""
        new = self.records.get(successor or "")
        since = new.valid_at if isinstance(new, Fact) else None
        dated = since and old.valid_at and old.valid_at < since < self._call.now
        return Ending.of(old, since if dated else None, successor, by_version=True)

    def _describe_parts(self, difference: Difference) -> None:
        about = difference.revision.about
        replaced = {new: old for old, new in difference.ended.items() if new}
        for number, job in enumerate(difference.revision.jobs, 1):
            episode = self.records[job.uuid]
            assert isinstance(episode, Episode)
            places = {
                uuid: difference.place_of(uuid)
                for uuid in episode.entity_edges
                if uuid not in difference.new and self._cited_document(uuid) != about.name
            }
            successors = {replaced[u]: u for u in episode.entity_edges if u in replaced}
            part = about.model_copy(
                update={"part": number, "places": places, "successors": successors}
            )
            update = {"episode_metadata": part.as_metadata()}
            self.records[job.uuid] = episode.model_copy(update=update)

    def _cited_document(self, uuid: str) -> tuple[str | None, str | None] | None:
        fact: Record | None = self.records.get(uuid)
        if fact is None and (held := self._call.records.get(uuid, [self._group])):
            fact = held.record
        source = fact.source if isinstance(fact, Fact) else None
        return (source.collection, source.document) if source else None
