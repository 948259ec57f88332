"""Documents through the gate, with Graphiti and a stand-in for the model."""

import json
import signal
import subprocess
import time

import pytest
from features.documents.ingest.notes import ingest, notes, stored
from kernel.samples import fake_secret, set_config
from model_stand_in import ModelStandIn
from signals import either_way

BILLING, SEARCH, REDIS = "Billing uses Postgres.", "Search runs in Riga.", "Billing uses Redis."


@pytest.fixture
def model(world):
    with ModelStandIn() as model:
        set_config(world, "llm", api_url=model.url, model=model.name)
        set_config(world, "graph", ingest_retry_base_seconds=0, writer_lock_timeout_seconds=2)
        yield model


def put_in_its_mouth(model, fact):
    ends = {"source_entity_name": "Billing", "target_entity_name": "Postgres"}
    edge = {**ends, "relation_type": "USES", "fact": fact, "episode_indices": [0]}
    model.answers["ExtractedEdges"] = {"edges": [{**edge, "valid_at": None, "invalid_at": None}]}


def test_a_model_sees_no_secret_no_dry_run_and_nothing_unrecorded(world, model, monkeypatch):
    file = notes(world, f"{SEARCH}\n\nSee {fake_secret()}", f"{BILLING} it rains.")
    assert ingest(world, file).exit == 1 and model.requests == []
    receive, seen = model._receive, []

    def watching(request):
        # Another writer gets the change lock while the model is at work.
        seen.append((world.entries()[-1], seen or world.ada.drain(apply=True)))
        return receive(request)

    monkeypatch.setattr(model, "_receive", watching)
    ran = ingest(world, file, "--apply", "--max-chars", "40")
    entry, drained = seen[0]
    assert (entry["action"], entry["ids"]) == ("ingest", [ran.json["receipts"][0]["episode_uuid"]])
    assert drained["failed"] == [] and stored(world) == [BILLING]
    assert not [r for r in model.requests if "Riga" in r.prompt or fake_secret()[4:] in r.prompt]


def test_what_a_model_drafts_is_screened(world, model):
    put_in_its_mouth(model, f"Billing logs in with {fake_secret()}.")
    ran = ingest(world, notes(world, BILLING), "--apply")
    assert (ran.exit, ran.json["failed"][0]["code"]) == (1, "secret")
    assert stored(world, "episodic_node", "content") == []
    assert fake_secret()[4:].encode() not in world.stored_bytes() + ran.stdout.encode()


def test_a_transient_fault_is_retried_and_a_lasting_one_isolated(world, model):
    model.fail("server_error", when="Riga", times=None)
    model.fail("rate_limit", when="Postgres")
    ran = ingest(world, notes(world, SEARCH, BILLING), "--apply")
    (failed,), (receipt,) = ran.json["failed"], ran.json["receipts"]
    assert (ran.exit, failed["attempts"], failed["retryable"], receipt["attempts"]) == (
        1,
        3,
        True,
        2,
    )
    assert world.entries()[failed["audit_seq"]]["outcome"] == "error"
    assert "Riga" not in (world.workspace / "ingest-failures.jsonl").read_text()


def test_a_permanent_fault_is_not_retried_and_can_stop_the_run(world, model):
    model.fail("bad_key")
    ran = ingest(world, notes(world, SEARCH, BILLING), "--apply", "--fail-fast")
    assert (ran.exit, len(ran.json["failed"]), len(model.requests), stored(world)) == (1, 1, 1, [])


def test_a_hang_gives_exit_3_and_an_error_entry(world, model):
    set_config(world, "llm", timeout_seconds=0.3)
    model.fail("hang", times=None)
    ran = ingest(world, notes(world, SEARCH), "--apply")
    entry = world.entries()[ran.json["failed"][0]["audit_seq"]]
    assert (ran.exit, entry["action"], entry["outcome"]) == (3, "ingest", "error")


def test_a_rewording_on_a_second_reading_adds_no_fact(world, model):
    file = notes(world, BILLING)
    ingest(world, file, "--apply")
    put_in_its_mouth(model, "Postgres is what Billing uses.")
    assert ingest(world, file, "--apply", "--no-resume").json["ingested"] == 1
    assert stored(world) == [BILLING]


@pytest.mark.parametrize("by", ["ada", "cron"])
def test_a_contradiction_ends_a_fact_only_once_someone_approves_that(world, model, by):
    world.enrol("cron", "operator", kind="agent")
    result = ingest(world, notes(world, BILLING, REDIS), "--apply", by=by).json
    if by == "cron":
        world.apply(result)
    assert sorted(world.facts("Billing")) == [BILLING, REDIS]
    (noticed,) = result["contradictions"]
    world.apply(noticed)
    assert world.facts("Billing") == [REDIS] and world.ada.audit_verify()["verdict"] == "valid"


def test_a_models_facts_can_be_staged(world, model):
    ran = ingest(world, notes(world, f"{BILLING} it rains."), "--review-output", world.folder / "r")
    assert (ran.exit, ran.json["review_decisions"]["facts"], stored(world)) == (0, 1, [])


@either_way
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_at_a_records_boundary(world, model, number, send):
    model.retry_after = "60"
    model.fail("rate_limit", when="Riga", times=None)
    words = ("ingest", notes(world, BILLING, SEARCH, REDIS), "--apply", "--as", "ada")
    with world.spawn(*words, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not any("Riga" in r.prompt for r in model.requests):
            time.sleep(0.05)
        send(process, number)
        result = json.loads(process.stdout.read())
    assert (process.returncode, result["interrupted"], result["failed"]) == (0, True, [])
    assert sum("Riga" in each.prompt for each in model.requests) == 1
    assert world.facts("Billing") == [BILLING]
