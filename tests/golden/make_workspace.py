"""Add this release's golden workspace: `PYTHONPATH=tests python tests/golden/make_workspace.py`.

An archive is never made again, since it shows that what an old release wrote still works. Its keys
and tokens were made for it alone, and guard nothing.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

from audit.sample import Sample, cosign, written
from golden.make import GOLDEN, story
from world import World

from kgguard import Guard, __version__
from kgguard._store.indexes.entry_index import BLOCK

PASSPHRASE = "only for the golden workspace"
REJECTED = "Deploys run from a laptop."
NOTE = {"name": "runbook", "body": "Mail is relayed through Lisbon. DNS is served from Bern."}


def live(world, source):
    """Returns what a later release must find."""
    facts, _ = story(world, source)
    Guard.key_new("cy", passphrase=PASSPHRASE, env=world.env)
    (public,) = world.home.glob("keys/cy-*.pub")
    world.ada.principal_add("cy", roles=["approver"], groups=["example"], public_key=public)
    scout = world.enrol("scout", "reader", kind="agent")
    token, revoked = (world.ada.token_create("scout", expires="never") for _ in range(2))
    world.ada.token_revoke(revoked["id"])
    (world.folder / "note.json").write_text(json.dumps(NOTE))
    world.ada.ingest(world.folder / "note.json", apply=True)
    for n in range(2 * BLOCK + 40):
        scout.call("search_memory_facts", {"query": f"how long are invoices kept, {n}"})
    approved = world.local.propose("example", "Certificates renew every ninety days.")
    world.ada.approve(approved["proposed"])
    pending = world.local.propose("example", "Backups are tested on Fridays.")
    cosign(world)
    written(world, "trust.json", "trust_root")
    written(world, "receipt.json", "receipt", facts["revised"])
    written(world, "snapshot.jsonl", "export")
    written(world, "log.jsonl", "audit_export")
    written(world, "pack.zip", "audit_report")
    written(world, "backup.db", "backup")
    world.ada.audit_export(
        format="ocsf", output=world.folder / "siem.jsonl", cursor=world.folder / "siem.cursor"
    )
    exposure = world.ada.exposure(facts["revised"])["reads"]
    written(world, "checkpoint.txt", "checkpoint")
    return {
        **facts,
        "reads_of_revised": len(exposure),
        "rejected": REJECTED,
        "approved": approved["proposed"],
        "pending": pending["proposed"],
        "token": token["token"],
        "revoked_token": revoked["token"],
        "passphrase": PASSPHRASE,
        "report": world.ada.audit_verify(),
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        world = World(Path(scratch, "golden"))
        known = live(world, Sample(Path(scratch, "sample")))
        world.close()
        (world.folder / "known.json").write_text(json.dumps(known, indent=1))
        for spare in ("backup", "siem.jsonl"):
            (world.folder / spare).unlink()
        made = Path(scratch, "made")
        with tarfile.open(made, "w:xz", preset=9) as archive:
            archive.add(world.folder, ".", filter=anonymous)
        with made.open("rb") as new, (GOLDEN / f"workspace-{__version__}.tar.xz").open("xb") as out:
            shutil.copyfileobj(new, out)
