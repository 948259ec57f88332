"""Records on their way to a reader: checked against the log, and noted for the entry."""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from kgguard._document_part import is_superseded
from kgguard._gate import budget
from kgguard._gate.auto_approval import rule_name
from kgguard._gate.call import Call
from kgguard._gate.clocks import Clocks
from kgguard._gate.describing import iso
from kgguard._gate.registry import Json, Outcome
from kgguard._gate.structure import cited_by
from kgguard._gate.targets import wording
from kgguard._records import Entity, Episode, Fact, Record
from kgguard._store.documents import Documents
from kgguard._store.history import History
from kgguard._store.records import Accounted
from kgguard.audit._application import Application
from kgguard.errors import NotFound, Tampered

R = TypeVar("R", Entity, Episode, Fact)
_UNSEEN = object()


class Held(NamedTuple):
    fact: Fact
    evidence: Accounted


def approval(by: Application) -> Json:
    """Who approved a change set, and the entry that applied it."""
    rule = None if by.approvals else by.proposal.said.rule
    return {
        "approvers": [each.principal for each in by.approvals],
        **({"rule": rule_name(rule)} if rule else {}),
        "entry": by.applied.seq,
    }


def _citation(call: Call, held: Held) -> Json:
    """Empty if nobody gave a source. A proposal's own details are signed with its facts too."""
    source, proposal = held.fact.source, held.evidence.by.proposal
    if source is None and proposal.said.kind in ("assert", "revise"):
        proved, key = call.view.head.proved, ("cited", call.view.head.marks, proposal.seq)
        if (source := proved.get(key, _UNSEEN)) is _UNSEEN:
            proved.keep(key, source := cited_by(call.queue.details(proposal)))
    return source.plain() if source else {}


