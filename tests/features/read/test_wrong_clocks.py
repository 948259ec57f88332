"""No clock brings back what has ended, and no single wrong reading ends everything."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from shared_data import ROOT
from snapshot_files import entity, restore, story, uid

from kgguard._store.append import Sources
from kgguard._workspace.workspace import Workspace
from kgguard.errors import Denied, InvalidInput

FRANKFURT = "The billing service runs in Frankfurt."
GO = "The billing service is written in Go."
HOUR, DAY, YEAR = timedelta(hours=1), timedelta(days=1), timedelta(days=365)


class Clock:
    off_by = timedelta()

    def now(self):
        return datetime.now(UTC) + self.off_by


@pytest.fixture
def clock(world, monkeypatch):
    world.close()
    fake = Clock()
    monkeypatch.setattr(Workspace.__init__, "__defaults__", (Sources(fake.now, os.urandom),))
    return fake


def token_for(world, span):
    world.enrol("scout", "reader", kind="agent")
    return world.ada.token_create("scout", expires=span)["token"]


def is_live(world, token):
    try:
        world.local.with_token(token).call("get_status")
    except Denied as refusal:
        assert refusal.code == "token_expired"
        return False
    return True


def ending_in(world, span):
    restore(world, story("due", GO, invalid_at=(datetime.now(UTC) + span).isoformat()))


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize(
    ("retired_at", "read_at"),
    [(timedelta(), -2 * HOUR), (timedelta(), -9 * YEAR), (5 * YEAR, HOUR)],
)
def test_a_retired_fact_is_in_no_read_whatever_the_clock(world, clock, retired_at, read_at, dated):
    records = [*story("old", FRANKFURT, "Billing", "Region"), *story("kept", GO)]
    records += [entity("Billing", summary="In Frankfurt."), entity("Ops", summary=FRANKFURT)]
    restore(world, records)
    clock.off_by = retired_at
    date = {"valid_at": clock.now().isoformat()} if dated else {}
    world.apply(world.local.retire("example", edges=uid("old"), reason="It moved.", **date))
    clock.off_by = read_at
    world.close()
    local = world.local
    reads = [
        local.ask("billing")["facts"],
        local.call("search_memory_facts", {"query": "billing"}),
        local.nodes("billing ops")["nodes"],
        local.episodes(),
        local.call("get_episode_entities", {"episode_uuids": [uid("old episode")]}),
        local.subgraph("Billing"),
        brief := local.brief(),
    ]
    assert GO in json.dumps(reads) and "Frankfurt" not in json.dumps(reads)
    assert (brief["groups"][0]["current"], brief["groups"][0]["ended"]) == (1, 1)
    assert {each["name"]: each["facts"] for each in brief["entities"]} == {
        "Billing": 1,
        "Database": 1,
    }
    assert local.trace("Billing", "Region")["steps"] == []
    assert local.timeline(uid("old"))["facts"][0]["status"] == "ended"
    assert world.ada.who(uid("old"))["status"] == "ended"
    assert world.ada.receipt(uid("old"))["status"] == "ended"
    restore(world, story("again", FRANKFURT))
    assert world.facts("billing") == [GO]
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_a_documents_retired_fact_stays_ended_by_an_earlier_clock(world, clock):
    file = world.folder / "notes.md"
    file.write_text(f"{FRANKFURT}\n\n{GO}\n")
    world.ada.ingest(file, domain="example", apply=True)
    old = world.local.ask("Frankfurt")["facts"][0]["uuid"]
    clock.off_by = 5 * YEAR
    world.apply(world.local.retire("example", edges=old, reason="It moved."))
    clock.off_by = -2 * HOUR
    assert world.local.documents()["documents"][0]["facts"] == 1
    assert [each["fact"] for each in world.local.documents(document="notes.md")["facts"]] == [GO]
    world.ada.ingest(file, domain="example", apply=True)
    assert world.facts("billing") == [GO]


def test_a_date_that_the_log_has_passed_stays_passed(world, clock):
    token = token_for(world, "1h")
    ending_in(world, HOUR)
    assert is_live(world, token) and world.facts("billing") == [GO]
    clock.off_by = 2 * HOUR
    world.local.status()
    clock.off_by = timedelta()
    for _ in range(3):
        world.close()
        assert not is_live(world, token) and world.facts("billing") == []
    assert world.ada.token_list()["tokens"][0]["status"] == "expired"
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_calls_with_a_clock_years_ahead_expire_nothing_for_good(world, clock):
    token = token_for(world, "90d")
    ending_in(world, 30 * DAY)
    clock.off_by = 5 * YEAR
    assert not is_live(world, token) and world.facts("billing") == []
    clock.off_by = timedelta()
    world.close()
    assert is_live(world, token) and world.facts("billing") == [GO]


def test_a_workspace_that_was_idle_for_a_year_opens_and_its_time_moves_on(world, clock):
    token = token_for(world, "90d")
    world.land(FRANKFURT)
    for clock.off_by in (YEAR, YEAR + 2 * DAY):
        world.close()
        assert world.facts("billing") == [FRANKFURT]
    assert "log_time" not in world.entries()[-1].get("data", {})
    clock.off_by = timedelta()
    assert not is_live(world, token)


def test_only_an_admin_of_every_group_sets_the_logs_time_back(world, clock):
    token = token_for(world, "1d")
    narrow = world.enrol("bo", "admin")
    clock.off_by = 30 * DAY
    world.local.status()
    clock.off_by = timedelta()
    with pytest.raises(InvalidInput, match="kg audit reset-clock"):
        world.ada.token_create("scout", expires="1h")
    with pytest.raises(Denied):
        narrow.clock_reset(reason="A wrong date.")
    assert not is_live(world, token)
    assert world.kg("audit", "reset-clock", "--reason", "A wrong date.", "--as", "ada").exit == 0
    assert is_live(world, token) and world.ada.audit_verify()["verdict"] == "valid"


def test_an_outsider_verifies_a_log_whose_clock_went_back(world, clock):
    clock.off_by = -2 * HOUR
    made = world.local.propose("example", GO, operation="revise", supersedes="Nothing.")
    world.ada.approve(made["proposed"], ends_nothing=True)
    world.ada.drain(apply=True)
    assert "log_time" in world.entries()[-1]["data"]
    log, receipt, trust = (world.folder / name for name in ("log.jsonl", "receipt", "trust"))
    world.ada.audit_export(output=log)
    world.ada.receipt(made["fact_uuids"][0], output=receipt)
    world.ada.trust_root(output=trust)
    for file in (log, receipt):
        command = [sys.executable, ROOT / "audit/verify.py", file, "--trust", trust]
        assert subprocess.run(command, capture_output=True).returncode == 0
