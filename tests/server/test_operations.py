"""Probes, metrics, the JSON log, TLS and stopping, on a real gateway."""

import fcntl
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx
from certificates import self_signed
from kernel.samples import fake_secret, set_config
from mcp_server.http.served import FACT, Served, facts, token_for, until
from mcp_wire import PATIENCE, request, tool_call
from prometheus_client.parser import text_string_to_metric_families
from real_servers import running
from servers.opa import Opa
from world import DENY_ALL, program

from kgguard._server import monitor

SCRAPER = "a-token-for-the-scraper"


def samples(reply):
    families = text_string_to_metric_families(reply.text)
    return {
        (each.name, *(each.labels[key] for key in sorted(each.labels))): each.value
        for family in families
        for each in family.samples
    }


def test_a_gateway_is_ready_only_while_its_policy_server_answers(world):
    token = token_for(world)
    with running(Opa) as opa:
        set_config(world, "policy", **opa.settings()["policy"])
        world.ada.policy_activate()
        with Served(world) as served:
            until(lambda: served.get("/readyz").status_code == 200)
            opa.kill()
            until(lambda: served.get("/readyz").status_code == 503)
            assert served.get("/readyz").json() == {
                "status": "not_ready",
                "checks": {"ledger": "ok", "graph": "ok", "policy": "fail"},
            }
            assert served.get("/healthz").status_code == 200
            assert samples(served.get("/metrics"))["kgguard_backend_up", "policy"] == 0
            served.post(token)
            opa.start()
            until(lambda: served.get("/readyz").status_code == 200)
            assert facts(served.post(token)) == []
            served.stop()
    seen = [(each["level"], each["event"], each.get("code")) for each in served.log]
    for event in ("fault", "request"):
        assert ("error", event, "policy_server_down") in seen
    assert ("info", "recovered", None) in seen
    assert opa.password.encode() not in served.printed


def test_a_gateway_without_the_logs_key_is_not_ready_and_tells_only_its_operator_why(world):
    token_for(world)
    world.activate(DENY_ALL)
    key, before = world.workspace / "log.key", len(world.entries())
    away = key.rename(world.folder / "away")
    with Served(world) as served:
        reply = served.get("/readyz")
        assert (reply.status_code, reply.json()["checks"]["ledger"]) == (503, "fail")
        assert "log.key" not in reply.text
        away.rename(key)
        until(lambda: served.get("/readyz").status_code == 200)
        assert b"log.key" in served.stop()[1]
    assert len(world.entries()) == before


