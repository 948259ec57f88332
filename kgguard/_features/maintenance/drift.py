"""Comparing the graph and the index with the ledger, and making them again from it."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kgguard._features.erasure.scrubbing import scrub
from kgguard._features.evidence.auditing import audits_whole_log
from kgguard._features.shared.describing import by_kind
from kgguard._features.shared.embedder import require_embedder
from kgguard._features.shared.requests import InGroups
from kgguard._graph.damage import ProjectionDamaged
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._kernel.findings import secrets_in
from kgguard._limits import ID_PATTERN, RESULTS
from kgguard._projections.projections import projections_of
from kgguard._records import Entity, Fact, Record
from kgguard._store.records import Records
from kgguard._store.repair import wrong_tables
from kgguard.audit._entry import INVALID_NAME, Entry

if TYPE_CHECKING:
    from kgguard._graph.ladybug_graph import LadybugGraph
    from kgguard._projections.server import ServerProjections

# Graphiti's schema has no column for these.
_NOT_IN_GRAPH: dict[str, Json] = {
    "episodic_node": {"labels": (), "episode_metadata": None},
    "entity_edge": {"source": None},
}


class Rebuild(Request):
    apply: bool = False


def _finding(store: str, problem: str, uuid: str = "", group: str = "", kind: str = "") -> Json:
    names = {"uuid": uuid, "group": group, "kind": kind}
    return {"store": store, "problem": problem, **{k: v or None for k, v in names.items()}}


def _safe(name: str | None) -> str | None:
    """A stray row's fields are whatever its author chose."""
    plain = name is None or (re.fullmatch(ID_PATTERN, name) and not secrets_in(name).secrets)
    return name if plain else INVALID_NAME


def _graph_drift(
    call: Call, graph: "LadybugGraph", held: dict[str, Record], whole: bool
) -> Iterator[Json]:
    seen = set()
    for row in graph.records():
        wanted = held.get(row.uuid)
        if wanted is None or row.uuid in seen:
            # A row of a group that is no longer configured is accounted for, though not served.
            group = row.group_id
            if group in call.groups or (whole and not call.records.get(row.uuid, [group])):
                yield _finding("graph", "unaccounted", row.uuid, group, row.kind)
            continue
        seen.add(row.uuid)
        if row != wanted.model_copy(update=_NOT_IN_GRAPH.get(wanted.kind)):
            yield _finding("graph", "altered", wanted.uuid, wanted.group_id, wanted.kind)
    for uuid, record in held.items():
        if uuid not in seen:
            yield _finding("graph", "missing", uuid, record.group_id, record.kind)


def _index_drift(call: Call, held: dict[str, Record], group: str) -> Iterator[Json]:
    wanted = {
        uuid: record
        for uuid, record in held.items()
        if record.group_id == group and isinstance(record, Fact | Entity)
    }
    for uuid, problem in (
        projections_of(call.workspace).files.index(group).differences(list(wanted.values()))
    ):
        yield _finding("index", problem, uuid, group, wanted[uuid].kind if uuid in wanted else "")


def _drift_in_files(call: Call, held: dict[str, Record], whole: bool) -> list[Json]:
    checks = []
    for graph, groups in projections_of(call.workspace).files.graphs(call.groups):
        its = {uuid: record for uuid, record in held.items() if record.group_id in groups}
        checks.append(("graph", _graph_drift(call, graph, its, whole)))
    checks += [("index", _index_drift(call, held, group)) for group in call.groups]
    found: list[Json] = []
    with call.workspace.lock("projections"):
        for store, findings in checks:
            try:
                found.extend(findings)
            except ProjectionDamaged:
                found.append(_finding(store, "damaged"))
    return found


def _drift_in_server(
    call: Call, server: "ServerProjections", held: dict[str, Record]
) -> Iterator[Json]:
    """Only the caller's groups are read: the server's others may be another tenant's."""
    from kgguard._graph.servers.reader import graph_differences, index_differences

    with server.locked():
        for name in call.groups:
            group = server.group(call.view, name)
            its = {uuid: record for uuid, record in held.items() if record.group_id == name}
            marker = group.marker()
            if marker and marker.log != group.log and not its:
                continue
            server.require_no_other_log(group, marker)
            if marker and marker.position and not group.has_indexes(marker.dimensions):
                yield _finding("index", "damaged", group=name)
            for store, differences in (("graph", graph_differences), ("index", index_differences)):
                for problem, uuid, kind in differences(group, its):
                    yield _finding(store, problem, uuid, name, kind)


@operation("drift", "audit", "auditor", InGroups, exclusive=True)
def drift(call: Call, request: InGroups) -> Outcome:
    records = (each.record for g in call.groups for each in call.records.changed_since(g))
    held = {record.uuid: record for record in records}
    if server := projections_of(call.workspace).server:
        found = list(_drift_in_server(call, server, held))
    else:
        found = _drift_in_files(call, held, audits_whole_log(call, request))
    listed = [{key: _safe(value) for key, value in each.items()} for each in found[:RESULTS]]
    result: Json = {"drift": listed, "total": len(found), "records": len(held)}
    if found:
        result["next"] = "none of this is served; `kg rebuild --apply` makes both stores again"
    drafts = []
    for group in call.groups:
        count = sum(each["group"] == group or each["group"] not in call.groups for each in found)
        drafts.append(call.draft(group, data={"drift": count}, reasons=("drift",) if count else ()))
    return Outcome(result, drafts)


@operation(
    "rebuild",
    "rebuild",
    "operator",
    Rebuild,
    exclusive=True,
    precondition=require_embedder,
    privileged=True,
)
def rebuild(call: Call, request: Rebuild) -> Outcome:
    """The whole log is verified first, so that nothing is built on a damaged one."""
    workspace, trust = call.privileged, call.view.head.authority.trust_root()
    tables = wrong_tables(call.view.db, trust)

    def make_again(entries: list[Entry]) -> Json:
        if tables:
            workspace.ledger.repair(trust)
        projections_of(workspace).rebuild(strays_in=call.groups)
        with workspace.ledger.view() as view:
            records = Records(view)
            counts = by_kind(e.record for g in call.groups for e in records.changed_since(g))
        return {"rebuilt": counts, "audit_seq": entries[0].seq, **scrub(workspace)}

    data: Json = {"tables": tables, **({} if request.apply else {"dry_run": True})}
    result = {"applied": request.apply, "groups": list(call.groups), "wrong_tables": tables}
    drafts = [call.draft(group, data=data) for group in call.groups]
    return Outcome(result, drafts, make_again if request.apply else None)
