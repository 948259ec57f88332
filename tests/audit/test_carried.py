"""Only the admin who went back may carry a step, only at once, and never to add a fact."""

import pytest
from audit.both import proof_of, saved, verdicts
from audit.carried_forgeries import WAYS, Carrier
from store.insider import Insider

from kgguard.errors import Tampered

FACT = "Billing stores invoices in PostgreSQL."


@pytest.fixture
def trust(world):
    world.enrol("bo", "admin", groups=["*"])
    world.uuid = world.land(FACT)
    world.ada.trust_root(output=world.folder / "trust.json")
    world.close()
    return world.folder / "trust.json"


@pytest.mark.parametrize("how", [each for each in WAYS if each != "a fact"])
def test_both_verifiers_accept_only_the_steps_that_a_rollback_signed_for(world, trust, how):
    forger = Carrier(world)
    forger.go_back(how)
    log = saved(world.folder / "log.jsonl", forger.exported_log())
    assert verdicts(log, trust) == {"valid" if how == "honest" else "tampered"}


def test_no_receipt_or_snapshot_rests_on_a_carried_fact(world, trust):
    forger = Carrier(world)
    applied = forger.go_back("a fact")
    receipt = saved(world.folder / "receipt.json", forger.receipt(applied))
    data, proof = forger.snapshot(applied)
    saved(proof_of(snapshot := saved(world.folder / "snapshot.jsonl", data)), proof)
    for file in (receipt, snapshot):
        assert verdicts(file, trust) == {"tampered"}
        with pytest.raises(Tampered, match="adds no fact"):
            world.local.audit_check(file, trust=trust)


def test_a_ledger_cut_short_of_its_carried_steps_answers_nothing(world, trust):
    world.ada.backup(backup := world.folder / "backup.db")
    world.apply(world.local.retire("example", edges=[world.uuid], reason="No longer true."))
    seq = world.ada.go_back(backup, reason="A drill.", apply=True)["audit_seq"]
    world.close()
    forger = Carrier(world)
    forger.cut(seq + 1)
    forger.sign_as(forger.entries[seq]["statement"]["changes"][0]["vkey"], forger._key)
    note = forger._note()
    world.sql("UPDATE head SET checkpoint = ?", note)
    elsewhere = {"KGGUARD_HOME": str(world.folder / "new-home")}
    for words in (("ask", "invoices"), ("audit", "verify", "--trust", trust)):
        ran = world.kg(*words, **elsewhere)
        assert ran.exit == 8
        assert "steps that its rollback carries" in ran.stdout + ran.stderr


def test_the_logs_key_cannot_put_an_ending_in_the_recovery_record(world, trust):
    world.ada.backup(backup := world.folder / "backup.db")
    waiting = world.local.retire("example", edges=[world.uuid], reason="Nobody agreed.")
    world.close()
    insider = Insider(world)
    proposal = insider.find("proposed", waiting["proposed"])
    approval = insider.step("approved", proposal, "ada", insider.signer)
    applied = insider.step("applied", proposal, "local", approvals=[approval])
    insider.commit()
    # The record follows the ledger, and holds the forgery under a true checkpoint.
    assert world.kg("status").exit == 0
    kept = b"".join(path.read_bytes() for path in (world.home / "recovery").glob("*/*.json"))
    assert f'"seq":{applied["seq"]}'.encode() in kept
    for lost in (False, True):
        if lost:
            world.ledger.unlink()
        planned = world.kg("backup", "--restore", backup, "--reason", "lost", "--as", "ada").json
        assert (planned["ended_again"], planned["record"]["whole"]) == (0, False)
