"""Add the vectors of carried steps: `PYTHONPATH=tests python tests/audit/make_carried_vectors.py`.

They are never made again, since verifiers elsewhere are tested against these bytes.
"""

import json
import tempfile
from pathlib import Path

from audit.both import VECTORS, saved
from audit.carried_forgeries import Carrier
from world import World

FORGED = {
    "the log's key": ("log-key", "the log's key signed the carried steps in the admin's name"),
    "left out": ("left-out", "two of the steps that its rollback carries are missing"),
    "a fact": ("fact", "its fact is in a carried change set"),
}


def honest(world):
    file = world.folder / "billing.md"
    file.write_text("Invoices are kept for a year. Tokens last 12 hours. Quillon holds the card.\n")
    world.ada.ingest(file, apply=True)
    retired, erased = (
        world.local.ask(word, keyword=True)["facts"][0]["uuid"] for word in ("Tokens", "Quillon")
    )
    world.ada.backup(world.folder / "backup.db")
    world.apply(world.local.retire("example", edges=[retired], reason="No longer true."))
    world.apply(world.local.erase("example", edges=[erased], reason="Asked to."))
    world.ada.go_back(world.folder / "backup.db", reason="The disk failed.", apply=True)
    world.ada.trust_root(output=VECTORS / "carried-trust.json")
    world.ada.export(output=VECTORS / "carried-snapshot.jsonl")
    world.ada.audit_export(VECTORS / "carried-log.jsonl")
    world.ada.audit_report(VECTORS / "carried-pack.zip")
    world.close()
    why = "a rollback carries an ending and an erasure"
    for name in ("snapshot.jsonl", "log.jsonl", "pack.zip"):
        yield f"carried-{name}", "carried-trust.json", "valid", why


def forged(world):
    world.enrol("bo", "admin", groups=["*"])
    world.land("Invoices are kept for a year.")
    world.ada.trust_root(output=VECTORS / "carried-forged-trust.json")
    world.close()
    ledger = world.ledger.read_bytes()
    for how, (name, why) in FORGED.items():
        world.ledger.write_bytes(ledger)
        forger = Carrier(world)
        applied = forger.go_back(how)
        if how == "a fact":
            file = saved(VECTORS / f"carried-receipt-{name}.json", forger.receipt(applied))
        else:
            file = saved(VECTORS / f"carried-log-{name}.jsonl", forger.exported_log())
        yield file.name, "carried-forged-trust.json", "tampered", why


if __name__ == "__main__":
    expected = json.loads((VECTORS / "expected.json").read_text())
    assert not (VECTORS / "carried-trust.json").exists()
    with tempfile.TemporaryDirectory() as folder:
        for make in (honest, forged):
            for row in make(World(Path(folder) / make.__name__)):
                expected.append(dict(zip(("file", "trust", "verdict", "why"), row, strict=True)))
    (VECTORS / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
