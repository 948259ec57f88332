"""Staging facts, deciding on each, and restoring those that were accepted."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from features.documents.ingest.notes import ingest, notes, rows_of, stored, write_rows
from kernel.samples import fake_secret
from world import program

BILLING, SEARCH = "Billing uses Postgres.", "Search runs in Riga."


@pytest.fixture
def staged(world):
    ran = ingest(
        world, notes(world, f"{BILLING} {SEARCH}"), "--review-output", world.folder / "r x"
    )
    assert ran.exit == 0
    return ran.json


def decide(staged, edit=lambda rows: rows):
    path = Path(staged["review_decisions"]["output"])
    header, billing, search = rows_of(path)
    billing["decision"] = "accept"
    search.update(decision="refuse", reason="It moved.")
    return write_rows(path, edit([header, billing, search]))


def promote(world, staged):
    return ingest(world, *shlex.split(staged["promote"])[1:])


def test_staging_is_recorded_and_changes_no_graph(world, staged):
    assert world.entries()[-1]["data"]["staged"]["entity_edge"] == 2
    assert not list(world.workspace.glob("graph*")) and world.sql("SELECT * FROM proposals") == []


def test_a_refused_fact_lives_on_in_no_body_or_entity(world, staged):
    decide(staged)
    receipt = promote(world, staged).json["review_receipt"]
    assert (receipt["accepted"], receipt["refused"], world.facts("Billing")) == (1, 1, [BILLING])
    assert (
        ingest(world, world.folder / "notes.jsonl", "--apply", "--no-resume").json["skipped"] == 1
    )
    assert b"Riga" not in Path(receipt["output"]).read_bytes()
    (rejection,) = world.ada.rejected()["rejected"]
    world.apply(world.local.erase("example", proposal=rejection["id"], reason="Request 7."))
    assert b"Riga" not in world.stored_bytes()
    assert (
        ingest(world, receipt["output"], "--restore").json["unchanged"] == receipt["record_count"]
    )


def last(**fields):
    return lambda rows: [*rows[:-1], {**rows[-1], **fields}]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (last(decision="review"), "line 3: the decision is unresolved"),
        (last(decision="contested"), "unresolved"),
        (last(decision="yes"), "accept or refuse"),
        (last(reason=" "), "needs a reason"),
        (last(reason=fake_secret()), "carries a secret"),
        (last(fact="Search runs in Oslo."), "differs"),
        (last(uuid="other"), "names no fact"),
        (lambda rows: rows[:-1], "missing the decisions on 1"),
        (lambda rows: [*rows, rows[1]], "second decision"),
        (lambda rows: [{**rows[0], "snapshot_sha256": "0"}, *rows[1:]], "another snapshot"),
    ],
)
def test_nothing_is_promoted_until_each_fact_has_one_clear_decision(world, staged, edit, cause):
    decide(staged, edit)
    ran = promote(world, staged)
    assert ran.exit in (2, 6) and cause in ran.refusal["error"] and ran.refusal["audit_seq"]
    assert stored(world) == [] and not list(world.folder.glob("*.approved.jsonl"))


def test_staging_takes_one_group_and_overwrites_no_input(world):
    file = notes(world, BILLING)
    assert ingest(world, file, "--review-output", file).exit == 2
    write_rows(file, [*rows_of(file), {"name": "n", "body": SEARCH, "domain": "finance"}])
    assert "one domain" in ingest(world, file, "--review-output", world.folder / "r").stderr


def test_graphiti_local_reads_the_staged_snapshot_and_its_decisions(world, staged):
    theirs = Path(program("kg-demo")).resolve().with_name("kg-ingest")
    config = world.folder / "theirs.yaml"
    config.write_text("graph:\n  groups: [example]\n")
    decide(staged)
    ran = subprocess.run(
        [theirs, *shlex.split(staged["promote"])[1:-1]],
        env={**os.environ, "GRAPHITI_LOCAL_CONFIG": str(config)},
        cwd=world.folder,
        capture_output=True,
        check=True,
    )
    their_receipt = json.loads(ran.stdout)["review_receipt"]
    ours = promote(world, staged).json["review_receipt"]
    assert set(their_receipt) == set(ours)
    for key in ("source_sha256", "decisions_sha256", "accepted", "refused"):
        assert their_receipt[key] == ours[key]