class Serving:
    """Gathers what one call returns, so that its entries list exactly that."""

    def __init__(
        self, call: Call, as_of: datetime | None = None, known_at: datetime | None = None
    ) -> None:
        self.call = call
        self.clocks = Clocks(call.now, as_of, known_at)
        self.history = History(call.view, call.records)
        self._ids: dict[str, dict[str, None]] = {group: {} for group in call.groups}
        self._withheld = 0
        self._bodiless: set[str] = set()
        self._ending: dict[str, set[str]] = {}

    def find(self, uuid: str, groups: Sequence[str] | None = None) -> Accounted | None:
        """A record whose evidence fails is left out, and the answer says so."""
        try:
            found = self.call.records.get(uuid, groups or self.call.groups)
            known_at = self.clocks.known_at
            return self.history.known_at(found, known_at) if found and known_at else found
        except Tampered:
            self._withheld += 1
            return None

    def get(self, kind: type[R], uuid: str, groups: Sequence[str] | None = None) -> R | None:
        found = self.find(uuid, groups)
        return found.record if found and isinstance(found.record, kind) else None

    def held(self, uuid: str, groups: Sequence[str] | None = None) -> Held | None:
        found = self.find(uuid, groups)
        return Held(found.record, found) if found and isinstance(found.record, Fact) else None

    def note(self, record: Record) -> None:
        self.note_id(record.group_id, record.uuid)

    def note_id(self, group: str, uuid: str) -> None:
        self._ids[group][uuid] = None

    def outcome(self, result: Json, query: str | None = None, only: str | None = None) -> Outcome:
        ids = {group: list(noted) for group, noted in self._ids.items() if only in (None, group)}
        reasons = ("tampered",) if self._withheld else ()
        drafts = self.call.served(
            ids, query, self._bodiless, reasons=reasons, data=self.clocks.shown()
        )
        return Outcome({**result, **self._warnings()}, drafts)

    def fitted(
        self, answer: budget.Answer, most: int, query: str | None = None, only: str | None = None
    ) -> Outcome:
        """The outcome for as much of the answer as fits in `most` characters."""
        result = budget.fit(answer, most, {**self.clocks.shown(), **self._warnings()})
        left = budget.ids_in(result)
        for group, noted in self._ids.items():
            self._ids[group] = {uuid: None for uuid in noted if uuid in left}
        return self.outcome(result, query, only)

    def _warnings(self) -> Json:
        warning = (
            f"{self._withheld} record(s) do not match the log and were withheld; "
            "run `kg audit verify`"
        )
        return {"warnings": [warning]} if self._withheld else {}

    def fact(self, held: Held) -> Json:
        fact, ended = held.fact, held.evidence.ended
        self.note(fact)
        return {
            "uuid": fact.uuid,
            "name": fact.name,
            "fact": fact.fact,
            "source_node_uuid": fact.source_node_uuid,
            "target_node_uuid": fact.target_node_uuid,
            "episodes": list(fact.episodes),
            "group_id": fact.group_id,
            "created_at": iso(fact.created_at),
            "valid_at": iso(fact.valid_at),
            "invalid_at": iso(fact.invalid_at),
            "expired_at": iso(fact.expired_at),
            **({"superseded_by": ended.ending.successor} if ended else {}),
            **self._approval(held.evidence),
            **self.standing(held),
            "stated": ["fact"],
            "derived": ["name", "entities"],
        }

    def standing(self, held: Held) -> Json:
        """Where it comes from, and whether its document is about to drop it."""
        try:
            return {"source": _citation(self.call, held), "stale": self._is_stale(held)}
        except Tampered:
            self._withheld += 1
            return {"source": held.fact.source.plain() if held.fact.source else {}, "stale": False}

    def _is_stale(self, held: Held) -> bool:
        """Whether a newer version of its document, which would end it, is waiting."""
        call, group = self.call, held.fact.group_id
        # The queue is that of today, which an earlier ledger did not know.
        if held.evidence.ended or self.clocks.known_at:
            return False
        if group not in self._ending:
            waiting = Documents(call.view, call.records, group).waiting
            self._ending[group] = {uuid for each in waiting for uuid in each.endings}
        return held.fact.uuid in self._ending[group]

    def _approval(self, evidence: Accounted) -> Json:
        here = approval(evidence.by)
        try:
            source = self.call.records.source(evidence)
        except Tampered:
            self._withheld += 1
            return here
        if source is None:
            return here
        there = source.signatures
        return {
            "approvers": [each.principal for each in there.approvals],
            **({"rule": rule_name(there.rule)} if there.rule else {}),
            "entry": here["entry"],
            "origin": {"log": source.log, "import_approvers": here["approvers"]},
        }

    def name(self, uuid: str, group: str | None = None) -> Json:
        """An entity's name alone, or null if the log cannot account for the entity."""
        entity = self.get(Entity, uuid, [group] if group else None)
        if entity:
            self.note(entity)
        return {"uuid": uuid, "name": entity and entity.name}

    def is_gone(self, entity: Entity) -> bool:
        """An entity drawn from facts' words goes when the last of those facts does."""
        if entity.attributes.get("derived") is not True:
            return False
        if self.clocks.are_set:
            uuids = self.call.records.linked(entity.uuid, sys.maxsize)
            facts = (self.get(Fact, uuid, [entity.group_id]) for uuid in uuids)
            return bool(uuids) and not any(fact and self.clocks.holds(fact) for fact in facts)
        total, ended = self._fact_counts(entity)
        return total == ended > 0

    def entity(self, entity: Entity) -> Json:
        self.note(entity)
        bare = {key: value for key, value in entity.attributes.items() if key == "derived"}
        # A summary may state an ended fact in any words, so none of it is shown. It has no dates
        # of its own, and an older version may paraphrase what has since been erased.
        stale = (entity.summary or entity.attributes != bare) and (
            self.clocks.are_set or self._marked_stale(entity) or self._fact_counts(entity)[1]
        )
        return {
            "uuid": entity.uuid,
            "name": entity.name,
            "labels": list(entity.labels),
            "created_at": iso(entity.created_at),
            "summary": "" if stale else entity.summary,
            "group_id": entity.group_id,
            "attributes": bare
            if stale
            else entity.model_dump(include={"attributes"})["attributes"],
            **({"withheld": ["summary", "attributes"]} if stale else {}),
        }

    def episode(self, episode: Episode) -> Json:
        self.note(episode)
        shown = {
            "uuid": episode.uuid,
            "name": episode.name,
            "content": episode.content,
            "created_at": iso(episode.created_at),
            "valid_at": iso(episode.valid_at),
            "source": episode.source,
            "source_description": episode.source_description,
            "group_id": episode.group_id,
        }
        if is_superseded(episode):
            self._bodiless.add(episode.uuid)
            return {**shown, "withheld": ["content"]}
        uuids = self.edges_of(episode)
        withheld_before = self._withheld
        facts = filter(None, (self.get(Fact, uuid, [episode.group_id]) for uuid in uuids))
        ended = [wording(fact.fact) for fact in facts if not fact.is_current(self.call.now)]
        unknown = self._withheld > withheld_before or (not ended and self._marked_stale(episode))
        if not ended and not unknown:
            return shown
        self._bodiless.add(episode.uuid)
        hidden = ["content", "source_description"]
        if unknown or any(text in wording(episode.name) for text in ended):
            hidden.append("name")
        return {**shown, **dict.fromkeys(hidden, ""), "withheld": hidden}

    def edges_of(self, episode: Episode) -> list[str]:
        """All of them, since the one fact that has ended may be the last."""
        linked = sorted(self.call.records.linked(episode.uuid, sys.maxsize))
        return list(dict.fromkeys((*episode.entity_edges, *linked)))

    def _marked_stale(self, node: Entity | Episode) -> bool:
        """The tables could be edited to hide that a fact has ended, but a mark could not."""
        ending = self.call.records.ending_that_touched(node.uuid, node.group_id)
        return ending is not None and (ending.invalid_at or self.call.now) <= self.call.now

    def _fact_counts(self, entity: Entity) -> tuple[int, int]:
        return self.call.records.fact_counts(entity.uuid, entity.group_id, self.call.now)


def find_fact(call: Call, uuid: str) -> Held:
    """Another group's fact is as absent as one that never was; only the log tells them apart."""
    found = call.records.get(uuid, call.groups)
    if found and isinstance(found.record, Fact):
        call.subjects = (found.record.group_id,)
        return Held(found.record, found)
    if erased := call.records.erasure(uuid, call.groups):
        applied, approvers = erased[0].applied, (each.principal for each in erased[0].approvals)
        call.subjects = (applied.group,)
        raise NotFound(
            f"edge not found: entry {applied.seq} erased it, approved by {', '.join(approvers)}; "
            "`kg audit exposure` still lists who had read it",
            code="erased",
        )
    owner = call.records.owner(uuid)
    if owner and owner[0] not in call.groups:
        call.subjects, call.reasons = (owner[0],), ("no_role",)
    raise NotFound("edge not found: no fact that you may read has that UUID; search for it first")
