"""A service that dies, stops, goes back or is replaced, and what its clients then say."""

import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kernel.samples import FACT, set_config
from mcp_wire import Wire
from real_servers import running
from servers.postgres import Postgres
from service.remote import Desk, Served
from shared_data import ROOT
from world import program

from kgguard._client.client import RemoteCall
from kgguard.errors import Tampered


def test_a_dead_service_is_a_clear_error_and_mcp_resumes_when_it_is_back(world, serve):
    world.land(FACT)
    world.enrol("scout", "reader", kind="agent")
    served = serve()
    desk = served.desk()
    with Wire(desk, "--as", "scout") as wire:
        assert wire.call("search_memory_facts", query="invoices")["facts"][0]["fact"] == FACT
        served.stop(kill=True)
        assert wire.call("get_status")["code"] == "unreachable"
        ran = desk.kg("status")
        assert (ran.exit, ran.refusal["audit_seq"]) == (1, None)
        assert "`kg service` is running" in ran.refusal["error"]
        assert desk.kg("doctor").exit == 1
        served.start()
        assert wire.call("search_memory_facts", query="invoices")["facts"][0]["fact"] == FACT
    assert [world.entries()[-1][key] for key in ("principal", "via")] == ["scout", "mcp"]


def test_a_silent_service_is_a_timeout(world, serve):
    url = f"{serve().url}2"
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(url.removeprefix("unix:"))
        silent.listen()
        desk = Desk(world, world.folder / "desk", url=url, timeout_seconds=0.2)
        assert desk.kg("status").exit == 3


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_call_in_hand_outlasts_a_stop_and_a_kill_leaves_none_of_it(
    world, serve, monkeypatch, how
):
    served, sign = serve(), RemoteCall._sign

    def interrupted(*arguments):
        served.process.send_signal(how)
        time.sleep(0.5)
        return sign(*arguments)

    monkeypatch.setattr(RemoteCall, "_sign", interrupted)
    ran = served.desk().kg("propose", "example", FACT, "--as", "ada")
    stopped = how == signal.SIGTERM
    assert (ran.exit, served.process.wait(60)) == ((0, 0) if stopped else (1, -how))
    assert len(world.ada.queue()["pending"]) == int(stopped)
    assert (served.sockets / "kg.sock").exists() != stopped


def test_many_clients_at_once_each_get_their_entry(world, serve):
    desk = serve().desk()
    ada = desk.ada
    with ThreadPoolExecutor(12) as pool:
        made = list(pool.map(lambda n: ada.propose("example", f"Queue {n} is up."), range(48)))
    entries = world.entries()
    assert all(entries[m["audit_seq"]]["statement"]["proposal"] == m["proposed"] for m in made)


def test_verify_needs_a_root_that_someone_vouched_for(world, serve):
    desk = serve().desk()
    assert desk.kg("audit", "verify").exit == 9
    world.ada.trust_root(output=(trust := desk.folder / "trust.json"))
    before = len(world.entries())
    assert desk.kg("audit", "verify", "--trust", trust, "--pin").exit == 0
    found = desk.kg("audit", "verify").json
    # The client is the service's own user here, so nothing separates them.
    assert (found["verdict"], found["assurance"], "silences" in found) == ("valid", "local", False)
    assert desk.kg("audit", "verify", "--as", "ada").json["silences"] == []
    checks = {each["check"]: each for each in desk.kg("doctor").json["checks"]}
    assert [checks[name]["status"] for name in ("client-pin", "separation")] == ["ok", "warn"]
    assert str(world.workspace) not in checks["workspace"]["detail"]
    assert str(world.workspace) in desk.kg("doctor", "--offline", "--as", "ada").stdout
    assert len(world.entries()) == before

    desk.ada.key_rotate(log=True)
    desk.ada.checkpoint(output=(kept := desk.folder / "kept"))
    assert desk.kg("audit", "verify", "--since", kept).exit == 0
    world.sql("UPDATE entries SET body = replace(body, 'ada', 'eve') WHERE seq = 1")
    assert desk.kg("audit", "verify").exit == 8


