"""Finding the entries that list an ID, without reading the whole log."""

from collections.abc import Iterable, Iterator
from zlib import crc32

from kgguard._store.sql import Db
from kgguard.audit._entry import Entry

# Rows are ordered by ID within a span of entries, not across the log. So writing touches only
# the last few pages however long the log is, and a look-up costs one seek for each span.
SPAN_BITS = 12

Row = tuple[int, int, int]


def _key(listed: str) -> int:
    return crc32(listed.encode(errors="replace"))


def rows(entry: Entry) -> Iterator[Row]:
    span = entry.seq >> SPAN_BITS
    return ((span, _key(each), entry.seq) for each in entry.ids or ())


def add(db: Db, entries: Iterable[Entry]) -> None:
    listed = sorted(row for entry in entries for row in rows(entry))
    db.executemany("INSERT INTO served_index VALUES (?, ?, ?) ON CONFLICT DO NOTHING", listed)


def candidates(db: Db, ids: Iterable[str], indexed: int) -> set[int]:
    """The seqs below `indexed` that may list one of these IDs."""
    spans = str(list(range((indexed >> SPAN_BITS) + 1)))
    query = (
        "SELECT seq FROM json_each(?) AS listed CROSS JOIN served_index "
        "ON served_index.span = listed.value AND served_index.id = ? WHERE seq < ?"
    )
    return {seq for each in ids for (seq,) in db.execute(query, (spans, _key(each), indexed))}


class Comparison:
    """Holds the table to the entries as `verify` reads them, a span at a time."""

    def __init__(self, db: Db) -> None:
        self._db = db
        self._span = 0
        self._expected: list[Row] = []
        self._count = 0
        self._wrong = False

    def add(self, entry: Entry) -> None:
        if entry.seq >> SPAN_BITS != self._span:
            self._close_span()
            self._span = entry.seq >> SPAN_BITS
        self._expected += rows(entry)

    def _close_span(self) -> None:
        stored = self._db.execute("SELECT * FROM served_index WHERE span = ?", (self._span,))
        expected = set(self._expected)
        self._wrong |= set(stored) != expected
        self._count += len(expected)
        self._expected = []

    def is_wrong(self) -> bool:
        self._close_span()
        total = self._db.execute("SELECT count(*) FROM served_index").fetchone()[0]
        return self._wrong or total != self._count
