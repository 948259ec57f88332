"""A graphiti-local installation's files, and a user who runs kgguard beside them."""

import json
import os
from contextlib import chdir
from types import SimpleNamespace

import snapshot_files
from world import World

TIME = "2026-02-01T10:00:00+00:00"
FACT = "Billing stores invoices in PostgreSQL 16."


def item(number, text, **fields):
    return {
        "id": f"proposal-{number:012x}",
        "created_at": TIME,
        "domain": "example",
        "fact_type": "source-fact",
        "provenance": "runbook",
        "operation": "assert",
        "text": text,
        "supersedes": "",
        "status": "pending",
        **fields,
    }


def approved(number, text, **fields):
    decided = {"decided_at": TIME, "decided_by": "old-reviewer", "approved_digest": "sha256:00"}
    return item(number, text, status="approved", **decided, **fields)


def rejected(number, text, reason="No source.", **fields):
    return item(number, text, status="rejected", decided_at=TIME, reason=reason, **fields)


class OldHome(World):
    def __init__(self, folder):
        self.folder = folder
        self.old_config = folder / "config" / "falkordb.yaml"
        self.old_workspace = folder / "workspace"
        self.config = folder / "kgguard.yaml"
        self.workspace = folder / "kgguard-workspace"
        self.ledger = self.workspace / "audit.db"
        self.home = folder / "home"
        self.env = {"KGGUARD_HOME": str(self.home)}
        self._guards, self._others = {}, []
        self.old_config.parent.mkdir(parents=True)
        self.old_workspace.mkdir()
        self.old_config.write_text("graph:\n  groups: [example]\n")
        self.graph(snapshot_files.story("fact", FACT))

    def graph(self, records):
        self.snapshot = snapshot_files.write(SimpleNamespace(folder=self.folder), records)

    def queue(self, pending=(), archive=()):
        for name, items in (("pending", pending), ("archive", archive)):
            lines = (each if isinstance(each, str) else json.dumps(each) for each in items)
            (self.old_workspace / f"{name}.jsonl").write_text("".join(f"{n}\n" for n in lines))

    def kg(self, *words, **env):
        with chdir(self.folder):
            return super().kg(*words, **env)

    def migrate(self, *words, **env):
        snapshot = ("--snapshot", self.snapshot) if self.snapshot else ()
        new = ("--admin", "ada", "--no-passphrase")
        return self.kg("migrate", self.old_config, *snapshot, *new, *words, **env)

    def old_bytes(self):
        return contents(self.old_config.parent, self.old_workspace)

    def listed(self, command="list"):
        (items,) = (v for v in self.kg("workspace", command).json.values() if isinstance(v, list))
        return {int(each["id"][-12:], 16): each for each in items}

    def answers(self, query, *words, **env):
        return [each["fact"] for each in self.kg("ask", query, *words, **env).json["facts"]]


def contents(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {os.fspath(path): path.is_file() and path.read_bytes() for path in paths}
