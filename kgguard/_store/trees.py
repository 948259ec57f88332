"""Merkle trees' stored hashes, packed into rows."""

from collections.abc import Iterator

from kgguard._store.schema import place
from kgguard._store.sql import Db, stream
from kgguard.audit._merkle import HASH_BYTES, stored_count

_PER_ROW = 30  # four rows fill a page
ROW_BYTES = _PER_ROW * HASH_BYTES


class StoredTree:
    """The log's tree, or the tree over the content of entry `seq`. Callers check what it says."""

    def __init__(self, connection: Db, seq: int | None = None) -> None:
        self._connection = connection
        self._table = "log_hashes" if seq is None else "content_hashes"
        self._base = place(seq or 0)
        self._end = 1 << 62 if seq is None else place(seq + 1)
        self._rows: dict[int, bytes] = {}

    @staticmethod
    def row_count(size: int) -> int:
        return -(-stored_count(size) // _PER_ROW)

    def _row(self, number: int) -> bytes:
        if number not in self._rows:
            if len(self._rows) > 4096:
                self._rows.clear()
            found = self._connection.execute(
                f"SELECT CAST(hashes AS BLOB) FROM {self._table} WHERE place = ?",
                (self._base + number,),
            ).fetchone()
            self._rows[number] = (found and found[0]) or b""
        return self._rows[number]

    def read(self, position: int) -> bytes:
        number, slot = divmod(position, _PER_ROW)
        return self._row(number)[slot * HASH_BYTES : (slot + 1) * HASH_BYTES]

    def rows(self) -> Iterator[bytes]:
        """The stored sequence in order, up to the first row that is out of place."""
        found = stream(
            self._connection,
            f"SELECT place, CAST(hashes AS BLOB) FROM {self._table} "
            "WHERE place >= ? AND place < ? ORDER BY place",
            (self._base, self._end),
        )
        for expected, (actual, data) in enumerate(found, self._base):
            if actual != expected:
                return
            yield data or b""

    def extend(self, size: int, added: bytes) -> None:
        """Store the hashes that new leaves add to a tree that had `size` leaves."""
        number, slot = divmod(stored_count(size), _PER_ROW)
        data = (self._row(number)[: slot * HASH_BYTES] if slot else b"") + added
        self._connection.executemany(
            f"INSERT INTO {self._table} VALUES (?, ?) "
            "ON CONFLICT (place) DO UPDATE SET hashes = excluded.hashes",
            (
                (self._base + number + start // ROW_BYTES, data[start : start + ROW_BYTES])
                for start in range(0, len(data), ROW_BYTES)
            ),
        )
        self._rows.clear()
