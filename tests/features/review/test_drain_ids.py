"""A drain applies what it was given, and nothing that was approved meanwhile."""

import pytest
from kernel.samples import FACT

from kgguard.cli import _workspace


def approved(world, *names, group="example"):
    ids = [world.local.propose(group, f"Queue {name} is in use.")["proposed"] for name in names]
    world.ada.approve(ids)
    return ids


def waiting(world):
    return [each["id"] for each in world.ada.queue(approved=True)["approved"]]


def test_with_ids_exactly_those_are_planned_and_applied(world):
    a, b, c = approved(world, *"ABC")
    assert [row["id"] for row in world.ada.drain([c, a])["planned"]] == [a, c]
    ran = world.kg("workspace", "drain", "--apply", c, a, c, "--as", "ada")
    assert (ran.exit, [row["id"] for row in ran.json["landed"]]) == (0, [a, c])
    assert waiting(world) == [b]


def test_an_empty_list_applies_nothing(world):
    ids = approved(world, "A")
    assert (world.ada.drain([], apply=True)["applied"], waiting(world)) == (False, ids)


@pytest.mark.parametrize("apply", [[], ["--apply"]])
def test_an_id_that_is_not_approved_is_reported_and_never_means_all(world, apply):
    ids = [*approved(world, "A"), *approved(world, "B", group="finance")]
    pending = world.local.propose("example", FACT)["proposed"]
    world.enrol("op", "operator")
    ran = world.kg("workspace", "drain", *apply, pending, "proposal-0", ids[1], "--as", "op")
    unapproved, unknown, foreign = ran.json["failed"]
    assert (ran.exit, ran.json["planned"], waiting(world)) == (1, [], ids)
    assert (unapproved["code"], unknown["code"]) == ("not_approved", "not_found")
    assert {**foreign, "id": "proposal-0"} == unknown


def test_approving_with_drain_leaves_an_erasure_that_was_not_named(world, monkeypatch):
    monkeypatch.setattr(_workspace, "IDS_PER_CALL", 1)
    erasure = world.local.erase("example", edges=[world.land(FACT)], reason="R.")["proposed"]
    world.ada.approve(erasure)
    (earlier,) = approved(world, "A")
    named = world.local.propose("example", "Mail is slow.")["proposed"]
    drained = world.kg("workspace", "approve", named, "--drain", "--as", "ada").json["drain"]
    assert [row["id"] for row in drained["landed"]] == [earlier, named]
    assert drained["not_applied"] == waiting(world) == [erasure] and FACT in world.facts("invoices")
    assert world.kg("workspace", "approve", erasure, "--drain", "--as", "ada").exit == 0
    assert FACT not in world.facts("invoices")


def test_at_a_terminal_all_that_will_be_applied_is_shown_first(world, monkeypatch):
    approved(world, "A")
    named = world.local.propose("example", FACT)["proposed"]
    late, write = [], _workspace.write

    def while_it_is_read(stream, text):
        late.extend([] if late else approved(world, "B"))
        write(stream, text)

    monkeypatch.setattr(_workspace, "is_terminal", lambda stream: True)
    monkeypatch.setattr(_workspace, "write", while_it_is_read)
    ran = world.kg("workspace", "approve", named, "--drain", "--yes", "--as", "ada")
    assert "Queue A is in use." in ran.stderr
    assert (ran.json["drain"]["ingested"], waiting(world)) == (2, late)
