"""The log's key alone cannot make a proof of what nobody approved."""

import json

import pytest
from audit.both import proof_of, proved, saved, verdicts
from audit.forger import FORGERIES, Forger
from audit.sample import WAITING, import_one_fact, written
from store.insider import own_key


def forged(sample, how):
    forger = Forger(sample)
    applied = forger.land(how)
    saved(sample.receipt, forger.receipt(applied))
    data, proof = forger.snapshot(applied)
    saved(proof_of(saved(sample.snapshot, data)), proof)
    return sample.receipt, sample.snapshot, saved(sample.log, forger.exported_log())


def test_the_forgeries_here_lack_only_the_approvers_consent(sample):
    receipt, snapshot, log = (proved(file, sample.trust) for file in forged(sample, "honest"))
    assert (receipt["fact"], snapshot["facts"], log["hidden"]) == (WAITING, 1, 0)


@pytest.mark.parametrize("how", FORGERIES)
def test_log_key_cannot_forge_a_receipt_a_snapshot_or_a_log(sample, how):
    for file in forged(sample, how):
        assert verdicts(file, sample.trust) == {"tampered"}, file.name


def test_a_proposer_cannot_prove_an_approval_of_their_own(sample):
    own = sample.guard("bo").propose("example", "Alerts page the duty engineer.")["proposed"]
    forger = Forger(sample)
    proposal = forger.find("proposed", own)
    approval = forger.step("approved", proposal, "bo", own_key(sample, "bo"))
    receipt = forger.receipt(forger.step("applied", proposal, "local", approvals=[approval]))
    for claim in ("two-person", "single-person"):
        saved(sample.receipt, {**receipt, "independence": claim})
        assert verdicts(sample.receipt, sample.trust) == {"tampered"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"", b""),
        (b'"count":1', b'"count":true'),
        (b'"count":1', b'"count":1.0'),
        (b"forwards", b"discards"),
        (b'"expired_at":"2', b'"expired_at":"3'),
        (b'"invalid_at":"2', b'"invalid_at":"3'),
    ],
)
def test_log_key_cannot_alter_a_fact_under_cover_of_its_ending(world, old, new):
    import_one_fact(world)
    world.apply(world.local.retire("example", reason="Moved", edges=["fwd"]))
    snapshot, trust = written(world, "s", "export", "example"), written(world, "t", "trust_root")
    data = snapshot.read_bytes().replace(old, new)
    change_sets = json.loads(proof_of(snapshot).read_text())["change_sets"]
    saved(proof_of(saved(snapshot, data)), Forger(world).proof(data, change_sets))
    assert verdicts(snapshot, trust) == {"tampered" if old else "valid"}


def test_log_key_cannot_prove_one_proposal_applied_twice(sample):
    forger = Forger(sample)
    first = forger.land("honest")
    again = forger.replay(first)
    forger.ignored.add(again["seq"])
    data, proof = forger.snapshot(first)
    items = proof["change_sets"][0]["items"]
    leaves = [each.leaf().hex() for each in forger.content[first["basis"][0]]]
    halves = [
        {"applied": first["seq"], "items": items[:2] + leaves[2:]},
        {"applied": again["seq"], "items": leaves[:2] + items[2:]},
    ]
    saved(proof_of(saved(sample.snapshot, data)), forger.proof(data, halves))
    assert verdicts(sample.snapshot, sample.trust) == {"tampered"}
    assert verdicts(saved(sample.log, forger.exported_log()), sample.trust) == {"tampered"}


@pytest.mark.parametrize(
    "fields", [{"data": {"n": 1.5}}, {"data": {"é": 1}}, {"nonce": "0"}, {"control": 0}], ids=str
)
def test_log_key_cannot_export_an_entry_outside_the_format(sample, fields):
    forger = Forger(sample)
    forger.append().update(fields)
    forger.append(control=forger.entries[-2]["control"])
    assert verdicts(saved(sample.log, forger.exported_log()), sample.trust) == {"tampered"}


def test_log_key_cannot_rewrite_what_a_signer_had_seen(sample):
    forger = Forger(sample)
    forger.entries[forger.find("applied")["seq"] - 1]["via"] = "mcp"
    assert verdicts(saved(sample.log, forger.exported_log()), sample.trust) == {"tampered"}
