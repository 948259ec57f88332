"""Search: the index proposes IDs, and the ledger supplies and vouches for the records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from kgguard._features.read import evidence
from kgguard._features.read.serving import Held, Serving
from kgguard._graph import deadline
from kgguard._graph.embedder import STATIC_FUSION, TRANSFORMER_FUSION
from kgguard._graph.reranker import passage
from kgguard._kernel import Json
from kgguard._policy.secrets import compile_patterns
from kgguard._projections.projections import projections_of
from kgguard._records import Entity, Episode, Fact
from kgguard._store import tallies
from kgguard._store.records import Accounted
from kgguard._workspace.read_only import ReadOnlyWorkspace

if TYPE_CHECKING:
    from kgguard._graph.index import Embedded

_MOST_CANDIDATES = 10_000
_MOST_RERANKED = 1_000
_FAR = 1_000


@dataclass(frozen=True)
class Search:
    query: str
    limit: int
    keyword: bool = False
    center: str | None = None


@dataclass(frozen=True)
class _Found:
    eligible: list[Accounted]
    retrieval: Json
    scores: dict[str, float]


@dataclass(frozen=True)
class Facts:
    result: Json
    # Those whose match is good evidence, and not only the best there was.
    strong: frozenset[str]

    def judged(self, kept: Json) -> Json:
        """`kept` is the result, less any facts that did not fit."""
        found = any(each["uuid"] in self.strong for each in kept["facts"])
        return {**evidence.verdict(found), **recounted(kept, "facts")}


def recounted(kept: Json, key: str) -> Json:
    return {**kept, "retrieval": {**kept["retrieval"], "returned": len(kept[key])}}


def _find(
    serving: Serving,
    kind: Literal["entity_edge", "entity_node"],
    search: Search,
    wanted: Callable[[Accounted], bool],
    suppressed: Callable[[Accounted], bool],
) -> _Found:
    call = serving.call
    ceiling = min(
        search.limit * call.workspace.config.reranker.candidate_multiplier, _MOST_CANDIDATES
    )
    accounted: dict[str, Accounted | None] = {}
    embedded: Embedded = {}
    while True:
        hits = sorted(
            (-score, uuid, group)
            for group in call.groups
            for score, uuid in projections_of(call.workspace).search(
                call.view, group, kind, search.query, ceiling, search.keyword, embedded
            )
        )[:ceiling]
        call.records.look_up(uuid for _, uuid, _ in hits if uuid not in accounted)
        for _, uuid, group in hits:
            if uuid not in accounted:
                accounted[uuid] = serving.find(uuid, [group], listed=True)
        unique = dict.fromkeys(uuid for _, uuid, _ in hits)
        seen = [each for uuid in unique if (each := accounted[uuid]) and each.record.kind == kind]
        matching = [each for each in seen if wanted(each)]
        eligible = [each for each in matching if not suppressed(each)]
        # Ended or filtered-out records must not crowd out those that are wanted.
        if len(eligible) >= search.limit or len(hits) < ceiling or ceiling == _MOST_CANDIDATES:
            break
        ceiling = min(ceiling * 4, _MOST_CANDIDATES)
    retrieval = {
        "requested": search.limit,
        "candidate_limit": ceiling,
        "candidates_seen": len(seen),
        "eligible": len(eligible),
        "returned": min(len(eligible), search.limit),
        "suppressed": len(matching) - len(eligible),
        "recall_may_be_incomplete": len(hits) >= ceiling,
    }
    scores = {uuid: -negated for negated, uuid, _ in hits}
    return _Found(_nearest_first(serving, search.center, eligible), retrieval, scores)


def _nearest_first(serving: Serving, center: str | None, found: list[Accounted]) -> list[Accounted]:
    entity = serving.get(Entity, center) if center and found else None
    if entity is None:
        return found
    call = serving.call
    hops = projections_of(call.workspace).distances(call.view, entity.uuid, entity.group_id)

    def distance(each: Accounted) -> int:
        record = each.record
        if isinstance(record, Fact):
            return min(
                hops.get(record.source_node_uuid, _FAR), hops.get(record.target_node_uuid, _FAR)
            )
        return hops.get(record.uuid, _FAR)

    return sorted(found, key=distance)


def _scored(serving: Serving, search: Search, held: list[Held]) -> tuple[str, list[float]]:
    """The ranker's name and its scores. It sees only records that the ledger has vouched for."""
    workspace = serving.call.workspace
    reranker = None if search.keyword else projections_of(workspace).reranker
    if reranker is None:
        return "passthrough", [(len(held) - rank) / len(held) for rank in range(len(held))]
    passages = []
    for fact, _ in held:
        ends = (fact.source_node_uuid, fact.target_node_uuid)
        entities = (serving.get(Entity, uuid, [fact.group_id]) for uuid in ends)
        passages.append(passage(fact.fact, (entity.name for entity in entities if entity)))
    return workspace.config.reranker.provider, reranker.scores(
        search.query, passages
    ) if held else []


