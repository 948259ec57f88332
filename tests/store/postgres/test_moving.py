"""`kg ledger move`."""

import subprocess
import sys

import pytest
from shared_data import ROOT
from world import DENY_ALL

from kgguard import Guard
from kgguard._features.maintenance import ledger_move
from kgguard._store.postgres.storage import PostgresStorage
from kgguard.errors import Denied, InvalidInput, LogUnwritable, Tampered

FACT = "Billing stores invoices in PostgreSQL 16."
LATER = "Payroll pays invoices on Fridays."
BODIES = "SELECT body FROM entries ORDER BY seq"


@pytest.fixture
def ready(world, settings):
    """A workspace with a fact, whose configuration has just been pointed at PostgreSQL."""
    world.fact = world.land(FACT)
    world.add_settings(settings)
    return world


def test_old_receipts_and_checkpoints_verify_after_the_move(world, settings):
    fact = world.land(FACT)
    for _ in range(300):
        world.local.edge(fact)
    receipt, trust, checkpoint = (world.folder / name for name in ("r.json", "t.json", "c.txt"))
    world.ada.receipt(fact, output=receipt)
    world.ada.trust_root(output=trust)
    world.ada.checkpoint(output=checkpoint)
    before = world.sql(BODIES)
    world.add_settings(settings)

    moved = world.kg("ledger", "move", "--apply", "--as", "ada")
    assert (moved.exit, world.ledger.exists()) == (0, False)
    assert world.sql(BODIES)[: len(before)] == before
    assert world.entries()[moved.json["audit_seq"]]["operation"] == "ledger_move"
    world.land(LATER)

    assert sorted(world.facts("invoices")) == [FACT, LATER]
    assert world.ada.audit_verify(trust=trust, since=checkpoint)["verdict"] == "valid"
    world.ada.receipt(fact, output=world.folder / "new.json")
    for each in (receipt, world.folder / "new.json"):
        assert Guard.audit_check(each, trust=trust)["verdict"] == "valid"
        apart = [sys.executable, ROOT / "audit" / "verify.py", each, "--trust", trust]
        subprocess.run(apart, check=True, capture_output=True)


def test_until_it_has_moved_every_command_says_how_to_move_it(ready):
    for words in (["ask", "invoices"], ["propose", "example", LATER]):
        assert "kg ledger move --apply" in ready.kg(*words).refusal["error"]
    assert ready.kg("audit", "verify").exit == 9
    assert ready.kg("init", "--admin", "eve", "--no-passphrase").exit == 2


def test_a_dry_run_moves_nothing(ready):
    assert ready.ada.ledger_move()["applied"] is False
    assert ready.ledger.exists()
    assert not ready.ada._workspace.ledger.storage.exists()


def test_a_server_left_running_on_the_file_cannot_fork_the_log(world, settings):
    with Guard(env=world.env) as old:
        old.status()
        world.add_settings(settings)
        world.ada.ledger_move(apply=True)
        with pytest.raises(LogUnwritable):
            old.status()
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_it_needs_an_operator_of_every_group_and_the_policys_leave(world, settings):
    world.enrol("bo", "operator")
    world.activate(DENY_ALL)
    world.add_settings(settings)
    for name in ("local", "bo", "ada"):
        with pytest.raises(Denied) as refused:
            world.guard(name).ledger_move(apply=True)
        assert refused.value.audit_seq is not None
    assert world.ledger.exists()


def test_it_never_overwrites_another_ledger(ready, shared_world):
    with pytest.raises(InvalidInput, match="never overwritten"):
        ready.ada.ledger_move(apply=True)
    assert shared_world.ada.audit_verify()["verdict"] == "valid"


def test_it_says_when_there_is_nothing_to_do(make_world, shared_world):
    with pytest.raises(InvalidInput, match="already in PostgreSQL"):
        shared_world.ada.ledger_move(apply=True)
    with pytest.raises(InvalidInput, match="nowhere to move"):
        make_world("plain").ada.ledger_move(apply=True)


def test_a_tampered_ledger_stays_where_it_is(world, settings):
    world.land(FACT)
    world.sql("UPDATE content SET body = replace(body, 'PostgreSQL 16', 'MySQL 5.7')")
    world.add_settings(settings)
    with pytest.raises(Tampered):
        world.ada.ledger_move(apply=True)
    assert world.ledger.exists()
    assert not world.ada._workspace.ledger.storage.exists()


class Crash(BaseException):
    pass


@pytest.mark.parametrize("step", ["copying", "retiring", "committing", "committed"])
def test_a_move_that_crashes_is_finished_by_running_it_again(ready, monkeypatch, step):
    def crash(*_, **__):
        raise Crash

    where = {
        "copying": (ledger_move, "verify"),
        "retiring": (ledger_move, "sync_folder"),
        "committing": (PostgresStorage, "commit"),
        "committed": (PostgresStorage, "_mark_workspace"),
    }[step]
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(*where, crash)
        ready.ada.ledger_move(apply=True)
    ready.close()
    again = ready.kg("ledger", "move", "--apply", "--as", "ada")
    assert again.exit == 0 or (step, again.refusal["code"]) == ("committed", "already_moved")
    assert [path.name for path in ready.workspace.glob("audit.db*")] == ["audit.db.moved"]
    assert ready.facts("invoices") == [FACT]
    assert ready.ada.audit_verify()["verdict"] == "valid"


def test_the_way_back_to_sqlite_is_a_backup(world, settings):
    plain = world.config.read_text()
    world.add_settings(settings)
    world.ada.ledger_move(apply=True)
    world.land(FACT)
    world.ada.backup(world.folder / "last.db")
    world.config.write_text(plain)
    world.close()
    world.ada.go_back(world.folder / "last.db", reason="Back to one machine.", apply=True)
    assert world.facts("invoices") == [FACT]
    assert world.ada.audit_verify()["verdict"] == "valid"
