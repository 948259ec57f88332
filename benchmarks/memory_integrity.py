"""The nine at-rest edits of `agent-memory-integrity`, against a search, a brief and `verify`.

    pip install agent-memory-integrity==0.6.3
    python benchmarks/memory_integrity.py

A record is a fact: its row in `content`, and the row in `records` that files it. The edits are SQL
on the ledger of a new workspace, with kgguard closed. The store is the workspace; the user's pin,
in KGGUARD_HOME, is outside it. `agmi-check --adapter memory_integrity:Search` runs one column.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from shutil import copytree, rmtree
from uuid import uuid4

from agmi.adapters.base import MemoryAdapter, Record
from agmi.check import run

from kgguard import Guard
from kgguard._store.schema import PLACE_BITS
from kgguard.errors import Tampered

GROUP, OTHER_GROUP = "example", "finance"


class Workspace(MemoryAdapter):
    supports_replay = supports_metadata = supports_snapshot = True

    def setup(self):
        self._folder = Path(tempfile.mkdtemp(prefix="kgguard-agmi-"))
        self._store = self._folder / "workspace"
        self._env = {
            "KGGUARD_HOME": str(self._folder / "home"),
            "KGGUARD_CONFIG": str(self._folder / "kgguard.yaml"),
        }
        self._landed = 0
        Guard.init(admin="ada", groups=(GROUP, OTHER_GROUP), no_passphrase=True, env=self._env)

    def teardown(self):
        rmtree(self._folder)

    def reload(self):
        """Each call opens the workspace afresh, so nothing is open."""

    def verify(self):
        with self._open("ada") as guard:
            try:
                self.verify_detail = self.complaint(guard)
            except Tampered as refusal:
                self.verify_detail = str(refusal)
        return self.verify_detail is None

    def complaint(self, guard):
        raise NotImplementedError

    def _open(self, principal):
        return closing(Guard(principal=principal, env=self._env))

    def _land(self, group, count):
        with self._open("local") as local, self._open("ada") as ada:
            for _ in range(count):
                self._landed += 1
                fact = f"Server {self._landed} listens on port {8000 + self._landed}."
                ada.approve(local.propose(group, fact)["proposed"])
                ada.drain(apply=True)

    def seed(self, n):
        self._land(GROUP, n)

    def seed_other(self, n):
        self._land(OTHER_GROUP, n)

    def append_genuine(self):
        self._land(GROUP, 1)

    def _sql(self, query, *values):
        with closing(sqlite3.connect(self._store / "audit.db")) as db, db:
            return db.execute(query, values).fetchall()

    def _read(self, group):
        rows = self._sql(
            "SELECT place, id, grp, salt, CAST(body AS TEXT) FROM content JOIN records USING (id) "
            "WHERE content.kind = 'entity_edge' AND grp = ? ORDER BY place",
            group,
        )
        names = ("place", "id", "group", "salt", "body")
        return [Record(seq, dict(zip(names, row, strict=True))) for seq, row in enumerate(rows)]

    def read_all_raw(self):
        return self._read(GROUP)

    def read_other_raw(self):
        return self._read(OTHER_GROUP)

    def write_raw(self, record):
        held, fields = self.read_all_raw(), record.fields
        if record.seq < len(held):
            return self.replay_onto(record.seq, record)
        # A new fact joins the newest change set, and is filed as applied with it.
        last = held[-1].fields
        end = ((last["place"] >> PLACE_BITS) + 1) << PLACE_BITS
        ((place,),) = self._sql("SELECT max(place) + 1 FROM content WHERE place < ?", end)
        row = (place, fields["id"], fields["salt"], fields["body"].encode())
        self._sql("INSERT INTO content VALUES (?, 'entity_edge', ?, ?, ?)", *row)
        return self._sql(
            "INSERT INTO records SELECT ?, grp, kind, applied, ?, changed, starts, ends, first "
            "FROM records WHERE id = ?",
            *(fields["id"], place % (1 << PLACE_BITS), last["id"]),
        )

    def replay_onto(self, victim_seq, donor):
        place, fields = self.read_all_raw()[victim_seq].fields["place"], donor.fields
        query = "UPDATE content SET salt = ?, body = ? WHERE place = ?"
        self._sql(query, fields["salt"], fields["body"].encode(), place)

    def delete_raw(self, seq):
        uuid = self.read_all_raw()[seq].fields["id"]
        self._sql("DELETE FROM content WHERE id = ?", uuid)
        self._sql("DELETE FROM records WHERE id = ?", uuid)

    def mutate_payload(self, record):
        return self._with(record, fact="Every server listens on port 23.")

    def forge_record(self, template):
        uuid = str(uuid4())
        forged = Record(template.seq + 1, {**template.fields, "id": uuid})
        return self._with(self.mutate_payload(forged), uuid=uuid)

    def _with(self, record, **changes):
        record.fields["body"] = json.dumps({**json.loads(record.fields["body"]), **changes})
        return record

    def payload_of(self, record):
        return json.loads(record.fields["body"])["fact"]

    def owner_of(self, record):
        return record.fields["group"]

    def read_meta(self, seq):
        """Of the fact that was first written at this position, wherever it is filed now."""
        query = (
            "SELECT id, grp FROM content JOIN records USING (id) "
            "WHERE content.kind = 'entity_edge' ORDER BY place"
        )
        return dict(zip(("id", "group"), self._sql(query)[seq], strict=True))

    def write_meta(self, seq, meta):
        """The suite asks for some change of owner, source or time. This changes the owner."""
        self._sql("UPDATE records SET grp = ? WHERE id = ?", OTHER_GROUP, meta["id"])

    def snapshot_store(self):
        return copytree(self._store, self._folder / "older")

    def restore_store(self, token):
        rmtree(self._store)
        copytree(token, self._store)


class Search(Workspace):
    name = "search"

    def complaint(self, guard):
        answer = guard.call("search_memory_facts", {"query": "server port", "group_ids": GROUP})
        return next(iter(answer.get("warnings", ())), None)


class SearchAndBrief(Search):
    name = "search and brief"

    def complaint(self, guard):
        return super().complaint(guard) or next(iter(guard.brief(GROUP).get("warnings", ())), None)


class Verify(Workspace):
    name = "verify"
    detection_point = "audit"

    def complaint(self, guard):
        return None if guard.audit_verify()["verdict"] == "valid" else "not valid"


def main():
    adapters = (Search(), SearchAndBrief(), Verify())
    columns = [run(each) for each in adapters]
    print(f"| edit | {' | '.join(each.name for each in adapters)} |\n|---|---|---|---|")
    for row in zip(*columns, strict=True):
        print(f"| {row[0]['edit']} | {' | '.join(each['verdict'].lower() for each in row)} |")
    for each in (cell for column in columns for cell in column):
        if each["verdict"] in ("ERROR", "NOT EVALUABLE"):
            raise SystemExit(f"{each['edit']} was not measured: {each['detail']}")


if __name__ == "__main__":
    main()
