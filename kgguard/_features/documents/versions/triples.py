"""The triples that rules or a model extract from a piece of text. None of it is trusted yet."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from threading import Event
from typing import TYPE_CHECKING

from pydantic import JsonValue

from kgguard._citation import SEPARATOR
from kgguard._features.documents.facts.passages import Passage
from kgguard._features.documents.versions.episodes import Job
from kgguard._features.shared.structure import DERIVED
from kgguard._graph.derive import derive
from kgguard._graph.extraction import Document, TransientModelError
from kgguard._quotes import words_of
from kgguard._records import Entity, Fact, Record
from kgguard._waking import wait_intervals

if TYPE_CHECKING:
    from kgguard._graph.extraction import Extractor
    from kgguard.config import Config

_LONGEST_WAIT_SECONDS = 60.0


@dataclass(frozen=True)
class Node:
    """The subject or object of a triple, which becomes an entity."""

    name: str
    labels: tuple[str, ...] = ("Entity",)
    summary: str = ""
    attributes: dict[str, JsonValue] = field(default_factory=lambda: DERIVED)


@dataclass(frozen=True)
class Triple:
    """`draft` is the fact's UUID in the model's staging graph, and `contradicts` names others."""

    text: str
    relation: str
    subject: Node
    object: Node
    valid_at: datetime | None = None
    invalid_at: datetime | None = None
    draft: str = ""
    contradicts: tuple[str, ...] = ()
    # What it cites.
    passage: Passage | None = None


def by_rule(passage: Passage) -> Triple:
    """Its entities are named from its own words, so that a heading joins no two facts."""
    derived = derive(passage.quote)
    subject, node = Node(derived.subject), Node(derived.object)
    return Triple(passage.fact, derived.predicate, subject, node, passage=passage)


def drafted_context(passage: Passage) -> str:
    """What stands before a model's wording of the passage, in case the model left it out."""
    return passage.context.text.removesuffix(SEPARATOR).rstrip(":： ")


def _cited(triples: Sequence[Triple], passages: Sequence[Passage]) -> list[Triple]:
    """A model does not say where it read a fact, so each cites the passage most like it."""
    worded = {each: (set(words_of(each.quote)), set(words_of(each.fact))) for each in passages}
    cited = []
    for triple in triples if passages else ():
        words = set(words_of(triple.text))
        nearest = max(
            passages, key=lambda p: sum(len(words & w) / len(words | w or {0}) for w in worded[p])
        )
        text = SEPARATOR.join(filter(None, (drafted_context(nearest), triple.text)))
        cited.append(replace(triple, text=text, passage=nearest))
    return cited


class Stopped(Exception):
    """A stop was asked for while a record waited for its next attempt."""


class ModelExtractor:
    """Asks a model for triples, and tries again after a fault that may pass."""

    def __init__(self, config: "Config", extractor: "Extractor", stop: Event) -> None:
        self._graph = config.graph
        self._extractor = extractor
        self._stop = stop
        self._known: dict[str, Node] = {}

    def triples(self, job: Job, now: datetime) -> list[Triple]:
        """Those of one episode. Raises `Stopped` if asked to stop while it waits to retry."""
        piece, origin = job.text, job.origin
        document = Document(
            job.uuid, job.group, piece.name, piece.body, origin.provenance, origin.valid_at or now
        )
        while True:
            job.attempts += 1
            try:
                return _cited(self._read(self._extractor.extract(document)), piece.passages)
            except TransientModelError as error:
                if job.attempts >= self._graph.ingest_max_attempts:
                    raise
                wait = self._graph.ingest_retry_base_seconds * 2 ** (job.attempts - 1)
                wait = min(max(wait, error.retry_after or 0), _LONGEST_WAIT_SECONDS)
                if self._stops_within(wait):
                    raise Stopped from None

    def _stops_within(self, seconds: float) -> bool:
        # `Event.wait` takes a lock, on which a signal's handler that sets the event would hang.
        for interval in wait_intervals(seconds):
            if self._stop.is_set():
                break
            time.sleep(interval)
        return self._stop.is_set()

    def _read(self, records: list[Record]) -> list[Triple]:
        # The staging graph remembers records that the gate refused, and a model's description
        # of an entity that it has met before may draw on them. So only the first one is taken.
        fresh = {
            each.uuid: Node(each.name, each.labels or ("Entity",), each.summary, each.attributes)
            for each in records
            if isinstance(each, Entity) and each.uuid not in self._known
        }
        self._known |= {uuid: Node(t.name, t.labels, "", {}) for uuid, t in fresh.items()}
        pairs = self._extractor.contradicted
        return [
            Triple(
                fact.fact.strip(),
                fact.name,
                fresh.get(fact.source_node_uuid) or self._known[fact.source_node_uuid],
                fresh.get(fact.target_node_uuid) or self._known[fact.target_node_uuid],
                fact.valid_at,
                None if any(old == fact.uuid for _, old in pairs) else fact.invalid_at,
                fact.uuid,
                tuple(old for new, old in pairs if new == fact.uuid),
            )
            for fact in records
            if isinstance(fact, Fact) and fact.fact.strip()
        ]
