"""Replacing keys, without losing what the old ones signed."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mcp_wire import Wire
from world import program

from kgguard import Guard
from kgguard._keys import key_files
from kgguard.errors import Denied, InvalidInput, LogUnwritable

FACT = "Billing stores invoices in PostgreSQL."


def new_key(world, name):
    return Guard.key_new(name, no_passphrase=True, env=world.env)["public_key_file"]


def copy_of_home(world):
    """The keys as they are now, in someone else's hands."""
    shutil.copytree(world.home, world.folder / "copied")
    return {**world.env, "KGGUARD_HOME": str(world.folder / "copied")}


@pytest.mark.parametrize("log", [False, True])
def test_old_entries_and_receipts_still_verify_after_a_rotation(world, log):
    files = {name: world.folder / name for name in ("old.trust", "new.trust", "old", "new")}
    uuid = world.land(FACT)
    world.ada.trust_root(output=files["old.trust"])
    world.ada.receipt(uuid, output=files["old"])
    waiting = world.local.propose("example", "Depot opens at nine.")["proposed"]
    world.ada.approve(waiting)
    assert world.kg("key", "rotate", "--as", "ada", *["--log"] * log).exit == 0
    assert world.ada.drain(apply=True)["ingested"] == 1
    world.ada.trust_root(output=files["new.trust"])
    world.ada.receipt(uuid, output=files["new"])
    for trust in (files["old.trust"], files["new.trust"]):
        assert world.local.audit_verify(trust=trust)["verdict"] == "valid"
        for receipt in (files["old"], files["new"]):
            assert Guard.audit_check(receipt, trust=trust)["verdict"] == "valid"


def test_a_rotated_key_proves_nothing(world):
    with Guard(principal="ada", env=copy_of_home(world)) as thief:
        thief.status()
        world.ada.key_rotate()
        with pytest.raises(Denied):
            thief.status()


def test_a_retired_log_key_is_gone_from_the_workspace_and_signs_nothing(world):
    retired = (world.workspace / "log.key").read_bytes()
    world.ada.key_rotate(log=True)
    assert retired not in world.stored_bytes()
    (world.workspace / "log.key").write_bytes(retired)
    with pytest.raises(LogUnwritable, match="not the key that this log names"):
        world.local.status()


def test_rotations_fail_no_call_in_flight_and_need_no_restart(world):
    scout = world.enrol("scout", "reader", "proposer", kind="agent")
    world.land(FACT)
    with Wire(world, "--as", "scout") as wire, ThreadPoolExecutor(3) as pool:
        for turn in range(4):
            facts = [f"Depot {turn}{n} opens at nine." for n in range(6)]
            calls = [pool.submit(scout.propose, "example", fact) for fact in facts]
            served = pool.submit(wire.call, "search_memory_facts", query="invoices")
            assert world.kg("key", "rotate", "--log", "--as", "ada").exit == 0
            assert world.kg("key", "rotate", "--as", "scout").exit == 0
            assert all(call.result()["proposed"] for call in calls)
            for answer in (served.result(), wire.call("search_memory_facts", query="invoices")):
                assert [each["fact"] for each in answer["facts"]] == [FACT]
    assert len(world.sql("SELECT * FROM proposals WHERE status = 'pending'")) == 24
    assert world.local.audit_verify()["verdict"] == "valid"


def test_an_admin_replaces_a_lost_log_key_and_nobody_else_can(world):
    world.enrol("bo", "operator", "auditor", "admin")
    world.close()
    (world.workspace / "log.key").unlink()
    assert "kg key rotate --log" in world.kg("status").refusal["error"]
    assert world.kg("key", "rotate", "--log", "--as", "bo").exit != 0
    assert list(world.workspace.glob("log.key*")) == []
    assert world.kg("key", "rotate", "--log", "--as", "ada").exit == 0
    world.land(FACT)
    assert world.local.audit_verify()["verdict"] == "valid"


def test_a_revoked_approver_signs_no_more_and_what_landed_stays(world):
    bo = world.enrol("bo", "approver")
    landed, waiting = (world.local.propose("example", f) for f in (FACT, "Depot opens at nine."))
    bo.approve(landed["proposed"])
    world.ada.drain(apply=True)
    bo.approve(waiting["proposed"])
    world.ada.principal_revoke("bo")
    assert [each["code"] for each in world.ada.drain(apply=True)["failed"]] == ["no_quorum"]
    for call in (lambda: bo.approve(waiting["proposed"]), bo.key_rotate):
        with pytest.raises(Denied, match="revoked"):
            call()
    assert world.ada.who(landed["fact_uuids"][0])["approvals"][0]["principal"] == "bo"
    assert world.local.audit_verify()["verdict"] == "valid"


