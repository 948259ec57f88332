"""Whatever a client sends, the log has it before the client has a reply."""

import json

import pytest
from mcp_wire import Wire, request, tool_call
from snapshot_files import fake_secret
from world import World

from kgguard._features.catalog import operations
from kgguard.mcp._frames import MAX_LINE_BYTES
from kgguard.mcp._tools import TOOL_NAMES

FACT = "Billing stores invoices in PostgreSQL."
SECRET = fake_secret()
SEARCH = "search_memory_facts"
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def search(**arguments):
    return tool_call(SEARCH, {"query": "invoices", **arguments})


def raw(value, id_last=False):
    params = b'"method":"tools/call","params":{"name":"search_nodes","arguments":{"query":%s}}'
    form = b'{%s,"jsonrpc":"2.0","id":1}' if id_last else b'{"jsonrpc":"2.0","id":1,%s}'
    return form % (params % value)


UNDER_ITS_ID = {
    "unknown tool": tool_call("add_memory", {"episode_body": "x"}),
    "forbidden group": search(group_ids=["finance"]),
    "missing argument": tool_call(SEARCH, {}),
    "blank query": search(query=" "),
    "long query": search(query="word " * 1000),
    "query of the wrong type": search(query={"a": 1}),
    "groups of the wrong type": search(group_ids=[7]),
    "groups as a mapping": search(group_ids={"finance": 1}),
    "limit of the wrong type": search(max_facts="many"),
    "limit of zero": search(max_facts=0),
    "huge integer": search(max_facts=10**40),
    "not a number": search(max_facts=float("nan")),
    "bad time": search(valid_at_after="last week"),
    "time out of range": search(valid_at_after="0001-01-01T00:00:00+10:00"),
    "lone surrogate": search(query="\ud800"),
    "lone surrogate in a list as text": search(edge_types='["\\ud800"]'),
    "arguments of the wrong type": tool_call(SEARCH, ["invoices"]),
    "name of the wrong type": tool_call(7, {}),
    "no params": {"jsonrpc": "2.0", "id": 1, "method": "tools/call"},
    "params of the wrong type": request("tools/call", "x"),
    "wrong JSON-RPC version": {**search(), "jsonrpc": "1.0"},
    "other protocol era": request("tools/call", {"name": "get_status", "_meta": MODERN}),
    "integer of 5,000 digits": raw(b"9" * 5000),
    **{f"{n} levels": raw(b"[" * n + b"]" * n) for n in (40, 300, 100_000)},
    "not UTF-8": raw(b'"\xff"'),
    "large": raw(b'"%s"' % (b"a" * 3_000_000)),
    "oversized": raw(b'"%s"' % (b"a" * MAX_LINE_BYTES)),
    "oversized, id last": raw(b'"%s"' % (b"a" * 2 * MAX_LINE_BYTES), id_last=True),
    "cut short": raw(b'"x"')[:-5],
}
WITH_NO_ID = {
    "not JSON": b"hello",
    "a bare value": b"0",
    "a batch": [search()],
    "a notification": {key: value for key, value in search().items() if key != "id"},
    **{f"id {id!r}": {**search(), "id": id} for id in (None, 1.5, True, [1], "\ud800")},
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("served") / "world")
    world.land(FACT)
    world.enrol("scout", "reader", "proposer", "operator", "auditor", kind="agent")
    with Wire(world, "--as", "scout") as wire:
        yield world, wire
    world.close()


def exchange(served, message):
    """The reply, and the entries that were made by the time it came."""
    world, wire = served
    before = len(world.entries())
    reply = wire.exchange(message)
    return reply, world.entries()[before:]


@pytest.mark.parametrize("case", [*UNDER_ITS_ID, *WITH_NO_ID])
def test_a_bad_call_is_recorded_once_and_refused_and_the_server_goes_on(served, case):
    reply, entries = exchange(served, (UNDER_ITS_ID | WITH_NO_ID)[case])
    assert reply["id"] == (1 if case in UNDER_ITS_ID else None)
    assert "error" in reply or reply["result"]["structuredContent"].keys() == {"error", "code"}
    assert [(e["principal"], e["via"], e["action"], e["outcome"]) for e in entries] == [
        ("scout", "mcp", "read", "deny")
    ]
    assert served[1].call("get_status")["status"] == "ok"


def test_no_other_operation_of_the_gate_is_a_tool(served):
    for name in operations().keys() - TOOL_NAMES:
        reply, entries = exchange(served, tool_call(name, {}))
        assert reply["result"]["isError"] is True
        assert [(e["operation"], e["outcome"]) for e in entries] == [("<invalid>", "deny")]


@pytest.mark.parametrize("groups", [None, [], "", "[]", "example", '["example"]'])
def test_groups_may_be_written_as_clients_write_them(served, groups):
    reply, [entry] = exchange(served, {**search(group_ids=groups), "id": "é-1"})
    [fact] = reply["result"]["structuredContent"]["facts"]
    assert (reply["id"], fact["fact"]) == ("é-1", FACT)
    assert (entry["group"], entry["outcome"], entry["ids"]) == ("example", "allow", [fact["uuid"]])


def test_a_misspelt_scope_is_refused_and_does_not_read_the_default_groups(served):
    reply, [entry] = exchange(served, search(group_id="finance"))
    assert (reply["result"]["isError"], entry["outcome"]) == (True, "deny")
    assert "group_id" in reply["result"]["structuredContent"]["error"]


def test_a_secret_is_refused_and_is_in_no_file_and_no_output(world):
    world.land(FACT)
    calls = [
        *(search(**{name: SECRET}) for name in ("query", "max_facts", "group_ids", "unheard_of")),
        search(**{SECRET: 1}),
        search(query=f"{SECRET} \ud800"),
        tool_call("get_entity_edge", {"uuid": SECRET}),
        tool_call(SECRET, {}),
        tool_call(SEARCH, SECRET),
        f"not JSON {SECRET}".encode(),
    ]
    with Wire(world) as wire:
        for call in calls:
            reply, entries = exchange((world, wire), call)
            assert "carries a secret" in json.dumps(reply)
            assert {(e["outcome"], *e["reasons"]) for e in entries} <= {
                ("deny", "secret"),
                ("deny", "no_role", "secret"),
            }
            assert entries
        assert "error" in wire.exchange(request(SECRET, {}))
        assert "error" in wire.exchange(request("initialize", {"protocolVersion": [SECRET]}))
        assert wire.finish() == (0, b"")
    assert SECRET.encode() not in wire.heard + world.stored_bytes()


@pytest.mark.parametrize(
    "meta", [{}, {**MODERN, "io.modelcontextprotocol/protocolVersion": SECRET}], ids=["none", "bad"]
)
def test_a_call_outside_any_session_is_recorded(world, meta):
    with Wire(world, greet=False) as wire:
        call = request("tools/call", {"name": "get_status", "_meta": meta})
        reply, entries = exchange((world, wire), call)
    assert "error" in reply and SECRET not in json.dumps(reply)
    assert {(e["operation"], e["outcome"]) for e in entries} == {("get_status", "deny")}