def _least_score(serving: Serving, search: Search, group: str) -> float:
    call = serving.call
    # A hybrid search has already refused an index that another embedder made.
    builtin = call.workspace.config.embedder.chosen == "builtin"
    weight = 0 if search.keyword else (STATIC_FUSION if builtin else TRANSFORMER_FUSION).weight
    return evidence.least_score(tallies.count_facts(call.view, group, evidence.LARGE_GROUP), weight)


def search_facts(serving: Serving, search: Search, history: bool) -> Json:
    return find_facts(serving, search, history).result


def find_facts(
    serving: Serving, search: Search, history: bool, wanted: Callable[[Fact], bool] = bool
) -> Facts:
    clocks, config = serving.clocks, serving.call.workspace.config
    most = min(search.limit * config.reranker.candidate_multiplier, _MOST_RERANKED)
    with deadline.within(config.graph.query_timeout_seconds):
        found = _find(
            serving,
            "entity_edge",
            search,
            lambda each: (
                isinstance(each.record, Fact)
                and clocks.has_begun(each.record)
                and wanted(each.record)
            ),
            lambda each: (
                not history and isinstance(each.record, Fact) and clocks.has_ended(each.record)
            ),
        )
        candidates = found.eligible[: max(most, search.limit)]
        held = [Held(each.record, each) for each in candidates if isinstance(each.record, Fact)]
        ranker, scores = _scored(serving, search, held)
    ranked = sorted(zip(scores, held, strict=True), key=lambda pair: -pair[0])
    best = [pair for pair in ranked if pair[0] >= config.reranker.min_score][: search.limit]
    unranked = len(candidates) < len(found.eligible)
    result = {
        "groups": list(serving.call.groups),
        "facts": [{**serving.fact(each), "score": score} for score, each in best],
        "suppressed_invalidated": found.retrieval["suppressed"],
        "retrieval": {
            **found.retrieval,
            "returned": len(best),
            "recall_may_be_incomplete": found.retrieval["recall_may_be_incomplete"] or unranked,
        },
        "ranker": ranker,
    }
    facts = [each.fact for _, each in best]
    least = {group: _least_score(serving, search, group) for group in {f.group_id for f in facts}}
    strong = (fact.uuid for fact in facts if found.scores[fact.uuid] >= least[fact.group_id])
    return Facts(result, frozenset(strong))


def _entities(
    serving: Serving, search: Search, labels: Sequence[str], gone_too: bool
) -> tuple[list[Entity], Json]:
    with deadline.within(serving.call.workspace.config.graph.query_timeout_seconds):
        found = _find(
            serving,
            "entity_node",
            search,
            lambda each: (
                isinstance(each.record, Entity)
                and (not labels or not set(labels).isdisjoint(each.record.labels))
            ),
            lambda each: (
                not gone_too and isinstance(each.record, Entity) and serving.is_gone(each.record)
            ),
        )
    best = found.eligible[: search.limit]
    return [each.record for each in best if isinstance(each.record, Entity)], found.retrieval


def matching_entities(serving: Serving, search: Search, gone_too: bool) -> list[Entity]:
    return _entities(serving, search, (), gone_too)[0]


def search_entities(serving: Serving, search: Search, labels: Sequence[str] = ()) -> Json:
    entities, retrieval = _entities(serving, search, labels, gone_too=False)
    return {
        "groups": list(serving.call.groups),
        "nodes": [serving.entity(entity) for entity in entities],
        "retrieval": retrieval,
    }


def newest_episodes(serving: Serving, limit: int) -> list[Json]:
    call = serving.call
    found = (
        serving.get(Episode, uuid, [group], listed=True)
        for group in call.groups
        for uuid in call.records.newest_episodes(group, limit)
    )
    by_uuid = sorted(filter(None, found), key=lambda episode: episode.uuid)
    newest = sorted(by_uuid, key=lambda episode: episode.valid_at, reverse=True)[:limit]
    return [serving.episode(episode) for episode in newest]


def preload(workspace: ReadOnlyWorkspace) -> None:
    """Do now what would otherwise hold up some later search."""
    projections_of(workspace).preload()
    compile_patterns()
