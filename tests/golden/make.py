"""Make the golden ledger and audit/vectors again: `PYTHONPATH=tests python tests/golden/make.py`.

Only before a format's release: afterwards these files show that old evidence still verifies.
The keys are made afresh and thrown away.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from audit.both import VECTORS, proof_of, saved
from audit.forger import Forger
from audit.sample import Sample, cosign, written
from auth.passkeys.insider import forged_receipt
from authenticator import Authenticator
from features.evidence.packs import rezipped
from kernel.samples import settle
from world import World

from kgguard.audit._log_export import hidden_line
from kgguard.audit._merkle import leaf_hash

GOLDEN = Path(__file__).parent


def story(world, source):
    """One of each kind of entry. Returns the UUIDs of three of its facts, and the first root."""
    bo = world.enrol("bo", "proposer", "approver")
    bot = world.enrol("bot", "reader", "proposer", kind="agent")
    old = world.land("Invoices are kept for five years.", by="bot")
    passkey = Authenticator().enrol(world.ada, world.ada, "Laptop")
    revision = bo.propose(
        "example", "Invoices are kept for a decade.", operation="revise", supersedes=old
    )
    passkey.decide(world.ada, "approved", revision["proposed"], "The schedule says so.")
    world.ada.drain(apply=True)
    fact = revision["fact_uuids"][0]
    world.ada.passkey_revoke(passkey.fingerprint)
    bo.reject(bot.propose("example", "Deploys run from a laptop.")["proposed"], reason="Hearsay")
    bot.ask("invoices")
    assert world.kg("ask", "payroll", "--group", "finance", "--as", "bot").exit
    world.ada.trust_add(source.trust)
    world.ada.restore(source.snapshot, apply=True)
    world.ada.trust_remove(json.loads(source.trust.read_text())["log"])
    settle(world, auto_approve=[{"fact_type": "live-finding", "require": "said"}])
    ruled = bot.propose("example", "The queue is empty.", fact_type="live-finding", said="It is.")
    world.ada.drain(apply=True)
    world.ada.token_revoke(world.ada.token_create("bot")["id"])
    world.ada.token_create("bot")
    private = world.land("The night porter is off sick.")
    world.ada.hold_add("example", reason="Inquiry", edge=ruled["fact_uuids"][0])
    world.ada.hold_add("finance", reason="Inquiry")
    world.ada.hold_release("finance", reason="Closed")
    world.apply(bot.erase("example", edges=[private], reason="Asked for"))
    first_root = written(world, "first-trust.json", "trust_root")
    bo.key_rotate(no_passphrase=True)
    world.ada.key_rotate(log=True)
    backup = written(world, "backup", "backup")
    world.land("Alerts page the duty engineer.")
    world.ada.go_back(backup, reason="Disk failure", apply=True)
    world.close()
    world.ada.key_recover("bo", no_passphrase=True)
    world.ada.principal_revoke("bot")
    world.ada.policy_activate(default=True)
    world.local.propose("finance", "Budgets are set in March.")
    return {"revised": fact, "held": ruled["fact_uuids"][0], "erased": private}, first_root


def golden(world, source):
    facts, first_root = story(world, source)
    cosign(world)
    files = [
        first_root,
        written(world, "trust.json", "trust_root"),
        written(world, "receipt.json", "receipt", facts["revised"]),
        written(world, "snapshot.jsonl", "export"),
        world.folder / "snapshot.jsonl.proof",
        written(world, "log.jsonl", "audit_export"),
        written(world, "pack.zip", "audit_report"),
        written(world, "checkpoint.txt", "checkpoint"),
    ]
    for file in files:
        shutil.copyfile(file, GOLDEN / file.name)
    (GOLDEN / "audit.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(world.ledger)) as db:
        db.execute("VACUUM INTO ?", (str(GOLDEN / "audit.db"),))


def vectors(sample, other):
    shutil.rmtree(VECTORS, ignore_errors=True)
    VECTORS.mkdir()
    expected = []

    def add(name, verdict, why, data=None, proof=None, trust="trust.json", **more):
        if data is not None:
            saved(VECTORS / name, data)
        if proof is not None:
            saved(proof_of(VECTORS / name), proof)
        expected.append({"file": name, "trust": trust, "verdict": verdict, "why": why, **more})

    shutil.copyfile(sample.trust, VECTORS / "trust.json")
    shutil.copyfile(written(other, "root", "trust_root"), VECTORS / "other-trust.json")
    receipt, log = json.loads(sample.receipt.read_text()), sample.log.read_bytes()
    data, proof = sample.snapshot.read_bytes(), proof_of(sample.snapshot).read_bytes()
    witnessed, partial = sample.witnessed.read_bytes(), sample.partial.read_bytes()
    add("receipt.json", "valid", "as issued", receipt, assurance="local")
    add("receipt-witnessed.json", "valid", "cosigned", witnessed, assurance="witnessed")
    add("snapshot.jsonl", "valid", "holds an ended fact", data, proof, assurance="witnessed")
    add("log.jsonl", "valid", "whole", log, hidden=0)
    add("log-partial.jsonl", "valid", "one group", partial, hidden=partial.count(b'{"leaf"'))
    for name in ("receipt.json", "snapshot.jsonl", "log.jsonl"):
        add(name, "tampered", "of another log", trust="other-trust.json")
    add("receipt-reworded.json", "tampered", "another fact", {**receipt, "fact": "Forged."})
    add("receipt-ended.json", "tampered", "another status", {**receipt, "status": "ended"})
    add("receipt-v2.json", "unverifiable", "unknown version", {"type": "kgguard/receipt/v2"})
    add("snapshot-edited.jsonl", "tampered", "one word", data.replace(b"Quokka", b"Wombat"), proof)
    add("snapshot-alone.jsonl", "unverifiable", "no proof", data)
    lines = log.splitlines(keepends=True)
    add("log-cut.jsonl", "tampered", "cut tail", b"".join(lines[:4]), first_bad_seq=3)
    last = [line for line in partial.splitlines() if b'"operation":"receipt"' in line][-1]
    hidden = partial.replace(last, hidden_line(json.loads(last)["seq"], leaf_hash(last)))
    add("log-hidden.jsonl", "tampered", "hides an entry that the log showed", hidden)
    pack = written(sample, "pack.zip", "audit_report", groups=["example"])
    add("pack.zip", "valid", "one group", pack.read_bytes(), assurance="witnessed", facts=2)
    add("pack.zip", "tampered", "of another log", trust="other-trust.json")
    add("pack-edited.zip", "tampered", "another report", rezipped(pack, {"report.html": b"Clean."}))
    add("pack-added.zip", "tampered", "a fifth member", rezipped(pack, {"notes.txt": b"Approved."}))
    add("pack-cut.zip", "unverifiable", "cut short", pack.read_bytes()[:2000])
    for how, why in {
        "no_approval": "applied with no approval",
        "log_key": "the approval is signed by the log's key",
        "revoked_after": "the approver was revoked before the application",
    }.items():
        sample.reset()
        forger = Forger(sample)
        name = f"receipt-insider-{how.replace('_', '-')}.json"
        add(name, "tampered", why, forger.receipt(forger.land(how)))
    sample.reset()
    for algorithm in ("ES256", "EdDSA", "RS256"):
        passkey = Authenticator(algorithm).enrol(sample.ada, sample.ada)
        batch = [sample.local.propose("example", f"{algorithm} signs lot {n}.") for n in "ABC"]
        passkey.decide(sample.ada, "approved", [each["proposed"] for each in batch])
        sample.ada.drain(apply=True)
        signed = sample.ada.receipt(batch[1]["fact_uuids"][0])
        add(f"receipt-passkey-{algorithm.lower()}.json", "valid", "one of a batch", signed)
    unverified = forged_receipt(sample, passkey, flags=1)
    add("receipt-passkey-unverified.json", "tampered", "the user was not verified", unverified)
    (VECTORS / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sample, world = Sample(Path(scratch, "sample")), World(Path(scratch, "golden"))
        golden(world, sample)
        vectors(sample, world)
        world.close()
