"""An agent scoped to one group learns nothing of another."""

import pytest
from snapshot_files import restore, story, uid

from kgguard.errors import Denied, KgguardError

OURS = [
    *story("ours", "Billing stores invoices in PostgreSQL."),
    *story("backup", "The database is backed up nightly.", "Database", "Backups"),
    *story("audit", "Auditors read invoices yearly.", "Auditors", "Backups"),
]
THEIRS = [
    record
    for n in range(12)
    for record in story(
        f"theirs {n}", f"Billing hides invoices in vault {n}.", "Vault", "Bank", "finance"
    )
]
IDS = [uid(key) for key in ("ours", "ours episode", "Billing", "never")]
IDS += [uid(key) for key in ("theirs 0", "theirs 0 episode", "theirs 0 mention", "Vault")]
SCOPES = [None, [], ["example"], ["finance"], ["example", "finance"], ["absent"], [""], "*"]
QUERIES = ["billing invoices", "vault", "bank backups", "group_id:finance OR *"]


def calls():
    for scope in SCOPES:
        for query in QUERIES:
            yield "ask", {"query": query, "groups": scope, "history": True, "limit": 1}
            yield "ask", {"query": query, "groups": scope, "keyword": True}
            yield "nodes", {"query": query, "groups": scope}
            yield "search_memory_facts", {"query": query, "group_ids": scope}
            yield "search_nodes", {"query": query, "group_ids": scope}
        yield "episodes", {"groups": scope}
        yield "status", {"groups": scope}
        yield "brief", {"groups": scope}
        yield "brief", {"groups": scope, "as_of": "2026-06-01"}
        yield "get_episodes", {"group_ids": scope, "max_episodes": 2}
    for uuid in IDS:
        yield "edge", {"uuid": uuid}
        yield "get_entity_edge", {"uuid": uuid}
        yield "subgraph", {"entity": uuid}
        yield "trace", {"source": "Auditors", "target": uuid}
        yield "search_memory_facts", {"query": "invoices", "center_node_uuid": uuid}
        yield "search_nodes", {"query": "billing vault", "center_node_uuid": uuid}
        for group in (None, "example", "finance", "absent"):
            yield "get_episode_entities", {"episode_uuids": [uuid], "group_id": group}
    yield "get_status", {}


def unnumbered(value):
    """Entry numbers count the whole log, so they differ between two workspaces."""
    if isinstance(value, dict):
        return {key: unnumbered(each) for key, each in value.items() if key != "entry"}
    return list(map(unnumbered, value)) if isinstance(value, list) else value


def answer(guard, name, arguments):
    try:
        return unnumbered(guard.call(name, arguments))
    except KgguardError as error:
        return (error.exit_code, error.code, str(error))


@pytest.fixture
def scout(world):
    restore(world, OURS + THEIRS)
    return world.enrol("scout", "reader", kind="agent")


def test_every_answer_is_the_same_whatever_the_other_group_holds(world, scout, make_world):
    bo = world.enrol("bo", "proposer", groups=["finance"])
    bo.propose("finance", "Billing owes the bank money.")
    world.apply(bo.retire("finance", edges=[uid("theirs 1")], reason="moved"))
    empty = make_world("empty")
    restore(empty, OURS)
    twin = empty.enrol("scout", "reader", kind="agent")
    assert len(world.facts("invoices", by="ada", groups="finance", limit=20)) == 11
    assert len(world.facts("invoices", by="scout")) == 2
    for name, arguments in calls():
        assert answer(scout, name, arguments) == answer(twin, name, arguments), (name, arguments)


def test_a_forbidden_group_and_an_unknown_one_give_one_error(scout):
    forbidden, unknown = (answer(scout, "get_episodes", {"group_ids": g}) for g in ("finance", "x"))
    assert forbidden == unknown and forbidden[0] == 7


def test_only_the_log_tells_another_groups_fact_from_none(world, scout):
    other, none = (answer(scout, "get_entity_edge", {"uuid": uid(k)}) for k in ("theirs 0", "no"))
    assert other == none
    assert [(entry["group"], entry["outcome"]) for entry in world.entries()[-2:]] == [
        ("finance", "deny"),
        ("example", "error"),
    ]


@pytest.mark.parametrize("groups", [None, [], ()])
def test_no_groups_means_ones_own_and_with_none_nothing(world, scout, groups):
    found = scout.call("search_memory_facts", {"query": "invoices", "group_ids": groups})
    assert {each["group_id"] for each in found["facts"]} == {"example"}
    writer = world.enrol("writer", "proposer", kind="agent")
    with pytest.raises(Denied):
        writer.call("search_memory_facts", {"query": "invoices", "group_ids": groups})


def test_a_call_over_two_groups_files_each_groups_ids_in_its_own_entry(world, scout):
    found = world.ada.ask("invoices", limit=20)["facts"]
    assert {entry["group"]: entry["ids"] for entry in world.entries()[-2:]} == {
        group: [each["uuid"] for each in found if each["group_id"] == group]
        for group in ("example", "finance")
    }
