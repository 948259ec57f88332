"""A server that refuses, dies or hangs gives a clear error, and work resumes when it is back."""

import select
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest
from servers.base import HOST, free_port
from world import program

from kgguard._projections.projections import projections_of
from kgguard.errors import Failed, TimedOut

FACT = "Billing stores invoices in PostgreSQL 16."


class Relay(socketserver.BaseRequestHandler):
    """Passes a connection on, and hangs up on a request that holds `drop_at`."""

    def handle(self):
        relay = self.server
        with suppress(OSError), socket.create_connection((HOST, relay.onward)) as far:
            near = self.request
            with relay.tls.wrap_socket(near, server_side=True) if relay.tls else near as near:
                while source := select.select([near, far], [], [])[0][0]:
                    data = source.recv(1 << 16)
                    if not data or (relay.drop_at and relay.drop_at in data):
                        return
                    (far if source is near else near).sendall(data)


@pytest.fixture
def relay(world, server):
    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as relay:
        relay.daemon_threads, relay.onward, relay.tls, relay.drop_at = True, server.port, None, b""
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        world.configure(f"{server.port}\n", f"{relay.server_address[1]}\n")
        yield relay
        relay.shutdown()


def ask_for_tls(world, server):
    if server.name == "neo4j":
        world.configure("bolt://", "bolt+s://")
    else:
        world.configure("  falkordb:\n", "  falkordb:\n    tls: true\n")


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
    ask_for_tls(world, server)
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
    projections = projections_of(world.local._gate.workspace)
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


def test_a_connection_that_drops_in_mid_call_is_an_error_and_then_heals(world, server, relay):
    relay.drop_at = b"MERGE (a)-[n:RELATES_TO"
    world.ada.approve(world.local.propose("example", FACT)["proposed"])
    assert "dropped the connection" in world.ada.drain(apply=True)["warnings"][0]
    relay.drop_at = b"queryNodes"
    with pytest.raises(Failed, match="dropped the connection"):
        world.facts("invoices")
    relay.drop_at = b""
    assert (world.facts("invoices"), world.ada.drift()["drift"]) == ([FACT], [])


@pytest.mark.parametrize("name", [HOST, "127.0.0.2"])
def test_tls_needs_a_trusted_certificate_for_that_host(world, server, relay, monkeypatch, name):
    world.land(FACT)
    key, certificate = world.folder / "key.pem", world.folder / "certificate.pem"
    request = f"req -x509 -nodes -newkey ed25519 -subj /CN=graph -addext subjectAltName=IP:{name}"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    relay.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    relay.tls.load_cert_chain(certificate, key)
    ask_for_tls(world, server)
    assert world.kg("ask", "invoices").refusal["code"] == "graph_unavailable"
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert (world.kg("ask", "invoices").exit == 0) == (name == HOST)
