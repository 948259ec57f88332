"""A SQLite file to explore in Datasette."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlite_utils import Database

from kgguard._features.evidence.formats.rows import Logged, as_text, changes, row
from kgguard.errors import Failed

_BATCH = 200
_TEXT = ("time", "principal", "auth", "os_user", "via", "action", "operation", "group", "outcome")
_SIGNING = ("meaning", "printed_name", "proposal", "kind", "policy", "data", "hash")
# Each table's columns, primary key, and the tables that its columns point to.
_TABLES: dict[str, tuple[dict[str, Any], str | None, dict[str, str]]] = {
    "principals": ({"name": str, "entries": int, "first": str, "last": str}, "name", {}),
    "groups": ({"name": str, "entries": int}, "name", {}),
    "policies": ({"digest": str, "first_seq": int, "last_seq": int}, "digest", {}),
    "proposals": (
        {"id": str, "group": str, "kind": str, "proposer": str, "approvals": int, "last_step": str},
        "id",
        {"group": "groups", "proposer": "principals"},
    ),
    "entries": (
        {"seq": int, **dict.fromkeys(_TEXT, str), "signed": int, **dict.fromkeys(_SIGNING, str)},
        "seq",
        {
            "principal": "principals",
            "group": "groups",
            "policy": "policies",
            "proposal": "proposals",
        },
    ),
    "reasons": ({"seq": int, "reason": str}, None, {"seq": "entries"}),
    "served": ({"seq": int, "record": str}, None, {"seq": "entries"}),
    # An entry may rest on one from before the period, so `rests_on` is no foreign key.
    "basis": ({"seq": int, "rests_on": int}, None, {"seq": "entries"}),
    "changes": ({"seq": int, "op": str, "subject": str, "change": str}, None, {"seq": "entries"}),
}
_entry_values = itemgetter(*_TABLES["entries"][0])
_INDEXED = {"entries": ("time", "action", "outcome"), "reasons": ("reason",), "served": ("record",)}
_DERIVED = """
INSERT INTO principals SELECT principal, count(*), min(time), max(time) FROM entries GROUP BY 1;
INSERT INTO groups SELECT "group", count(*) FROM entries WHERE "group" NOT NULL GROUP BY 1;
INSERT INTO policies SELECT policy, min(seq), max(seq) FROM entries GROUP BY 1;
INSERT INTO proposals
SELECT proposal, "group", kind, max(CASE meaning WHEN 'proposed' THEN principal END),
  sum(meaning = 'approved'),
  (SELECT meaning FROM entries WHERE proposal = e.proposal ORDER BY seq DESC LIMIT 1)
FROM entries AS e WHERE proposal NOT NULL GROUP BY 1;
"""
_VIEWS = {
    "exposure": 'SELECT record, seq, time, principal, via, operation, "group" '
    "FROM served JOIN entries USING (seq) WHERE outcome = 'allow'",
    "signatures": 'SELECT seq, time, principal, printed_name, meaning, "group", proposal, kind '
    "FROM entries WHERE signed",
    "denials_by_reason": "SELECT ifnull(reason, 'denied') AS reason, count(*) AS denials, "
    "count(DISTINCT principal) AS principals, max(time) AS last FROM entries "
    "LEFT JOIN reasons USING (seq) WHERE outcome = 'deny' GROUP BY 1 ORDER BY 2 DESC",
    "reads_by_principal": 'SELECT principal, "group", '
    "sum(json_extract(data, '$.continues') IS NULL) AS reads, "
    "sum((SELECT count(*) FROM served WHERE served.seq = entries.seq)) AS records, "
    "max(time) AS last FROM entries WHERE action = 'read' AND outcome = 'allow' GROUP BY 1, 2",
    "activity_by_day": "SELECT substr(time, 1, 10) AS day, action, outcome, count(*) AS entries "
    "FROM entries GROUP BY 1, 2, 3",
}


def _rows(logged: Logged) -> Iterator[tuple[str, tuple[Any, ...]]]:
    entry, seq = logged.entry, logged.entry.seq
    yield "entries", _entry_values(row(logged))
    yield from (("reasons", (seq, each)) for each in entry.reasons)
    yield from (("served", (seq, each)) for each in entry.ids or ())
    yield from (("basis", (seq, each)) for each in entry.basis or ())
    for change in changes(entry):
        subject = change.get("principal") or change.get("group")
        yield "changes", (seq, change["op"], subject, as_text(change))


def _fill(db: Database, entries: Iterable[Logged], about: Mapping[str, object]) -> None:
    # The file is scratch until it is copied out, so it needs no journal.
    db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    db.table("export").insert(dict(about))
    for name, (columns, key, points_to) in _TABLES.items():
        keys = [(column, other, _TABLES[other][1] or "") for column, other in points_to.items()]
        db.table(name).create(columns, pk=key, foreign_keys=keys)
    rows = (each for logged in entries for each in _rows(logged))
    while batch := list(islice(rows, _BATCH)):
        with db.conn:
            for name in {name for name, _ in batch}:
                insert = f"INSERT INTO {name} VALUES ({', '.join('?' * len(_TABLES[name][0]))})"
                db.conn.executemany(insert, (values for table, values in batch if table == name))
    db.index_foreign_keys()
    for name, indexed in _INDEXED.items():
        for column in indexed:
            db.table(name).create_index([column])
    db.executescript(_DERIVED)
    for name, query in _VIEWS.items():
        db.create_view(name, query)
    db.conn.commit()


def chunks(entries: Iterable[Logged], about: Mapping[str, object], near: Path) -> Iterator[bytes]:
    """The file's bytes. It is built in the folder `near`, since /tmp may be memory."""
    with TemporaryDirectory(prefix=".kgguard-", suffix=".tmp", dir=near) as scratch:
        path = Path(scratch, "export.db")
        try:
            with closing(Database(sqlite3.connect(path), execute_plugins=False)) as db:
                _fill(db, entries, about)
        except sqlite3.OperationalError as error:
            raise Failed(
                f"cannot build the SQLite file ({error}); check the free space on its disk"
            ) from None
        with path.open("rb") as file:
            yield from iter(partial(file.read, 1 << 16), b"")
