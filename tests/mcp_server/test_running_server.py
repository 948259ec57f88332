"""A server that stays up while the workspace changes around it."""

import json
import resource
import signal
import subprocess
import sys
from unittest.mock import ANY

import pytest
from mcp_wire import HELLO, PATIENCE, Wire, request, tool_call
from signals import either_way
from world import DENY_ALL

FACT = "Billing stores invoices in PostgreSQL."
SEARCH = "search_memory_facts"


def facts(wire):
    return [each["fact"] for each in wire.call(SEARCH, query="invoices")["facts"]]


def test_a_drain_a_retirement_a_policy_and_a_revocation_take_effect_at_the_next_call(world):
    world.enrol("scout", "reader", kind="agent")
    with Wire(world, "--as", "scout") as wire:
        proposed = world.local.propose("example", FACT)
        assert facts(wire) == []
        world.apply(proposed)
        assert facts(wire) == [FACT]
        world.apply(world.local.retire("example", edges=proposed["fact_uuids"], reason="moved"))
        assert facts(wire) == []
        world.activate(DENY_ALL)
        assert wire.call("get_status").keys() == {"error", "code"}
        world.ada.policy_activate(default=True)
        assert wire.call("get_status")["groups"] == ["example"]
        world.ada.principal_revoke("scout")
        assert wire.call("get_status").keys() == {"error", "code"}
        assert world.entries()[-1]["outcome"] == "deny"


def test_a_flood_of_calls_beside_drains_is_answered_and_recorded_in_one_chain(world):
    world.enrol("scout", "reader", kind="agent")
    world.land(FACT)
    with Wire(world, "--as", "scout") as wire:
        for number in range(150):
            # Each ID is used twice, which must not cost a call its reply or its entry.
            wire.send(tool_call(SEARCH, {"query": "invoices"}, number // 2))
            if number % 50 == 25:
                world.land(f"Depot {number} opens at nine.")
        # Input ends while calls are still in flight.
        assert wire.finish() == (0, b"")
        replies = [wire.reply() for _ in range(150)]
    assert sorted(each["id"] for each in replies) == [number // 2 for number in range(150)]
    assert {each["result"]["structuredContent"]["facts"][0]["fact"] for each in replies} == {FACT}
    assert sum(entry["principal"] == "scout" for entry in world.entries()) == 150
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_a_cancelled_call_is_still_recorded(world):
    with Wire(world) as wire:
        wire.send(tool_call(SEARCH, {"query": "invoices", "group_ids": "example"}, 7))
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
        wire.send(cancel)
        assert wire.finish() == (0, b"")
    assert [entry["operation"] for entry in world.entries()].count(SEARCH) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process with prlimit")
def test_nothing_is_answered_while_the_log_cannot_be_written(world):
    uuid = world.land(FACT)
    with Wire(world) as wire:
        [episode] = wire.call("get_entity_edge", uuid=uuid)["episodes"]
        before = world.entries()
        limits = resource.prlimit(wire.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(wire.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        calls = {
            SEARCH: {"query": "billing"},
            "search_nodes": {"query": "billing"},
            "get_entity_edge": {"uuid": uuid},
            "get_episodes": {},
            "get_episode_entities": {"episode_uuids": [episode]},
            "get_status": {},
        }
        for tool, arguments in calls.items():
            assert wire.call(tool, **arguments) == {"error": ANY, "code": "log_unwritable"}
        assert "error" in wire.exchange(b"not JSON")
        assert world.entries() == before
        resource.prlimit(wire.process.pid, resource.RLIMIT_FSIZE, limits)
        assert facts(wire) == [FACT]
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_the_server_never_borrows_the_one_human_key(make_world):
    world = make_world(profile="strict")
    with Wire(world) as wire:
        assert wire.call("get_status")["code"] == "no_role"
    assert world.entries()[-1]["principal"] == "local"


def test_a_principal_without_a_key_stops_the_server_at_once_and_on_the_record(world):
    ran = world.kg("serve", "--as", "nobody")
    entry = world.entries()[ran.refusal["audit_seq"]]
    assert (ran.exit, ran.stdout, entry["action"], entry["outcome"]) == (7, "", "auth", "deny")


@either_way
def test_an_interrupt_ends_the_server_without_a_traceback(world, send):
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with Wire(world, **heeding) as wire:
        wire.call("get_status")
        send(wire.process, signal.SIGINT)
        # A negative exit would be death by a signal, such as an abort.
        assert wire.process.wait(PATIENCE) >= 0
        assert b"Traceback" not in wire.process.stderr.read()


def test_a_client_that_stops_reading_ends_the_server_quietly(world):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with world.spawn("serve", **pipes) as server:
        server.stdout.close()
        server.stdin.write(json.dumps(request("initialize", HELLO)).encode() + b"\n")
        server.stdin.flush()
        assert (server.wait(PATIENCE), server.stderr.read()) == (0, b"")
