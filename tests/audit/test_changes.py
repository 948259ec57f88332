"""No change to a receipt or a snapshot goes unnoticed, by either verifier."""

import json

import pytest
from audit.both import proof_of, proved, saved, verdicts
from audit.edits import edits
from audit.sample import FACT, FINANCE, SIBLING, WAITING, import_one_fact, written


def test_a_receipt_proves_who_approved_the_fact(sample):
    report = proved(sample.receipt, sample.trust)
    assert (report["fact"], report["status"], report["assurance"]) == (FACT, "current", "local")
    assert report["proposer"]["principal"] == "bo"
    assert [each["principal"] for each in report["approvals"]] == ["ada"]
    assert report["independence"] == "two-person"


def test_a_receipt_says_that_its_fact_has_ended(sample):
    report = proved(written(sample, "r.json", "receipt", sample.finance), sample.trust)
    assert (report["status"], report["independence"]) == ("ended", "unverified")


def test_a_receipt_reveals_no_other_fact_even_of_its_own_change_set(sample):
    text = sample.receipt.read_text()
    for word in ("Zanzibar", "Quokka", "Narwhal"):
        assert word in SIBLING + FINANCE + WAITING
        assert word not in text
    salts = [salt.hex() for (salt,) in sample.sql("SELECT salt FROM content")]
    assert [salt for salt in salts if salt in text] == [json.loads(text)["record"]["salt"]]


def test_every_change_to_a_receipt_is_refused(sample):
    receipt = json.loads(sample.witnessed.read_text())
    assert proved(saved(sample.receipt, receipt), sample.trust)["assurance"] == "witnessed"
    for place, edited in edits(receipt):
        assert "valid" not in verdicts(saved(sample.receipt, edited), sample.trust), place


def test_every_change_to_a_snapshots_proof_is_refused(sample):
    file = proof_of(sample.snapshot)
    proof = json.loads(file.read_text())
    saved(file, proof)
    assert proved(sample.snapshot, sample.trust)["facts"] == 1
    for place, edited in edits(proof):
        saved(file, edited)
        assert "valid" not in verdicts(sample.snapshot, sample.trust), place


def test_every_byte_of_a_snapshot_is_covered(world):
    import_one_fact(world)
    snapshot, trust = written(world, "s", "export", "example"), written(world, "t", "trust_root")
    assert proved(snapshot, trust)["facts"] == 1
    data = snapshot.read_bytes()
    changed = (data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in range(len(data)))
    for place, edited in enumerate((*changed, data[:-1], data + b"\n", b"")):
        assert verdicts(saved(snapshot, edited), trust) == {"tampered"}, place


def test_an_empty_snapshot_is_valid(world):
    trust = written(world, "t", "trust_root")
    assert proved(written(world, "s", "export"), trust)["records"] == 0


@pytest.mark.parametrize("name", ["receipt", "snapshot", "log"])
def test_evidence_from_another_log_is_refused(sample, world, name):
    other = written(world, "trust.json", "trust_root")
    assert verdicts(getattr(sample, name), other) == {"tampered"}
    same_id = {**json.loads(other.read_text()), "log": json.loads(sample.trust.read_text())["log"]}
    assert verdicts(getattr(sample, name), saved(other, same_id)) == {"tampered"}


def test_a_snapshot_passed_off_as_version_1_is_refused(sample):
    first, rest = sample.snapshot.read_bytes().split(b"\n", 1)
    header = {k: v for k, v in json.loads(first).items() if k not in ("sha256", "record_count")}
    saved(sample.snapshot, json.dumps({**header, "format_version": 1}).encode() + b"\n" + rest)
    assert verdicts(sample.snapshot, sample.trust) == {"tampered"}
    proof_of(sample.snapshot).unlink()
    assert verdicts(sample.snapshot, sample.trust) == {"unverifiable"}


def test_a_valid_receipt_cannot_stand_in_for_a_snapshot(sample):
    saved(sample.snapshot, sample.receipt.read_bytes())
    assert verdicts(sample.snapshot, sample.trust) == {"tampered"}
