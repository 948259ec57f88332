"""What this user has seen of a log follows the log, and damage to it is never passed over."""

import os
import shutil
from copy import copy

import pytest

from kgguard._store.pins import Pin
from kgguard.errors import Tampered

FACT = "Billing stores invoices in PostgreSQL 16."


def copied(world, name):
    """The workspace at another path, for the same user."""
    world.close()
    other = copy(world)
    other._locate(world.folder / name)
    shutil.copytree(world.workspace, other.workspace)
    shutil.copy(world.config, other.config)
    other.env["KGGUARD_HOME"] = world.env["KGGUARD_HOME"]
    world._others.append(other)
    return other


def retire(world, uuid):
    world.apply(world.local.retire("example", edges=[uuid], reason="It moved."))


def code_of(attempt):
    with pytest.raises(Tampered) as caught:
        attempt()
    return caught.value.code


@pytest.mark.parametrize("used_before", [False, True])
def test_an_old_copy_at_another_path_is_refused_but_for_a_drill(world, used_before):
    uuid = world.land(FACT)
    old = copied(world, "old")
    if used_before:
        assert old.facts("invoices") == [FACT]
        old.close()
    retire(world, uuid)
    assert code_of(lambda: old.facts("invoices")) == "rolled_back"
    assert code_of(old.ada.audit_verify) == "rolled_back"
    shutil.copytree(world.home / "keys", old.home / "keys")
    old.env["KGGUARD_HOME"] = str(old.home)
    old.close()
    assert old.facts("invoices", by="ada") == [FACT]
    world.close()
    assert world.facts("invoices") == []


def test_a_moved_workspace_goes_on_and_its_own_old_copies_are_refused(world):
    uuid = world.land(FACT)
    moved = copied(world, "moved")
    old = copied(moved, "old")
    retire(moved, uuid)
    moved.close()
    assert moved.facts("invoices") == [] and moved.ada.audit_verify()["verdict"] == "valid"
    assert code_of(lambda: old.facts("invoices")) == "rolled_back"


@pytest.mark.parametrize("left", [0, 40, -1])
def test_a_damaged_pin_refuses_until_it_is_pinned_again(world, left):
    world.land(FACT)
    other = copied(world, "copy")
    (pin,) = world.home.glob("pins/*/checkpoint")
    pin.write_bytes(pin.read_bytes()[:left])
    for attempt in (world.ada.status, world.ada.audit_verify, other.ada.status):
        assert code_of(attempt) == "pin_damaged"
    assert world.kg("audit", "verify", "--pin").exit == 0
    assert world.facts("invoices") == [FACT]


def test_a_crash_at_any_step_of_a_write_leaves_a_whole_pin(world, tmp_path, monkeypatch):
    notes = [world.ada.checkpoint()["checkpoint"] for _ in range(12)]
    assert len({len(each) for each in notes}) > 1
    pin = Pin(tmp_path, tmp_path)
    whole = {None}

    def watched(real):
        def call(*arguments, **options):
            found = [path.read_text() for path in tmp_path.glob("pins/*/checkpoint")]
            assert set(found) <= whole
            return real(*arguments, **options)

        return call

    for name in ("pwrite", "ftruncate", "fsync", "replace", "close"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    for note in (*notes, notes[0]):
        whole.add(note)
        pin.remember(note)
        assert str(pin.seen()) == note
