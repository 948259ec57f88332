"""Calls after the first of a session skip the SDK's dispatch, and no client can tell."""

import json
import signal

import pytest
from mcp_wire import PATIENCE, Wire, request

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}
SEARCH = {"name": "search_memory_facts", "arguments": {"query": "invoices", "group_ids": "example"}}


def entries(world):
    return world.sql("SELECT count(*) FROM entries")[0][0]


@pytest.mark.parametrize("meta", [{}, {"_meta": MODERN}], ids=["handshake", "envelope"])
@pytest.mark.parametrize("call", [SEARCH, {"name": "drain"}], ids=["answered", "refused"])
def test_a_later_call_gets_the_reply_of_the_first_and_an_entry_of_its_own(world, meta, call):
    world.land("Zürich stores “invoices” in PostgreSQL.")
    with Wire(world, greet=not meta) as wire:
        first = wire.exchange(request("tools/call", {**call, **meta}))
        wire.exchange(request("tools/call", {"name": "get_status", **meta}))
        before = entries(world)
        assert wire.exchange(request("tools/call", {**call, **meta})) == first
        assert first["result"]["isError"] == (call != SEARCH)
        assert entries(world) == before + 1


@pytest.mark.parametrize(
    "params",
    [{**SEARCH, "_meta": MODERN}, {**SEARCH, "_meta": 3}, {**SEARCH, "arguments": []}, {"name": 1}],
)
def test_a_good_call_opens_no_way_for_a_malformed_one(world, params):
    with Wire(world) as wire:
        wire.call("get_status")
        before = entries(world)
        assert "error" in wire.exchange(request("tools/call", params))
        assert entries(world) > before


@pytest.mark.parametrize("end", ["close", "sigterm"])
def test_every_call_that_was_recorded_is_answered_before_the_server_ends(world, end):
    with Wire(world) as wire:
        wire.call("get_status")
        before, heard = entries(world), len(wire.heard.splitlines())
        for number in range(40):
            wire.send(request("tools/call", SEARCH, number))
        if end == "sigterm":
            wire.process.send_signal(signal.SIGTERM)
            wire.process.wait(PATIENCE)
        assert wire.finish() == (0, b"")
        ids = [json.loads(line)["id"] for line in wire.heard.splitlines()[heard:]]
        assert sorted(ids) == list(range(40 if end == "close" else entries(world) - before))
