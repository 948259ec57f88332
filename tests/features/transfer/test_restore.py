"""What a restore lands, and who must sign for it."""

import json
import subprocess
from pathlib import Path

import pytest
from shared_data import shared
from snapshot_files import exported, restore, story, uid, write
from world import program

from kgguard.errors import Denied

OLD = "Billing stores invoices in MySQL."
NEW = "Billing stores invoices in PostgreSQL."
PAY = "Payroll runs on the last Friday."
ONE = story("one", OLD)
TWO = story("two", PAY, "Payroll", "Friday", "finance")
COUNTS = {"entity_node": 2, "episodic_node": 1, "entity_edge": 1, "episodic_edge": 1}


def retire(world, uuid, **options):
    world.apply(world.local.retire("example", edges=[uuid], reason="it moved", **options))


def test_a_dry_run_is_recorded_and_lands_nothing(world):
    ran = world.kg("ingest", write(world, ONE), "--restore", "--as", "ada")
    assert (ran.json["applied"], ran.json["planned"], ran.json["restored"]) == (False, COUNTS, {})
    last = world.entries()[-1]
    assert (last["action"], last["data"]) == ("restore", {"dry_run": True})
    assert exported(world) == {}
    assert world.sql("SELECT * FROM proposals") == []


@pytest.mark.parametrize("version", [1, 2])
def test_graphiti_locals_own_snapshots_restore(world, version):
    file = shared(f"compat/snapshot-v{version}.jsonl")
    assert sum(world.ada.restore(file, apply=True)["restored"].values()) == 21
    assert not any("MySQL" in fact for fact in world.facts("invoices"))
    assert any("MySQL" in fact for fact in world.facts("invoices", history=True))


@pytest.mark.parametrize("version", [1, 2])
def test_one_approver_may_sign_their_own_import_and_the_proof_says_so(world, version):
    assert world.ada.restore(write(world, ONE, version), apply=True)["restored"] == COUNTS
    assert world.facts("invoices") == [OLD]
    assert world.ada.who(uid("one"))["independence"] == "single-person"
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_restoring_twice_changes_nothing(world):
    restore(world, ONE)
    before = exported(world)
    again = restore(world, ONE)
    assert (again["unchanged"], again["proposals"]) == (5, [])
    assert exported(world) == before


def test_several_groups_land_each_in_its_own(world):
    assert restore(world, ONE + TWO)["groups"] == ["example", "finance"]
    assert world.facts("invoices payroll", groups="example") == [OLD]
    assert world.facts("invoices payroll", groups="finance") == [PAY]


def test_an_operator_of_one_group_restores_nothing_of_a_snapshot_of_two(world):
    bo = world.enrol("bo", "operator", "approver")
    with pytest.raises(Denied):
        bo.restore(write(world, ONE + TWO), apply=True)
    assert exported(world) == {}


def test_group_moves_every_record(world):
    restore(world, ONE + TWO, group="finance")
    assert [each["group_id"] for each in exported(world).values()] == ["finance"] * 10


@pytest.mark.parametrize(
    ("header", "flags", "lands_in"),
    [
        (["finance"], [], "finance"),
        (["example", "finance"], [], None),
        ([], [], None),
        (["example", "finance"], ["--group", "example"], "example"),
    ],
)
def test_empty_group_ids_need_one_group_in_the_header_or_a_flag(world, header, flags, lands_in):
    file = write(world, story("one", OLD, group=""), groups=header)
    ran = world.kg("ingest", file, "--restore", "--apply", "--as", "ada", *flags)
    assert {each["group_id"] for each in exported(world).values()} == {lands_in} - {None}
    assert ran.exit == 0 if lands_in else (ran.exit == 2 and "--group" in ran.refusal["error"])


def test_another_groups_uuids_are_remapped_and_its_records_untouched(world):
    restore(world, ONE)
    before = exported(world, "example")
    moved = restore(world, story("one", NEW), group="finance")
    assert set(moved["remapped"]) == set(before)
    assert exported(world, "example") == before
    fact = exported(world, "finance")[moved["remapped"][uid("one")]]
    assert (fact["fact"], fact["source_node_uuid"]) == (NEW, moved["remapped"][uid("Billing")])
    assert restore(world, story("one", NEW), group="finance")["unchanged"] == 5


