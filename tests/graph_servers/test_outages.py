"""A server that refuses, dies or hangs gives a clear error, and work resumes when it is back."""

import signal

import pytest
from servers.base import free_port

from kgguard.errors import Failed, TimedOut

FACT = "Billing stores invoices in PostgreSQL 16."


def refusal(world, *secrets):
    """That of a search, once it is seen to have an entry, and to tell no credential."""
    before = len(world.entries())
    ran, doctor = world.kg("ask", "invoices"), world.kg("doctor")
    assert (ran.stdout, ran.exit != 0) == ("", True)
    assert {each["outcome"] for each in world.entries()[before:]} == {"error"}
    assert {"database": "fail"}.items() <= {
        each["check"]: each["status"] for each in doctor.json["checks"]
    }.items()
    told = ran.stderr + doctor.stdout + doctor.stderr + str(world.stored_bytes())
    assert not any(secret in told for secret in secrets)
    return ran.refusal


def test_a_wrong_password_names_the_setting_and_not_the_password(world, server):
    world.land(FACT)
    world.configure(server.password, "not-the-password")
    refused = refusal(world, "not-the-password", server.password)
    assert refused["code"] == "graph_login"
    assert f"database.{server.name}.password" in refused["error"]


def test_an_address_where_nothing_listens_is_named_as_the_cause(world, server):
    world.land(FACT)
    world.configure(f"{server.port}\n", f"{free_port()}\n")
    refused = refusal(world, server.password)
    assert (refused["code"], "cannot be reached" in refused["error"]) == ("graph_unavailable", True)


def test_tls_that_is_asked_for_never_falls_back_to_plain_text(world, server):
    world.land(FACT)
    world.configure("graph:\n", "graph:\n  query_timeout_seconds: 2\n")
    if server.name == "neo4j":
        world.configure("bolt://", "bolt+s://")
    else:
        world.configure("  falkordb:\n", "  falkordb:\n    tls: true\n")
    assert refusal(world, server.password)["code"] in ("graph_unavailable", "timeout")


@pytest.mark.parametrize("start", ["bolt://neo4j:hunter22@", "hunter22://", "bolt://[hunter22"])
def test_a_malformed_uri_is_not_echoed(make_world, start):
    neo4j = {"uri": f"{start}127.0.0.1:{free_port()}"}
    world = make_world(settings={"database": {"provider": "neo4j", "neo4j": neo4j}})
    ran = world.kg("doctor")
    assert "database.neo4j.uri" in ran.stdout
    assert "hunter22" not in ran.stdout + ran.stderr


def test_work_resumes_in_the_same_process_after_a_crash(world, server):
    old = world.land(FACT)
    assert world.facts("invoices") == [FACT]
    projections = world.local._gate.site.projections
    server.kill()
    for attempt in (lambda: world.facts("invoices"), projections.ping):
        with pytest.raises(Failed, match="cannot be reached"):
            attempt()
    new = "Billing stores invoices in Oracle."
    world.ada.approve(
        world.local.propose("example", new, operation="revise", supersedes=old)["proposed"]
    )
    drained = world.ada.drain(apply=True)
    assert (drained["ingested"], "behind the ledger" in drained["warnings"][0]) == (1, True)

    server.start()
    projections.ping()
    assert world.facts("invoices") == world.facts("bills") == [new]
    assert world.ada.drift()["drift"] == []


def test_a_restart_between_two_calls_costs_no_error(world, server):
    world.land(FACT)
    assert world.facts("invoices") == [FACT]
    server.kill()
    server.start()
    assert world.facts("invoices") == world.facts("bills") == [FACT]
    assert world.ada.drift()["drift"] == []


def test_a_server_that_hangs_is_a_timeout(world, server):
    world.land(FACT)
    assert world.facts("invoices") == [FACT]
    world.configure("graph:\n", "graph:\n  query_timeout_seconds: 2\n")
    assert world.facts("invoices") == [FACT]
    server.signal(signal.SIGSTOP)
    try:
        with pytest.raises(TimedOut, match="did not answer in time"):
            world.facts("invoices")
    finally:
        server.signal(signal.SIGCONT)
    assert world.facts("invoices") == [FACT]
