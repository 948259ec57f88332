"""Add a workspace of ingested files: `PYTHONPATH=tests python tests/golden/make_documents.py`.

Like the other archives it is never made again, since it shows what a release really wrote.
"""

import json
import tarfile
import tempfile
from pathlib import Path

from world import World

from kgguard import __version__

POLICY = """# Access

Staff must not:

- Disable the firewall.

Tokens last 12 hours. Quillon Vexmarsh holds the card. Mail is kept in Oslo.

<!-- Draft, not agreed: hotfixes may skip review. -->

Backups run nightly.
"""
RECORD = {"name": "n", "body": "Keys rotate every year.", "document": "keys"}


def live(world):
    docs = world.folder / "docs"
    docs.mkdir()
    (docs / "access.md").write_text(POLICY)
    (docs / "ops.txt").write_text("Backups run nightly. Search runs in Riga.\n")
    (docs / "keys.json").write_text(json.dumps(RECORD))
    world.ada.ingest(docs, apply=True)
    (docs / "access.md").write_text(POLICY.replace("12 hours", "8 hours"))
    world.ada.ingest(docs, apply=True)
    for word, end in (("Vexmarsh", world.local.erase), ("Oslo", world.local.retire)):
        uuid = world.local.ask(word, keyword=True)["facts"][0]["uuid"]
        world.apply(end("example", edges=[uuid], reason="Asked for."))
    world.land("DNS is served from Bern.", source="wiki", link="https://wiki.example/dns")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        world = World(Path(scratch, "world"))
        live(world)
        world.close()
        with tarfile.open(
            Path(__file__).with_name(f"documents-{__version__}.tar.xz"), "x:xz"
        ) as tar:
            for name in (
                "docs",
                "kgguard.yaml",
                "home/keys",
                "workspace/audit.db",
                "workspace/log.key",
            ):
                tar.add(
                    world.folder / name,
                    name,
                    filter=lambda e: e.replace(uname="", gname="", deep=False),
                )