def test_a_client_notices_a_log_that_was_cut_though_the_service_forgot(world, serve):
    served = serve()
    desk, copy = served.desk(), world.folder / "earlier"
    for name in ("workspace", "home"):
        shutil.copytree(world.folder / name, copy / name)
    desk.local.propose("example", FACT)
    served.stop()
    for name in ("workspace", "home"):
        shutil.rmtree(world.folder / name)
        (copy / name).rename(world.folder / name)
    served.start()
    for words in (("status",), ("status",), ("propose", "example", FACT, "--as", "ada")):
        ran = desk.kg(*words)
        assert (ran.exit, "does not continue" in ran.refusal["error"]) == (8, True)
    assert world.ada.queue()["pending"] == []


def test_after_an_admin_goes_back_a_client_goes_on_with_the_new_root(world, serve):
    world.ada.backup(backup := world.folder / "backup.db")
    served = serve()
    desk = served.desk()
    desk.local.propose("example", FACT)
    served.stop()
    world.ada.go_back(backup, reason="A drill.", apply=True)
    world.ada.trust_root(output=(trust := desk.folder / "trust.json"))
    served.start()
    assert desk.kg("status").exit == 8
    assert desk.kg("audit", "verify", "--trust", trust, "--pin").exit == 0
    assert desk.kg("status").exit == 0


def test_a_client_proves_no_key_to_another_log(world, serve, make_world):
    make_world("other").ada.trust_root(output=(trust := world.folder / "other.json"))
    desk, before = serve().desk(trust=str(trust)), len(world.entries())
    with pytest.raises(Tampered, match="does not hold the log"):
        desk.ada.status()
    assert len(world.entries()) == before


def test_the_service_does_not_start_on_a_workspace_that_others_can_open(world):
    assert "nowhere to listen" in world.kg("service").refusal["error"]
    set_config(world, "service", listen="unix:/nowhere/kg.sock")
    for path, mode in ((world.workspace, 0o750), (world.folder, 0o777), (world.config, 0o666)):
        was = path.stat().st_mode
        path.chmod(mode)
        ran = world.kg("service")
        assert (ran.exit, ran.refusal["code"]) == (2, "not_private"), path
        path.chmod(was)
    assert world.kg("service").refusal["code"] == "cannot_listen"
    set_config(world, "server", metrics_token="a-long-enough-word")
    world.config.chmod(0o644)
    assert "a credential" in world.kg("service").refusal["error"]


def test_a_second_service_does_not_take_a_live_socket(world, serve):
    desk = serve().desk()
    assert world.kg("service").refusal["code"] == "cannot_listen"
    assert desk.kg("status").exit == 0


def test_systemd_accepts_the_unit(tmp_path):
    text = (ROOT / "config" / "systemd" / "kgguard.service").read_text()
    (unit := tmp_path / "kgguard.service").write_text(
        text.replace("/opt/kgguard/bin/kg", sys.executable)
    )
    ran = subprocess.run(
        [program("systemd-analyze"), "verify", unit], capture_output=True, text=True
    )
    assert (ran.returncode, ran.stdout + ran.stderr) == (0, "")


def test_a_service_holds_a_ledger_on_postgresql(make_world):
    with running(Postgres) as postgres:
        world = make_world("shared", settings=postgres.settings("log_service"))
        world.config.chmod(0o600)
        world.ada.trust_root(output=(trust := world.folder / "trust.json"))
        with closing(Served(world)) as served:
            desk = served.desk(trust=str(trust))
            desk.land(FACT)
            assert desk.facts("invoices") == [FACT]
            assert desk.ada.backup(desk.folder / "backup.db")["entries"] > 5
            assert desk.ada.audit_verify()["verdict"] == "valid"
        world.close()
