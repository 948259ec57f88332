"""Old and new trust roots as keys change, and witnesses."""

import json

import pytest
from audit.both import proved, saved, verdicts
from audit.forger import Forger
from audit.sample import cosign, written


def evidence(world, uuid, name):
    return [
        written(world, f"{name}-receipt", "receipt", uuid),
        written(world, f"{name}-snapshot", "export"),
        written(world, f"{name}-log", "audit_export"),
    ]


@pytest.mark.parametrize("event", ["log_key", "rotation", "recovery", "revocation"])
def test_old_and_new_roots_accept_old_and_new_evidence(sample, event):
    uuid = sample.waiting["fact_uuids"][0]
    sample.guard("bo").approve(sample.waiting["proposed"])
    sample.ada.drain(apply=True)
    old = evidence(sample, uuid, "old")
    {
        "log_key": lambda: sample.ada.key_rotate(log=True),
        "rotation": lambda: sample.guard("bo").key_rotate(no_passphrase=True),
        "recovery": lambda: sample.ada.key_recover("bo", no_passphrase=True),
        "revocation": lambda: sample.ada.principal_revoke("bo"),
    }[event]()
    new = evidence(sample, uuid, "new")
    for trust in (sample.trust, written(sample, "new-trust", "trust_root")):
        assert [proved(file, trust)["checked"] for file in old + new] == [
            *("receipt", "snapshot", "log") * 2
        ]
        (approval,) = proved(new[0], trust)["approvals"]
        assert (approval["principal"], approval["key_made_by"]) == ("bo", "self")


def test_only_a_new_root_refuses_what_a_retired_log_key_signs(sample):
    thief = Forger(sample)
    sample.ada.key_rotate(log=True)
    new = written(sample, "new-trust", "trust_root")
    sample.close()
    saved(sample.receipt, thief.receipt(thief.land("honest")))
    saved(sample.log, thief.exported_log())
    for file in (sample.receipt, sample.log):
        assert verdicts(file, sample.trust) == {"valid"}
        assert verdicts(file, new) == {"tampered"}


def test_a_rollback_is_reported_and_a_new_root_refuses_the_history_given_up(sample):
    backup = written(sample, "backup", "backup")
    lost = evidence(sample, sample.land("Alerts page the duty engineer."), "lost")
    seq = sample.ada.go_back(backup, reason="Disk failure", apply=True)["audit_seq"]
    sample.close()
    new = written(sample, "new-trust", "trust_root")
    for file in evidence(sample, sample.fact, "after"):
        assert proved(file, sample.trust)["rollbacks"] == proved(file, new)["rollbacks"] == [seq]
    for file in lost:
        assert verdicts(file, sample.trust) == {"valid"}
        assert verdicts(file, new) == {"tampered"}
    assert proved(sample.receipt, new)["rollbacks"] == []


def test_only_a_witness_of_the_trust_root_raises_the_assurance(sample):
    root = json.loads(sample.trust.read_text())
    del root["witnesses"]
    plain = saved(sample.folder / "plain", root)
    for file in (sample.witnessed, sample.snapshot):
        assert proved(file, sample.trust)["assurance"] == "witnessed"
        assert proved(file, plain)["assurance"] == "local"


def test_a_fact_applied_after_the_last_cosignature_is_not_witnessed(sample):
    uuid = sample.land("Alerts page the duty engineer.")
    assert proved(written(sample, "r", "receipt", uuid), sample.trust)["assurance"] == "local"
    cosign(sample)
    assert proved(written(sample, "r", "receipt", uuid), sample.trust)["assurance"] == "witnessed"


def test_a_damaged_anchor_does_not_spoil_new_receipts(sample):
    cosign(sample, stated_time=1)
    receipt = written(sample, "r", "receipt", sample.fact)
    assert proved(receipt, sample.trust)["assurance"] == "local"


def test_a_false_cosignature_is_tampered_though_the_log_vouches_for_it(sample, monkeypatch):
    cosign(sample, stated_time=1)
    monkeypatch.setattr("kgguard._features.evidence.proofs.cosigned", lambda *_: [])
    assert verdicts(written(sample, "r", "receipt", sample.fact), sample.trust) == {"tampered"}
