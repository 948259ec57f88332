"""A revision never lands without ending something, unless its approvers sign knowing that."""

import io

import pytest

from kgguard._features.shared import approvals
from kgguard.cli import _workspace
from kgguard.errors import InvalidInput

OLD = "The billing service runs in Frankfurt."
NEW = "Invoicing has moved to Dublin."


@pytest.fixture
def old(world):
    world.land("Backups are kept for 35 days.")
    return world.land(OLD)


def revise(guard, **options):
    options = {"operation": "revise", "supersedes": "billing is in Frankfurt", **options}
    return guard.propose("example", NEW, **options)


def test_proposer_and_approver_are_shown_the_nearest_facts_on_the_record(world, old):
    nearest = [{"uuid": old, "fact": OLD, "proposed": NEW}]
    made = revise(world.local)
    assert (made["related"], world.entries()[-1]["ids"]) == (nearest, [old])
    assert world.ada.review(made["proposed"])["proposals"][0]["related"] == nearest
    assert old in world.entries()[-1]["ids"]
    shown = world.kg("workspace", "show", made["proposed"], "-H", "--as", "ada").stdout
    assert "ENDS NOTHING" in shown and OLD in shown
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_a_proposer_who_may_not_read_is_shown_no_fact(world, old):
    made = revise(world.enrol("bo", "proposer"))
    assert "related" not in made and "ids" not in world.entries()[-1]


@pytest.mark.parametrize("operation", ["revise", "assert"])
def test_it_is_approved_only_knowingly(world, old, operation):
    made = revise(world.local, operation=operation)
    with pytest.raises(InvalidInput) as refusal:
        world.ada.approve(made["proposed"])
    assert refusal.value.code == "ends_no_fact"
    command = ("workspace", "approve", made["proposed"], "--drain", "--yes", "--as", "ada")
    refused = world.kg(*command)
    assert refused.exit == 2 and "--ends-nothing" in refused.refusal["error"]
    assert NEW not in world.facts("invoicing")
    assert world.kg(*command, "--ends-nothing").exit == 0
    assert NEW in world.facts("invoicing")
    (approval,) = world.ada.who(made["fact_uuids"][0])["approvals"]
    assert approval["acknowledged"] == ["ends_no_fact"]
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_an_earlier_releases_approval_does_not_land_it(world, old, monkeypatch):
    made = revise(world.local)["proposed"]
    with monkeypatch.context() as earlier:
        earlier.setattr(approvals, "ends_nothing", lambda *_: False)
        world.ada.approve(made)
    assert world.ada.drain(apply=True)["failed"][0]["code"] == "no_quorum"
    assert world.ada.queue()["pending"][0]["approvals"] == []
    with pytest.raises(InvalidInput, match="--ends-nothing"):
        world.ada.approve(made)
    world.ada.approve(made, ends_nothing=True)
    assert world.ada.drain(apply=True)["ingested"] == 1


def test_a_revision_that_ends_a_fact_signs_no_acknowledgement(world, old):
    made = revise(world.local, supersedes=old)
    world.ada.approve(made["proposed"], ends_nothing=True)
    assert "content" not in world.entries()[-1]


def test_at_a_terminal_only_a_yes_to_the_warning_counts(world, old, monkeypatch):
    command = ("workspace", "approve", revise(world.local)["proposed"], "--as", "ada")
    monkeypatch.setattr(_workspace, "is_terminal", lambda stream: True)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert world.kg(*command, "--yes").exit == 2
    asked = world.kg(*command)
    assert OLD in asked.stderr and "although 1 revision(s) end no fact?" in asked.stderr
    assert asked.json["status"] == "approved"
