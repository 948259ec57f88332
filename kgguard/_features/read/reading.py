"""The read commands: ask, nodes, episodes, edge and status."""

from kgguard._features.read.budget import READ_CHARS, SEARCH_CHARS, ReadChars, SearchChars, of_lists
from kgguard._features.read.clocks import Clocked
from kgguard._features.read.searching import (
    Search,
    find_facts,
    newest_episodes,
    recounted,
    search_entities,
)
from kgguard._features.read.serving import Serving, find_fact
from kgguard._features.read.waiting import waiting
from kgguard._features.shared import permissions
from kgguard._features.shared.describing import iso
from kgguard._features.shared.requests import ByUuid, InGroups, Limit, Query
from kgguard._kernel import Call, Outcome, operation
from kgguard._limits import RESULTS
from kgguard._records import Episode


class Episodes(InGroups):
    limit: Limit = 10
    max_chars: ReadChars = READ_CHARS


class Nodes(InGroups, Clocked):
    query: Query
    limit: Limit = 10
    keyword: bool = False
    max_chars: SearchChars = SEARCH_CHARS


class Ask(Nodes):
    history: bool = False


class Edge(ByUuid):
    max_chars: ReadChars = READ_CHARS


@operation(*permissions.ASK, Ask)
def ask(call: Call, request: Ask) -> Outcome:
    serving = Serving(call, request.as_of, request.known_at)
    found = find_facts(
        serving, Search(request.query, request.limit, request.keyword), request.history
    )
    # The queue is that of today, which an earlier ledger did not know.
    queued = () if request.known_at else call.groups
    pending = [item for group in queued for item in waiting(serving, group)]
    for item in pending:
        if "text" in item:
            serving.note_id(item["domain"], item["id"])
    result = {"query": request.query, **found.result, "pending": pending}
    answer = of_lists(result, "facts", "pending", finish=found.judged)
    return serving.fitted(answer, request.max_chars, request.query)


@operation("nodes", "read", "reader", Nodes)
def nodes(call: Call, request: Nodes) -> Outcome:
    serving = Serving(call, request.as_of, request.known_at)
    found = search_entities(serving, Search(request.query, request.limit, request.keyword))
    result = {"query": request.query, **found}
    answer = of_lists(result, "nodes", finish=lambda kept: recounted(kept, "nodes"))
    return serving.fitted(answer, request.max_chars, request.query)


@operation("episodes", "read", "reader", Episodes)
def episodes(call: Call, request: Episodes) -> Outcome:
    serving = Serving(call)
    result = {"episodes": newest_episodes(serving, request.limit)}
    return serving.fitted(of_lists(result, "episodes"), request.max_chars)


@operation("edge", "read", "reader", Edge, grouping="lookup")
def edge(call: Call, request: Edge) -> Outcome:
    serving, held = Serving(call), find_fact(call, request.uuid)
    result, group = serving.fact(held), held.fact.group_id
    result["episodes"] = []
    for uuid in held.fact.episodes[:RESULTS]:
        if episode := serving.get(Episode, uuid, [group]):
            serving.note(episode)
            provenance = episode.model_dump(include={"uuid", "name", "source_description"})
            # Whoever asks for an ended fact by its UUID is asking for its words.
            is_current = call.endings.is_current(held.fact)
            if is_current and (hidden := serving.repeating_labels(episode, [held.fact])):
                provenance |= {**dict.fromkeys(hidden, ""), "withheld": hidden}
            result["episodes"].append({**provenance, "valid_at": iso(episode.valid_at)})
    return serving.fitted(of_lists(result, "episodes"), request.max_chars, only=group)


@operation("status", "read", "reader", InGroups)
def status(call: Call, request: InGroups) -> Outcome:
    counts = [{"group": group, "nodes": call.records.count_nodes(group)} for group in call.groups]
    return Serving(call).outcome(
        {"provider": call.workspace.config.database.provider, "groups": counts}
    )
