"""Whether a copy of the ledger holds erased text: a backup, or what a rollback or a move left."""

import sqlite3
from bisect import bisect_left
from contextlib import closing
from functools import cache
from pathlib import Path

import orjson

from kgguard._features.erasure.leftovers.traces import Traces
from kgguard._store.schema import PLACE_BITS, place
from kgguard._store.sql import Db
from kgguard._store.view import ITEM_COLUMNS
from kgguard.audit._content import Item

MAGIC = b"SQLite format 3\0"


def ledger_holds(path: Path, traces: Traces) -> bool | None:
    """None if the database is no ledger. One too damaged to query is searched as bytes."""
    try:
        # Immutable, so that looking makes no side file. Those that exist are judged by themselves.
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as copy:
            tables = {name for (name,) in copy.execute("SELECT name FROM sqlite_master")}
            if not {"entries", "content", "head"} <= tables:
                return None
            return _has_erased_items(copy, traces) or _has_them_elsewhere(copy, traces)
    except (sqlite3.Error, ValueError):
        with path.open("rb") as file:
            return traces.in_bytes(file, by_id=True)


def _item(db: Db, at: int) -> Item | None:
    row = db.execute(f"SELECT {ITEM_COLUMNS} FROM content WHERE place = ?", (at,)).fetchone()
    return Item(*row) if row else None


def _entry(db: Db, seq: int) -> bytes:
    row = db.execute("SELECT CAST(body AS BLOB) FROM entries WHERE seq = ?", (seq,)).fetchone()
    return bytes(row[0]) if row and row[0] else b""


def _has_erased_items(copy: Db, traces: Traces) -> bool:
    """The ledger keeps each erased item's commitment, which only that very item opens."""
    for erasure in traces.erasures:
        at = place(erasure.seq, erasure.item)
        theirs = _item(copy, at)
        if theirs and not theirs.erased:
            ours = _item(traces.view.db, at)
            if ours and ours.commitment() == theirs.commitment():
                return True
    return False


def _has_them_elsewhere(copy: Db, traces: Traces) -> bool:
    """Entries past the point where the two histories part are known only by what they say."""
    (size,) = copy.execute("SELECT coalesce(max(seq), -1) + 1 FROM entries").fetchone()
    # Each entry names the one before it, so once two differ all later ones do.
    fork = bisect_left(
        range(size), True, key=lambda seq: _entry(copy, seq) != _entry(traces.view.db, seq)
    )
    group_of = cache(lambda seq: orjson.loads(_entry(copy, seq)).get("group"))
    query = f"SELECT place, {ITEM_COLUMNS} FROM content WHERE place >= ? AND salt IS NOT NULL"
    return any(
        _is_copy(Item(*item), group_of(at >> PLACE_BITS), traces)
        for at, *item in copy.execute(query, (place(fork),))
    )


def _is_copy(item: Item, group: str | None, traces: Traces) -> bool:
    text = item.body.decode(errors="replace")
    if item.kind in ("query", "reason"):
        wordings = traces.wordings
        return bool(wordings.equal_to(text, group)) or any(wordings.within(text, group))
    try:
        record = orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return isinstance(record, dict) and traces.in_record(record, group)
