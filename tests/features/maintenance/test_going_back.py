"""Going back to a backup is signed, visible, and gives nobody their access back."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from mcp_wire import Wire
from snapshot_files import fake_secret

from kgguard import Guard
from kgguard._store import sqlite
from kgguard.errors import Denied

KEPT, LOST = "Billing stores invoices in PostgreSQL.", "Billing prints invoices on Fridays."


def backed_up(world, name="backup.db"):
    world.ada.backup(world.folder / name)
    return world.folder / name


def go_back(world, backup, by="ada", reason="bad import", apply=True, **env):
    words = ("backup", "--restore", backup, "--reason", reason, "--as", by, *["--apply"] * apply)
    return world.kg(*words, **env)


def rollbacks(world, **env):
    return world.kg("audit", "verify", **env).json["rollbacks"]


def another_home(world, name):
    shutil.copytree(world.home, world.folder / name)
    return {"KGGUARD_HOME": str(world.folder / name)}


HARM = {
    "sound": lambda world, backup: None,
    "garbage": lambda world, backup: world.ledger.write_bytes(b"garbage" * 999),
    "truncated": lambda world, backup: world.ledger.write_bytes(world.ledger.read_bytes()[:9000]),
    "empty": lambda world, backup: world.ledger.write_bytes(b""),
    "missing": lambda world, backup: world.ledger.unlink(),
    "no workspace": lambda world, backup: shutil.rmtree(world.workspace),
    "copied over": lambda world, backup: shutil.copyfile(backup, world.ledger),
    "bad rego": lambda world, backup: world.sql("UPDATE content SET body = x'00' WHERE place = 0"),
}


@pytest.mark.parametrize("state", HARM)
def test_going_back_is_signed_and_shows_in_verify(world, state):
    world.land(KEPT)
    backup = backed_up(world)
    size = len(world.entries())
    world.land(LOST)
    reached = len(world.entries())
    world.close()
    HARM[state](world, backup)
    assert go_back(world, backup, apply=False).json["applied"] is False
    done = go_back(world, backup).json
    (rolled,) = rollbacks(world)
    assert (rolled["seq"], rolled["principal"]) == (size, "ada")
    assert rolled["abandoned_size"] >= reached
    assert world.entries()[size]["signature"]
    assert (done["abandoned"] is None) == (state in ("missing", "no workspace"))
    assert world.ada.drift()["drift"] == []
    assert world.facts("invoices") == [KEPT]


def test_a_running_server_and_other_users_follow_every_rollback(world):
    world.land(KEPT)
    backup = backed_up(world)
    homes = []
    with Wire(world) as wire:
        for turn in range(3):
            world.land(LOST)
            # Each of these users last saw a different history, and sees none of the next.
            homes.append(another_home(world, f"home{turn}"))
            assert len(wire.call("search_memory_facts", query="invoices")["facts"]) == 2
            assert go_back(world, backup).exit == 0
            served = wire.call("search_memory_facts", query="invoices")["facts"]
            assert [each["fact"] for each in served] == [KEPT]
    trust = world.folder / "trust.json"
    world.ada.trust_root(output=trust)
    assert len(rollbacks(world, **homes[0])) == 1
    for home in homes:
        assert world.kg("status", **home).exit == 0
    # A root that knows a key of an abandoned history is replaced, as the command advises.
    assert world.kg("audit", "verify", **homes[1]).exit == 8
    assert world.kg("audit", "verify", "--trust", trust, "--pin", **homes[1]).exit == 0
    assert len(rollbacks(world, **homes[1])) == 1


def test_going_back_returns_no_access_that_was_taken_away(world, make_world):
    world.enrol("bo", "approver")
    world.enrol("cy", "reader", "proposer", groups=["*"])
    world.enrol("di", "reader")
    make_world("other").ada.trust_root(output=world.folder / "other.json")
    world.ada.trust_add(world.folder / "other.json")
    backup = backed_up(world)
    stolen = another_home(world, "stolen")
    world.ada.principal_revoke("bo")
    world.ada.principal_revoke("cy", roles=["reader"])
    world.ada.principal_add("cy", roles=["reader"], groups=["finance"])
    world.ada.key_recover("di", no_passphrase=True)
    world.ada.trust_remove(world.ada.trust_list()["trusted"][0]["log"])
    world.ada.key_rotate()
    world.ada.key_rotate(log=True)
    assert go_back(world, backup, **stolen).exit == 7
    done = go_back(world, backup).json
    again = [done[f"{what}_again"] for what in ("revoked", "narrowed", "rekeyed")]
    assert again == [["bo"], ["cy"], ["ada", "di"]]
    world.close()
    for name in ("ada", "di"):
        assert world.kg("status", "--as", name, **stolen).exit == 7
        assert world.kg("status", "--as", name).exit == 0
    assert [each["group"] for each in world.guard("cy").status()["groups"]] == ["finance"]
    assert world.guard("cy").propose("example", KEPT)["proposed"]
    with pytest.raises(Denied, match="revoked"):
        world.guard("bo").queue()
    assert world.ada.trust_list()["trusted"] == []
    assert len(rollbacks(world)) == 1


def test_only_an_admin_both_then_and_now_goes_back(world):
    world.enrol("revoked", "admin", groups=["*"])
    world.enrol("scoped", "admin")
    world.enrol("operator", "operator", groups=["*"])
    backup = backed_up(world)
    world.ada.principal_revoke("revoked")
    world.enrol("newcomer", "admin", groups=["*"])
    world.ada.key_rotate(log=True)
    for name in ("revoked", "scoped", "operator", "local", "newcomer"):
        ran = go_back(world, backup, name)
        assert ran.exit == 7
        recorded = world.entries()[ran.refusal["audit_seq"]]
        assert (recorded["principal"], recorded["outcome"]) == (name, "deny")
    world.close()
    world.sql("UPDATE content SET body = x'00' WHERE place = 0")
    assert go_back(world, backup, "revoked").exit == 7
    world.ledger.unlink()
    for name in ("scoped", "operator", "local", "newcomer"):
        ran = go_back(world, backup, name)
        assert (ran.exit, ran.refusal["audit_seq"]) == (7, None)
    assert not world.ledger.exists()


def test_a_ledger_that_only_cannot_be_opened_is_not_taken_for_lost(world):
    world.enrol("bo", "admin", groups=["*"])
    backup = backed_up(world)
    world.ada.principal_revoke("bo")
    world.close()
    world.ledger.rename(world.folder / "ledger")
    world.ledger.mkdir()
    assert go_back(world, backup, "bo", apply=False).refusal["code"] == "log_unwritable"


@pytest.mark.parametrize("live", [True, False])
def test_a_foreign_tampered_or_unreadable_backup_is_refused(world, make_world, live):
    world.land(KEPT)
    tampered = backed_up(world)
    with closing(sqlite3.connect(tampered)) as db, db:
        db.execute("UPDATE content SET body = replace(body, 'PostgreSQL', 'MongoDB')")
    foreign = backed_up(make_world("other"))
    world.close()
    if not live:
        world.ledger.unlink()
    for file, code in ((tampered, 8), (foreign, 8), (world.config, 9), (world.folder / "no", 9)):
        assert go_back(world, file).exit == code
    assert world.ledger.exists() == live
    assert not list(world.workspace.glob("audit.*-[ab2]*"))


@pytest.mark.parametrize("rotated", [False, True])
def test_a_fork_made_with_the_logs_key_is_no_backup(world, rotated):
    world.close()
    shutil.copytree(world.folder, fork := world.folder.with_name("fork"))
    env = {"KGGUARD_HOME": str(fork / "home"), "KGGUARD_CONFIG": str(fork / "kgguard.yaml")}
    with Guard(principal="ada", env=env) as forked:
        forked.backup(fork / "backup.db")
    if rotated:
        world.ada.key_rotate(log=True)
    world.land(KEPT)
    world.local.audit_verify(pin=True)
    world.close()
    if rotated:
        # With no ledger to compare, the pin still knows where that key was retired.
        world.ledger.unlink()
    assert go_back(world, fork / "backup.db").refusal["code"] == "bad_backup"


def test_a_history_that_was_given_up_is_no_backup(world):
    first = backed_up(world, "first.db")
    for number in range(20):
        world.local.ask(f"depot {number}")
    later, home = backed_up(world, "later.db"), another_home(world, "before")
    assert go_back(world, first).exit == 0
    for env in ({}, home):
        assert go_back(world, later, **env).refusal["code"] == "bad_backup"


@pytest.mark.parametrize("live", [True, False])
def test_a_secret_in_the_reason_or_the_path_is_never_stored_or_shown(world, live):
    backup, secret = backed_up(world), fake_secret()
    world.close()
    if not live:
        world.ledger.unlink()
    for ran in (go_back(world, backup, reason=f"leaked {secret}"), go_back(world, secret)):
        assert ran.exit == 6
        assert secret not in ran.stdout + ran.stderr
    assert secret.encode() not in world.stored_bytes()


@pytest.mark.parametrize("replaced", [False, True])
def test_an_interrupted_rollback_leaves_one_valid_history(world, monkeypatch, replaced):
    backup = backed_up(world)
    world.ada.key_rotate(log=True)
    world.local.audit_verify(pin=True)
    put_in_place = sqlite.put_in_place

    def interrupted(*arguments):
        if replaced:
            put_in_place(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(sqlite, "put_in_place", interrupted)
    with pytest.raises(KeyboardInterrupt):
        world.ada.go_back(backup, reason="bad import", apply=True)
    world.close()
    assert len(rollbacks(world)) == replaced
    assert world.kg("status").exit == 0