def test_many_probes_share_one_check_even_of_a_backend_that_hangs(monkeypatch):
    monkeypatch.setattr(monitor, "READY_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(monitor, "READY_FRESH_SECONDS", 600)
    runs, free, changes = [], threading.Event(), []
    checks = {
        "quick": lambda: runs.append("quick"),
        "hung": lambda: (runs.append("hung"), free.wait()),
    }
    ready = monitor.Readiness(checks, lambda name, fault: changes.append((name, fault.code)))
    results = [anyio.run(ready.results) for _ in range(20)]
    free.set()
    assert results == [{"quick": True, "hung": False}] * 20
    assert (sorted(runs), changes) == (["hung", "quick"], [("hung", "timeout")])


def test_the_log_and_the_metrics_count_each_request_and_hold_none_of_its_text(world):
    world.land(FACT)
    token, secret = token_for(world), fake_secret()
    with Served(world) as served:
        assert facts(served.post(token)) == [FACT]
        served.post(token, tool_call("search_nodes", {"query": secret}))
        served.post(token, tool_call("invoices", {}))
        served.post(token, b"invoices")
        served.post(secret)
        served.get(f"/invoices?q={secret}", **{"user-agent": "invoices"})
        served.client.request("PROPFIND", served.url)
        scraped = served.get("/metrics")
        served.stop()
    assert [each["event"] for each in served.log] == ["start", *["request"] * 7, "stop"]
    first = {key: served.log[1][key] for key in ("route", "status", "principal", "operation")}
    assert list(first.values()) == ["/mcp", 200, "scout", "search_memory_facts"]
    counts = samples(scraped)
    assert counts["kgguard_calls_total", "ok", "search_memory_facts"] == 1
    assert counts["kgguard_calls_total", "secret", "search_nodes"] == 1
    assert counts["kgguard_http_requests_total", "other", "404"] == 1
    assert counts["kgguard_http_request_duration_seconds_count", "/mcp"] == 6
    assert "scout" not in scraped.text
    for text in ("invoices", "Billing", "PROPFIND", token[4:], secret[4:]):
        assert text.encode() not in served.printed + scraped.content


def test_a_librarys_message_is_not_logged_and_an_unread_log_holds_nothing_up():
    script = (
        "import logging\nfrom kgguard._server.monitor import JsonLog\nlost = []\n"
        "log = JsonLog('gateway', lambda: lost.append(1))\nwith log.writing():\n"
        "    for _ in range(30000): logging.getLogger('driver').error('invoices')\n"
        "print(len(lost))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.wait(PATIENCE) == 0
        out, err = process.communicate()
    assert int(out) > 0
    assert b'"logger": "driver"' in err and b"invoices" not in err


def test_metrics_are_for_this_machine_or_the_bearer_of_their_own_token(world):
    token = token_for(world)
    with Served(world) as served:
        tried = [{}, {"x-forwarded-for": "192.0.2.1"}, {"host": "kg.example.test"}]
        assert [served.get("/metrics", **each).status_code for each in tried] == [200, 401, 401]
    set_config(world, "server", metrics_token=SCRAPER, log="faults")
    with Served(world) as served:
        tried = [{}, *({"authorization": f"Bearer {each}"} for each in (token, SCRAPER))]
        assert [served.get("/metrics", **each).status_code for each in tried] == [401, 401, 200]
        assert served.post(SCRAPER).status_code == 401
        served.stop()
    assert [each["event"] for each in served.log] == ["start", "stop"]


def test_on_sigterm_it_is_unready_but_serves_on_and_a_call_in_flight_is_recorded(world):
    world.land(FACT)
    token = token_for(world)
    set_config(world, "server", drain_seconds=600)

    def has_closed():
        try:
            served.get("/healthz")
        except httpx.TransportError:
            return True

    with ThreadPoolExecutor(1) as pool, Served(world) as served:
        assert facts(served.post(token)) == [FACT]
        with (world.workspace / "audit.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            call = pool.submit(served.post, token)
            until(lambda: samples(served.get("/metrics"))["kgguard_http_requests_in_flight",])
            served.process.terminate()
            until(lambda: served.get("/readyz").json() == {"status": "stopping"})
            assert served.post(token, request("ping", {})).status_code == 200
            served.process.terminate()
            until(has_closed)
            assert not call.done()
        assert facts(call.result()) == [FACT]
        assert served.process.wait(PATIENCE) == 0
    assert [each["operation"] for each in world.entries()[-2:]] == ["search_memory_facts"] * 2


def test_a_session_goes_on_at_another_gateway_but_only_under_its_token(world):
    world.land(FACT)
    token, other = token_for(world), token_for(world, "rover")
    set_config(world, "server", drain_seconds=0.2)
    with Served(world) as first:
        session = first.session(token)
        assert first.stop() == (0, b"")
    with Served(world) as second:
        assert facts(second.post(token, mcp_session_id=session)) == [FACT]
        assert second.post(other, mcp_session_id=session).status_code == 404


def test_it_serves_tls_and_a_bad_key_is_a_clear_error(world, tmp_path):
    token, (cert, key) = token_for(world), self_signed(tmp_path)
    set_config(world, "server", tls={"certificate": str(cert), "key": str(key)})
    with Served(world) as served:
        assert served.url.startswith("https://")
        served.client = httpx.Client(
            verify=ssl.create_default_context(cafile=cert), trust_env=False, timeout=PATIENCE
        )
        assert facts(served.post(token)) == []
        assert served.stop() == (0, b"")
    key.write_text("not a key")
    ran = world.kg("serve", "--http", "--port", 0)
    assert ran.exit == 2 and "server.tls" in ran.refusal["error"]


def test_systemd_accepts_the_gateways_unit(tmp_path):
    unit = Path(__file__).parents[2] / "config/systemd/kgguard-gateway.service"
    # It checks that the program exists.
    text = unit.read_text().replace("/opt/kgguard/bin/kg", sys.executable)
    (copy := tmp_path / unit.name).write_text(text)
    ran = subprocess.run(
        [program("systemd-analyze"), "verify", copy], capture_output=True, text=True
    )
    assert ran.returncode == 0 and unit.name not in ran.stderr, ran.stderr
