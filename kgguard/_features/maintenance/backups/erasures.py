"""Erasures made since a backup, fitted to the records that the backup holds."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from kgguard._change_set import ERASED_TEXT, Erasure, Tombstone
from kgguard._document_part import part_of, version_metadata
from kgguard._features.shared.erased_text import ErasedText
from kgguard._records import RECORD_TYPES, Entity, Episode, Fact, Record
from kgguard._store.erasing import ERASABLE
from kgguard._store.queries.queue import Queue
from kgguard._store.queries.records import Accounted, Records
from kgguard._store.recovery.steps import CheckedStep
from kgguard._store.view import View


@dataclass
class Erased:
    """What one group's carried erasure holds."""

    erasures: list[Erasure] = field(default_factory=list)
    replacements: list[Record] = field(default_factory=list)
    tombstones: list[Tombstone] = field(default_factory=list)
    # The UUID of every record that had been served and was removed, in the backup or not.
    removed: set[str] = field(default_factory=set)


def erased_again(backup: View, group: str, steps: Sequence[CheckedStep]) -> Erased:
    """The backup is a prefix of the ledger that was erased, so the same places hold the text."""
    records = Records(backup)
    named = [each for step in steps for each in step.erasures]
    applied = {seq for seq, status, _ in Queue(backup).history(group) if status == "applied"}
    named += (
        each
        for step in steps
        for each in step.swept
        if not each.whole and not (each.of in RECORD_TYPES and each.seq in applied)
    )
    here = {(e.seq, e.item): e for e in named if _is_stored(backup, group, e)}
    current = {
        held.record.uuid: held
        for place, each in here.items()
        if each.of in RECORD_TYPES
        and (held := records.get(each.record, [group]))
        and (held.by.proposal.seq, held.item) == place
    }
    found = Erased(removed={each.record for each in named if each.whole})
    gone = _gone(records, current, found.removed)
    facts = [
        Fact.model_validate_json(backup.item(backup.entry(each.seq), each.item).body)
        for each in here.values()
        if each.of == "entity_edge"
    ]
    # The text of a fact that came after the backup is not known, so any name may quote it.
    erased_facts = {each.record for each in named if each.of == "entity_edge"}
    text = ErasedText(facts) if erased_facts <= {fact.uuid for fact in facts} else None
    for place, each in sorted(here.items()):
        held = current.get(each.record) if each.record in gone else None
        whole = held is not None and (held.by.proposal.seq, held.item) == place
        fields: dict[str, object] = {"whole": whole, "since": None, "episodes": ()}
        if held and whole:
            fields["since"] = held.first
            if isinstance(held.record, Fact):
                fields["episodes"] = records.episodes_of(held.record)
        found.erasures.append(each.model_copy(update=fields))
    for uuid, held in current.items():
        if uuid not in gone and isinstance(node := held.record, Entity | Episode):
            found.replacements.append(_without_text(node, text, found.removed | gone))
    for each in (each for each in named if (each.seq, each.item) not in here):
        whole = each.whole and records.owner(each.record) is None
        if whole or each.words:
            words = (each.words,) if each.words else ()
            found.tombstones.append(
                Tombstone(of="erased", record=each.record, whole=whole, words=words)
            )
    found.tombstones += (t for step in steps for t in step.tombstones if t.of == "erased")
    found.tombstones = list(dict.fromkeys(found.tombstones))
    found.removed |= gone | {each.record for each in found.tombstones if each.whole}
    return found


def _is_stored(backup: View, group: str, erasure: Erasure) -> bool:
    entry = backup.entry(erasure.seq) if erasure.seq < backup.head.size else None
    if entry is None or entry.content is None or erasure.item >= entry.content.size:
        return False
    item = backup.item(entry, erasure.item)
    ours = entry.group == group or item.kind == "query"
    named = (item.kind, item.id) == (erasure.of, erasure.record)
    return ours and named and item.kind in ERASABLE and not item.erased


def _gone(records: Records, current: dict[str, Accounted], removed: set[str]) -> set[str]:
    """A node goes as it first did, unless in the backup something that stays is tied to it."""
    nodes = {uuid for uuid, held in current.items() if isinstance(held.record, Entity | Episode)}
    edges = current.keys() - nodes
    return edges | {
        node
        for node in nodes & removed
        if all(e in edges or not records.owner(e) for e in records.linked(node, sys.maxsize))
    }


def _without_text(node: Entity | Episode, text: ErasedText | None, removed: set[str]) -> Record:
    """Its first replacement holds text from after the backup, so none was kept."""

    def may_quote(value: object) -> bool:
        return text is None or text.quotes.within(value)

    if isinstance(node, Entity):
        derived = {k: v for k, v in node.attributes.items() if (k, v) == ("derived", True)}
        name = ERASED_TEXT if node.uuid in removed else node.name
        return node.model_copy(update={"name": name, "summary": "", "attributes": derived})
    metadata = version_metadata(node)
    if metadata and (part := part_of(node)):
        places = {
            uuid: citation
            for uuid, citation in part.places.items()
            if uuid not in removed and not may_quote(citation.plain())
        }
        metadata |= part.model_copy(update={"places": places}).as_metadata()
    names = (name for name in ("name", "source_description") if may_quote(getattr(node, name)))
    return node.model_copy(
        update={
            **dict.fromkeys(("content", *names), ""),
            "episode_metadata": metadata,
            "entity_edges": tuple(uuid for uuid in node.entity_edges if uuid not in removed),
        }
    )
