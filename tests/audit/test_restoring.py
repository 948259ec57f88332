"""A signed snapshot carries its approvers into a workspace that trusts its log."""

import json
import subprocess
from pathlib import Path

import pytest
from audit.both import proof_of, proved, saved
from audit.sample import FACT, written
from world import program

from kgguard._snapshot import parse_snapshot, snapshot_lines
from kgguard.errors import InvalidInput

SIGNED = ("fact", "proposal", "proposer", "approvals", "independence")


@pytest.fixture
def snapshot(sample):
    """Of three change sets in two groups, with two approvers and an ended fact."""
    sample.guard("bo").approve(sample.waiting["proposed"])
    sample.ada.drain(apply=True)
    return written(sample, "all.jsonl", "export")


def assert_kept(sample, target, remapped=()):
    for uuid in (sample.fact, sample.sibling, sample.finance, sample.waiting["fact_uuids"][0]):
        there, here = sample.ada.who(uuid), target.ada.who(dict(remapped).get(uuid, uuid))
        assert [here[key] for key in SIGNED] == [there[key] for key in SIGNED]
        assert here["origin"]["log"] == there["proof"]["log"] != here["proof"]["log"]
        assert here["imported"]["proposer"]["principal"] == "ada"
    assert target.ada.audit_verify()["verdict"] == "valid"


def test_facts_from_a_trusted_log_keep_their_approvers(sample, snapshot, world):
    world.ada.trust_add(sample.trust)
    assert world.ada.restore(snapshot, apply=True)["proof"] == "trusted"
    assert_kept(sample, world)
    assert proved(written(world, "s", "export"), written(world, "t", "trust_root"))["facts"] == 4


def test_remapped_facts_keep_their_approvers(sample, snapshot, make_world):
    target = make_world(groups=("example", "finance", "first"))
    target.ada.restore(snapshot, group="first", apply=True)
    target.ada.trust_add(sample.trust)
    remapped = target.ada.restore(snapshot, apply=True)["remapped"]
    assert sample.fact in remapped
    assert_kept(sample, target, remapped)
    assert "origin" not in target.ada.who(sample.fact)


def test_under_strict_the_import_waits_for_a_second_person(sample, snapshot, make_world):
    target = make_world(profile="strict")
    cy = target.enrol("cy", "approver", groups=("example", "finance"))
    target.ada.trust_add(sample.trust)
    queued = target.ada.restore(snapshot, apply=True)
    assert (queued["applied"], target.facts("invoices", by="ada")) == (False, [])
    cy.approve(queued["proposals"])
    target.ada.drain(apply=True)
    assert_kept(sample, target)


@pytest.mark.parametrize("case", ["never_trusted", "trust_removed", "no_proof"])
def test_otherwise_only_the_importer_stands_behind_a_fact(sample, snapshot, world, case):
    if case != "never_trusted":
        log = world.ada.trust_add(sample.trust)["trusted"]
        world.ada.trust_remove(log) if case == "trust_removed" else proof_of(snapshot).unlink()
    proof = world.ada.restore(snapshot, apply=True)["proof"]
    who = world.ada.who(sample.fact)
    assert proof == ("none" if case == "no_proof" else "untrusted")
    assert (who["proposer"]["principal"], who["independence"]) == ("ada", "single-person")
    assert "origin" not in who


@pytest.mark.parametrize("trusted", [True, False])
def test_a_snapshot_that_disagrees_with_its_proof_is_refused(sample, snapshot, world, trusted):
    if trusted:
        world.ada.trust_add(sample.trust)
    records = parse_snapshot(snapshot.read_bytes()).records
    lines = snapshot.read_bytes().replace(b"PostgreSQL", b"Postgres").splitlines()[1:]
    header, lines = snapshot_lines(
        lines, groups=["example", "finance"], provider="ladybug", created_at=records[0].created_at
    )
    saved(snapshot, b"".join([header, *lines]))
    ran = world.kg("ingest", snapshot, "--restore", "--apply", "--as", "ada")
    assert (ran.exit, world.facts("invoices")) == (8, [])
    assert world.entries()[ran.refusal["audit_seq"]]["outcome"] != "allow"


def test_a_stranger_cannot_take_over_a_trusted_logs_id(sample, world, make_world):
    log = world.ada.trust_add(sample.trust)["trusted"]
    stranger = {**make_world("stranger").ada.trust_root(), "log": log}
    stranger = {key: stranger[key] for key in ("type", "log", "vkey", "keys")}
    with pytest.raises(InvalidInput, match="another founding key"):
        world.ada.trust_add(saved(world.folder / "root", stranger))
    sample.ada.key_rotate(log=True)
    assert world.ada.trust_add(written(sample, "new", "trust_root"))["trusted"] == log


def test_graphiti_local_reads_a_signed_snapshot_with_its_proof_beside_it(sample):
    export = sample.ada.export(output=sample.snapshot)
    stored = {body for (body,) in sample.sql("SELECT body FROM content")}
    (changed,) = set(sample.snapshot.read_bytes().splitlines()[1:]) - stored
    assert json.loads(changed)["uuid"] == sample.finance
    assert FACT in sample.snapshot.read_text()
    settings = b"graph:\n  groups: [example, finance]\ndatabase:\n  provider: ladybug\n"
    config = saved(sample.folder / "theirs.yaml", settings)
    theirs = subprocess.run(
        [Path(program("kg-demo")).resolve().with_name("kg-ingest"), sample.snapshot, "--restore"],
        env={"GRAPHITI_LOCAL_CONFIG": str(config), "GRAPHITI_TELEMETRY_ENABLED": "false"},
        cwd=sample.folder,
        capture_output=True,
        check=True,
    )
    assert json.loads(theirs.stdout)["planned"] == export["by_kind"]
