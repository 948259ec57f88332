"""A fact's `source` is signed with it, and both verifiers hold a proof to that."""

import json

import pytest
from audit.both import VECTORS, proof_of, proved, saved, verdicts
from audit.edits import edits
from audit.forger import Forger
from audit.sample import written

from kgguard.cli._demo import POLICY

TRUST = VECTORS / "cited-trust.json"
RECEIPT = json.loads((VECTORS / "cited-receipt.json").read_text())
SOURCE = {
    "document": "policy.md",
    "collection": "handbook",
    "version": 2,
    "section": "Access policy",
    "quote": "Tokens last 8 hours.",
    "line": 2,
}
# What each does to a record or a receipt.
CHANGES = {
    "edited": lambda held: {**held, "source": {**held["source"], "document": "other.md"}},
    "extended": lambda held: {**held, "source": {**held["source"], "page": 1}},
    "removed": lambda held: {key: value for key, value in held.items() if key != "source"},
}


def two_versions(world):
    """Returns the UUID of the fact that the second version reworded."""
    policy = world.folder / "policy.md"
    for text in (POLICY, POLICY.replace("12 hours", "8 hours")):
        policy.write_text(text)
        world.ada.ingest(policy, apply=True, collection="handbook")
    return world.ada.ask("how long do tokens last")["facts"][0]["uuid"]


def test_both_verifiers_accept_a_cited_receipt_and_snapshot(world):
    fact, trust = two_versions(world), written(world, "trust.json", "trust_root")
    assert proved(written(world, "receipt.json", "receipt", fact), trust)["source"] == SOURCE
    snapshot = written(world, "snapshot.jsonl", "export", "example")
    assert proved(snapshot, trust)["facts"] == 5
    records = {
        each.get("uuid"): each for each in map(json.loads, snapshot.read_bytes().splitlines())
    }
    assert records[fact]["source"] == SOURCE
    assert "by_version" in proof_of(snapshot).read_text()


def test_every_change_to_a_receipts_source_is_tampered(tmp_path):
    # Python takes 1 for true, so a verifier that compares parsed values would miss the last.
    others = [*(each for _, each in edits(RECEIPT["source"])), {}, {**SOURCE, "drafted": 1}]
    for source in others:
        file = saved(tmp_path / "receipt.json", {**RECEIPT, "source": source})
        assert verdicts(file, TRUST) == {"tampered"}, source


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("in_record", [False, True], ids=["in the claim", "in the record too"])
def test_a_receipt_with_another_source_is_tampered(tmp_path, change, in_record):
    receipt = CHANGES[change](RECEIPT)
    if in_record:
        body = CHANGES[change](json.loads(receipt["record"]["body"]))
        receipt["record"] = {**receipt["record"], "body": json.dumps(body)}
    assert verdicts(saved(tmp_path / "receipt.json", receipt), TRUST) == {"tampered"}


@pytest.mark.parametrize("source", [SOURCE, {}, None], ids=["cited", "empty", "null"])
def test_a_source_added_to_an_uncited_receipt_is_tampered(tmp_path, source):
    receipt = {**json.loads((VECTORS / "receipt.json").read_text()), "source": source}
    file = saved(tmp_path / "receipt.json", receipt)
    assert verdicts(file, VECTORS / "trust.json") == {"tampered"}


@pytest.mark.parametrize("change", ["none", *CHANGES, "added"])
def test_log_key_cannot_change_a_source_in_a_snapshot(world, change):
    cited, uncited = two_versions(world), world.land("Mail is relayed through Lisbon.")
    trust = written(world, "trust.json", "trust_root")
    snapshot = written(world, "snapshot.jsonl", "export", "example")
    before = snapshot.read_bytes()
    alter = CHANGES.get(change, lambda held: {**held, "source": SOURCE})
    target = {"none": "", "added": uncited}.get(change, cited)
    data = b"".join(
        json.dumps(alter(record), ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
        if (record := json.loads(line)).get("uuid") == target
        else line
        for line in before.splitlines(keepends=True)
    )
    assert (data == before) == (change == "none")
    change_sets = json.loads(proof_of(snapshot).read_text())["change_sets"]
    world.close()
    saved(proof_of(snapshot), Forger(world).proof(data, change_sets))
    assert verdicts(saved(snapshot, data), trust) == {"valid" if change == "none" else "tampered"}
