"""Each target takes a scratch folder, and gives its seeds and a function of one input."""

import json
import shutil
from contextlib import suppress

from audit.both import VECTORS, proof_of, reports, saved, standalone

import kgguard._features.evidence.offline  # noqa: F401 (loaded now, so that it is instrumented)
from kgguard._snapshot import parse_snapshot
from kgguard.audit import _sshsig
from kgguard.audit._encoding import canonical
from kgguard.audit._entry import Entry
from kgguard.audit._note import ED25519, Checkpoint, VerifierKey
from kgguard.errors import InvalidInput

TRUST = VECTORS / "trust.json"
ROOT = json.loads(TRUST.read_text())
RECEIPT = json.loads((VECTORS / "receipt-witnessed.json").read_text())
BODIES = (VECTORS / "log.jsonl").read_bytes().splitlines()[1:]


def vectors(pattern):
    return [file.read_bytes() for file in sorted(VECTORS.glob(pattern))]


def accepts(refusal, check, *arguments):
    try:
        check(*arguments)
    except refusal:
        return False
    return True


def agreeing(ours, theirs):
    def target(data):
        text = data.decode(errors="replace")
        assert accepts(ValueError, ours, text) == accepts(standalone.Refusal, theirs, text)

    return target


def both_valid(file, trust=TRUST):
    ours, theirs = reports(file, trust)
    assert (ours["verdict"] == "valid") == (theirs["verdict"] == "valid"), (ours, theirs)
    return ours["verdict"] == "valid"


def notes(scratch):
    def ours(text):
        note = Checkpoint.parse(text)
        assert str(note) == text
        note.check(VerifierKey.parse(ROOT["vkey"]))
        if len(note.signatures) != 1:
            raise ValueError

    def theirs(text):
        standalone.check_checkpoint(standalone.read_checkpoint(text), ROOT["vkey"])

    seeds = [each["checkpoint"].encode() for each in (RECEIPT, RECEIPT["witnessed"])]
    return seeds, agreeing(ours, theirs)


def vkeys(scratch):
    def ours(text):
        if VerifierKey.parse(text).algorithm != ED25519:
            raise ValueError

    seeds = [each.encode() for each in (ROOT["vkey"], *ROOT["witnesses"])]
    return seeds, agreeing(ours, standalone.read_vkey)


def signatures(scratch):
    entry = json.loads(BODIES[0])
    (key,) = (each["key"]["public"] for each in entry["statement"]["changes"] if "key" in each)
    message = canonical(entry["statement"])

    def ours(text):
        _sshsig.check(message, *text.partition("\n")[::2])

    def theirs(text):
        key, _, armoured = text.partition("\n")
        standalone.check_ssh_signature(armoured, standalone.read_ssh_key(key), message)

    return [f"{key}\n{entry['signature']}".encode()], agreeing(ours, theirs)


def entries(scratch):
    def target(data):
        seq = None
        with suppress(standalone.Refusal):
            seq = standalone.parse(data, "it").get("seq")
        ours = accepts(ValueError, Entry.parse, data)
        theirs = accepts(standalone.Refusal, standalone.read_entry, data, seq)
        # verify.py leaves the inside of a statement to its signature and to the roster's rules.
        assert ours == theirs or (theirs and "statement" in json.loads(data))

    return BODIES, target


def receipts(scratch):
    seeds = vectors("receipt*.json")
    listed = json.loads((VECTORS / "expected.json").read_text())
    valid = [each["file"] for each in listed if each["verdict"] == "valid"]
    genuine = [json.loads(vectors(name)[0]) for name in valid if name.startswith("receipt")]

    def target(data):
        if both_valid(saved(scratch / "receipt", data)):
            assert json.loads(data) in genuine

    return seeds, target


def proofs(scratch):
    snapshot = shutil.copyfile(VECTORS / "snapshot.jsonl", scratch / "snapshot")
    (seed,) = vectors("snapshot.jsonl.proof")

    def target(data):
        saved(proof_of(snapshot), data)
        if both_valid(snapshot):
            assert json.loads(data) == json.loads(seed)

    return [seed], target


def logs(scratch):
    return vectors("log*.jsonl"), lambda data: both_valid(saved(scratch / "log", data))


def packs(scratch):
    return vectors("*.zip"), lambda data: both_valid(saved(scratch / "pack", data))


def roots(scratch):
    receipt = VECTORS / "receipt-witnessed.json"
    return vectors("*trust.json"), lambda data: both_valid(receipt, saved(scratch / "root", data))


def snapshots(scratch):
    (signed,) = vectors("snapshot.jsonl")
    # With no totals in the header, a changed record is read rather than refused outright.
    loose = b'{"kind":"export","format_version":1}\n' + signed.partition(b"\n")[2]

    def target(data):
        with suppress(InvalidInput):
            parse_snapshot(data)
        with suppress(standalone.Refusal), saved(scratch / "snapshot", data).open("rb") as file:
            standalone.read_snapshot(file, [])

    return [signed, loose], target


TARGETS = {
    each.__name__: each
    for each in (notes, vkeys, signatures, entries, receipts, proofs, logs, packs, roots, snapshots)
}
