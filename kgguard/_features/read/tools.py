"""The six MCP tools, with graphiti-local's parameters and keys."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from kgguard._features.read.budget import READ_CHARS, SEARCH_CHARS, ReadChars, SearchChars, of_lists
from kgguard._features.read.clocks import Clocked
from kgguard._features.read.searching import (
    Search,
    find_facts,
    newest_episodes,
    recounted,
    search_entities,
)
from kgguard._features.read.serving import Held, Serving, find_fact
from kgguard._features.shared.requests import Groups, Id, Ids, Limit, Name, Query, When
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._records import Entity, Episode, Fact, Mention


class _InGroups(Request):
    group_ids: Groups = ()


class _Search(_InGroups, Clocked):
    query: Query
    max_chars: SearchChars = SEARCH_CHARS
    center_node_uuid: Name | None = None


class SearchNodes(_Search):
    max_nodes: Limit = 10
    entity_types: Ids = ()


class SearchFacts(_Search):
    max_facts: Limit = 10
    edge_types: Ids = ()
    valid_at_after: When = None
    valid_at_before: When = None
    invalid_at_after: When = None
    invalid_at_before: When = None
    include_invalidated: bool = False

    def admits(self, fact: Fact) -> bool:
        return (
            (not self.edge_types or fact.name in self.edge_types)
            and _within(fact.valid_at, self.valid_at_after, self.valid_at_before)
            and _within(fact.invalid_at, self.invalid_at_after, self.invalid_at_before)
        )


class GetEdge(Request):
    uuid: Id
    max_chars: ReadChars = READ_CHARS


class GetEpisodes(_InGroups):
    max_episodes: Limit = 10
    max_chars: ReadChars = READ_CHARS


class GetEpisodeEntities(Request):
    episode_uuids: Annotated[Ids, Field(min_length=1)]
    group_id: str | None = None
    max_chars: ReadChars = READ_CHARS


def _within(moment: datetime | None, after: datetime | None, before: datetime | None) -> bool:
    if moment is None:
        return after is None and before is None
    return (after is None or moment >= after) and (before is None or moment <= before)


def _told(what: str, found: Json) -> Json:
    message = f"{what.capitalize()} retrieved successfully" if found[what] else f"No {what} found"
    return {"message": message, **found}


@operation("search_nodes", "read", "reader", SearchNodes, group_argument="group_ids")
def search_nodes(call: Call, request: SearchNodes) -> Outcome:
    serving = Serving(call, request.as_of, request.known_at)
    search = Search(request.query, request.max_nodes, center=request.center_node_uuid)
    found = search_entities(serving, search, request.entity_types)
    answer = of_lists(_told("nodes", found), "nodes", finish=lambda kept: recounted(kept, "nodes"))
    return serving.fitted(answer, request.max_chars, request.query)


@operation("search_memory_facts", "read", "reader", SearchFacts, group_argument="group_ids")
def search_memory_facts(call: Call, request: SearchFacts) -> Outcome:
    serving = Serving(call, request.as_of, request.known_at)
    search = Search(request.query, request.max_facts, center=request.center_node_uuid)
    found = find_facts(serving, search, request.include_invalidated, request.admits)
    answer = of_lists(_told("facts", found.result), "facts", finish=found.judged)
    return serving.fitted(answer, request.max_chars, request.query)


@operation("get_entity_edge", "read", "reader", GetEdge, grouping="lookup")
def get_entity_edge(call: Call, request: GetEdge) -> Outcome:
    serving, held = Serving(call), find_fact(call, request.uuid)
    return serving.fitted(of_lists(serving.fact(held)), request.max_chars, only=held.fact.group_id)


@operation("get_episodes", "read", "reader", GetEpisodes, group_argument="group_ids")
def get_episodes(call: Call, request: GetEpisodes) -> Outcome:
    serving = Serving(call)
    found = {
        "groups": list(call.groups),
        "episodes": newest_episodes(serving, request.max_episodes),
    }
    return serving.fitted(of_lists(_told("episodes", found), "episodes"), request.max_chars)


@operation("get_episode_entities", "read", "reader", GetEpisodeEntities, group_argument="group_id")
def get_episode_entities(call: Call, request: GetEpisodeEntities) -> Outcome:
    serving = Serving(call)
    episodes = [serving.get(Episode, uuid) for uuid in dict.fromkeys(request.episode_uuids)]
    entities: dict[str, Entity] = {}
    facts: dict[str, Held] = {}
    for episode in filter(None, episodes):
        group = [episode.group_id]
        for uuid in serving.edges_of(episode):
            found = serving.linked(episode.uuid, uuid, episode.group_id)
            record = found.record if found else None
            if found and isinstance(record, Fact) and call.endings.is_current(record):
                facts[uuid] = Held(record, found)
                if record.source and record.source.version:
                    # Only the version that first stated the fact has mentions of its entities.
                    ends = (record.source_node_uuid, record.target_node_uuid)
                    named = filter(
                        None, (serving.get(Entity, end, group, listed=True) for end in ends)
                    )
                    entities |= {entity.uuid: entity for entity in named}
            elif isinstance(record, Mention) and record.source_node_uuid == episode.uuid:
                entity = serving.get(Entity, record.target_node_uuid, group, listed=True)
                if entity and not serving.is_gone(entity):
                    entities[entity.uuid] = entity
    result = {
        "message": f"Retrieved provenance for {sum(map(bool, episodes))} episode(s)",
        "nodes": [serving.entity(entities[uuid]) for uuid in sorted(entities)],
        "edges": [serving.fact(held) for held in facts.values()],
    }
    return serving.fitted(of_lists(result, "edges", "nodes"), request.max_chars)


@operation("get_status", "read", "reader", Request)
def get_status(call: Call, request: Request) -> Outcome:
    message = f"kgguard is connected to {call.workspace.config.database.provider}"
    return Serving(call).outcome({"status": "ok", "message": message, "groups": list(call.groups)})