def test_another_admin_recovers_a_lost_admin_key(world):
    bo = world.enrol("bo", "admin", groups=["*"])
    cy = world.enrol("cy", "admin")
    world.ada.approve(world.local.propose("example", FACT)["proposed"])
    stolen = copy_of_home(world)
    replacement = new_key(world, "ada")
    with pytest.raises(Denied):
        cy.key_recover("ada", public_key=replacement)
    bo.key_recover("ada", public_key=replacement)
    with Guard(principal="ada", env=stolen) as thief, pytest.raises(Denied):
        thief.key_rotate()
    # The thief may have made that approval.
    assert [each["code"] for each in world.ada.drain(apply=True)["failed"]] == ["no_quorum"]
    world.enrol("di", "reader")
    assert world.local.audit_verify()["verdict"] == "valid"


def test_the_only_admin_cannot_rotate_to_a_key_that_they_do_not_hold(world):
    world.env["HOME"] = str(world.folder)
    public = Path(new_key(world, "ada"))
    public.with_suffix(".key").rename(world.folder / "elsewhere")
    with pytest.raises(InvalidInput, match="only admin"):
        world.ada.key_rotate(public_key=public)
    (world.folder / "elsewhere").rename(public.with_suffix(".key"))
    assert world.ada.key_rotate(public_key=public)["public_key"] in public.read_text()
    world.land(FACT)


def test_a_persons_passphrase_changes_on_the_record(world):
    change, status = ("key", "passphrase", "--as", "ada"), ("status", "--as", "ada")
    before = world.ada.principal_list()["principals"][0]["public_key"]
    assert world.kg(*change, KGGUARD_NEW_PASSPHRASE="first words").exit == 0
    assert world.kg(*change, KGGUARD_PASSPHRASE="wrong", KGGUARD_NEW_PASSPHRASE="x").exit == 7
    both = {"KGGUARD_PASSPHRASE": "first words", "KGGUARD_NEW_PASSPHRASE": "second words"}
    changed = world.kg(*change, **both).json
    assert (changed["public_key"], changed["key_protection"]) == (before, "passphrase")
    assert world.kg(*status, KGGUARD_PASSPHRASE="first words").exit == 7
    assert world.kg(*status, KGGUARD_PASSPHRASE="second words").exit == 0
    # This guard unlocked the key before it had a passphrase.
    with pytest.raises(Denied, match="present passphrase"):
        world.ada.key_passphrase(no_passphrase=True)
    (file,) = (world.home / "keys").glob("*.key")
    read = [program("ssh-keygen"), "-y", "-P", "second words", "-f", file]
    assert subprocess.check_output(read, text=True).startswith(before)
    assert b"second words" not in world.stored_bytes()
    assert world.local.audit_verify()["verdict"] == "valid"


def test_an_encrypted_log_key_stays_encrypted_through_every_change(world):
    key = world.workspace / "log.key"
    with Guard(principal="ada", env={**world.env, "KGGUARD_NEW_LOG_PASSPHRASE": "one"}) as ada:
        assert ada.key_passphrase(log=True)["encrypted"]
        ada.key_rotate(log=True)
    assert key_files.is_encrypted(key)
    assert world.kg("status").exit == 1
    rotate = ("key", "rotate", "--log", "--as", "ada")
    assert "KGGUARD_LOG_PASSPHRASE" in world.kg(*rotate).refusal["error"]
    # A lost passphrase is a lost key.
    assert world.kg(*rotate, KGGUARD_LOG_PASSPHRASE="two").exit == 0
    assert key_files.is_encrypted(key)
    bare = ("key", "passphrase", "--log", "--no-passphrase", "--as", "ada")
    assert world.kg(*bare, KGGUARD_LOG_PASSPHRASE="two").exit == 0
    assert world.kg("status").exit == 0
    assert world.local.audit_verify()["verdict"] == "valid"


def test_only_an_admin_of_every_group_touches_the_logs_key(world):
    bo = world.enrol("bo", "admin")
    before = (world.workspace / "log.key").read_bytes()
    with pytest.raises(Denied):
        bo.key_rotate(log=True)
    with pytest.raises(Denied):
        bo.key_passphrase(log=True, no_passphrase=True)
    assert [path.read_bytes() for path in world.workspace.glob("log.key*")] == [before]