def test_changed_text_is_a_revision_and_is_made_once(world):
    restore(world, ONE)
    successor = restore(world, story("one", NEW))["revised"][uid("one")]
    assert world.facts("invoices") == [NEW]
    assert sorted(world.facts("invoices", history=True)) == [OLD, NEW]
    assert exported(world)[successor]["fact"] == NEW
    assert restore(world, story("one", NEW))["unchanged"] == 5
    assert restore(world, ONE)["kept_retired"] == [uid("one")]
    assert world.facts("invoices") == [NEW]
    assert "MySQL" not in json.dumps(world.local.episodes())


@pytest.mark.parametrize(
    "records",
    [ONE, story("one", NEW), story("twin", OLD.upper())],
    ids=["as it was", "reworded", "under a new uuid"],
)
def test_a_retired_fact_is_never_revived(world, records):
    restore(world, ONE)
    retire(world, uid("one"))
    assert len(restore(world, records)["kept_retired"]) == 1
    assert world.facts("invoices") == []
    assert "invoices" not in json.dumps(world.local.episodes()).lower()


def test_a_current_fact_is_not_revised_into_a_retired_one(world):
    restore(world, ONE + story("other", NEW))
    retire(world, uid("one"))
    assert restore(world, story("other", OLD))["kept_retired"] == [uid("one")]
    assert world.facts("invoices") == [NEW]


def test_an_end_in_the_snapshot_ends_the_fact_held(world):
    restore(world, ONE)
    restore(world, story("one", OLD, invalid_at="2026-02-01T00:00:00Z"))
    assert (world.facts("invoices"), world.facts("invoices", history=True)) == ([], [OLD])


def test_a_fact_whose_end_is_still_to_come_does_not_end_twice(world):
    restore(world, ONE)
    restore(world, story("one", OLD, invalid_at="2999-01-01T00:00:00Z"))
    assert restore(world, story("one", NEW))["kept_retired"] == [uid("one")]
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_the_strict_profile_queues_an_import_for_a_second_person(make_world):
    world = make_world(profile="strict")
    bo = world.enrol("bo", "approver")
    queued = restore(world, ONE)
    assert (queued["applied"], world.facts("invoices", by="ada")) == (False, [])
    with pytest.raises(Denied):
        world.ada.approve(queued["proposed"])
    bo.approve(queued["proposed"])
    world.ada.drain(apply=True)
    assert world.facts("invoices", by="ada") == [OLD]
    assert world.ada.who(uid("one"))["independence"] == "two-person"


def test_if_one_group_needs_a_second_signature_every_group_is_queued(world):
    world.enrol("cron", "operator", groups=["example", "finance"], kind="agent")
    ran = world.kg("ingest", write(world, ONE + TWO), "--restore", "--apply", "--as", "cron")
    assert (ran.exit, ran.json["applied"], len(ran.json["proposals"])) == (0, False, 2)
    assert exported(world) == {}


@pytest.mark.parametrize("since", ["retired", "taken by another group"])
def test_a_queued_import_that_has_gone_stale_is_not_applied(world, since):
    cron = world.enrol("cron", "operator", kind="agent")
    queued = cron.restore(write(world, ONE), apply=True)["proposed"]
    restore(world, ONE, group="example" if since == "retired" else "finance")
    if since == "retired":
        retire(world, uid("one"))
    world.ada.approve(queued)
    assert [each["code"] for each in world.ada.drain(apply=True)["failed"]] == ["conflict"]
    assert world.facts("invoices", groups="example") == []


def test_an_export_restores_to_the_same_records_here_and_elsewhere(world, make_world):
    restore(world, ONE + TWO)
    world.land("Zürich hosts the 請求 service.")
    world.land(NEW, operation="revise", supersedes=uid("one"))
    file, held = world.ada.export()["output"], exported(world)
    assert world.ada.restore(file, apply=True)["unchanged"] == len(held)
    other = make_world("other")
    other.ada.restore(file, apply=True)
    assert exported(other) == held


def test_graphiti_local_reads_our_export(world):
    # Of graphiti-local's programs, only kg-demo has no namesake in kgguard.
    their_ingest = Path(program("kg-demo")).resolve().with_name("kg-ingest")
    restore(world, ONE)
    world.land(NEW, operation="revise", supersedes=uid("one"))
    export = world.ada.export("example")
    config = world.folder / "theirs.yaml"
    config.write_text("graph:\n  groups: [example]\ndatabase:\n  provider: ladybug\n")
    theirs = subprocess.run(
        [their_ingest, export["output"], "--restore"],
        env={"GRAPHITI_LOCAL_CONFIG": str(config), "GRAPHITI_TELEMETRY_ENABLED": "false"},
        cwd=world.folder,
        capture_output=True,
        check=True,
    )
    assert json.loads(theirs.stdout)["planned"] == export["by_kind"]
