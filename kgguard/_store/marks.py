"""Marks: notes that something earlier in the log no longer holds (SPEC section 8).

An inclusion proof shows that a fact was applied, but not that it was never retired. So each
entry carries a digest of all marks, and deleting a mark's row breaks it. Marks are spread
over buckets so that a look-up reads few of them.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Literal, NamedTuple

from kgguard._store.sql import Db
from kgguard.audit._encoding import sha256_hex
from kgguard.errors import Tampered

_EMPTY_BUCKET = bytes(32)
_NO_DIGESTS = _EMPTY_BUCKET * 256
NO_MARKS = sha256_hex(_NO_DIGESTS)

MarkKind = Literal["closed", "replaced", "ended", "stale", "erased"]


class Mark(NamedTuple):
    """Entry `seq` closed a proposal, or by that `item` of its change set changed a record."""

    key: str
    seq: int
    item: int = 0


def key(kind: MarkKind, subject: str) -> str:
    return f"{kind}:{subject}"


def bucket_of(mark_key: str) -> int:
    return sha256(mark_key.encode()).digest()[0]


def _chain(digest: bytes, mark: Mark) -> bytes:
    return sha256(digest + f"{mark.key}\n{mark.seq}\n{mark.item}".encode()).digest()


# Keyed by digest, so an entry is right for any ledger that has that digest.
_CHECKED: dict[int, tuple[bytes, dict[str, Mark]]] = {}


class Marks:
    def __init__(self, connection: Db, digest: str) -> None:
        self._connection = connection
        self.digest = digest
        self._digests: bytes | None = None

    def _all_digests(self) -> bytes:
        if self._digests is None:
            row = self._connection.execute(
                "SELECT CAST(digests AS BLOB) FROM mark_digests"
            ).fetchone()
            digests = (row and row[0]) or _NO_DIGESTS
            if sha256_hex(digests) != self.digest:
                raise _altered()
            self._digests = digests
        return self._digests

    def get(self, kind: MarkKind, subject: str) -> Mark | None:
        """The newest such mark. None is a proof that there is none."""
        if self.digest == NO_MARKS:
            return None
        mark_key = key(kind, subject)
        bucket = bucket_of(mark_key)
        expected = self._all_digests()[bucket * 32 : bucket * 32 + 32]
        digest, marks = _CHECKED.get(bucket, (_EMPTY_BUCKET, {}))
        if digest != expected:
            digest, marks = _EMPTY_BUCKET, {}
            for mark in self._stored(bucket):
                # A proposal closes once, so a replayed entry cannot apply it again.
                if mark.key in marks and mark.key.startswith("closed:"):
                    raise _altered()
                marks[mark.key] = mark
                digest = _chain(digest, mark)
            if digest != expected:
                raise _altered()
            _CHECKED[bucket] = (digest, marks)
        return marks.get(mark_key)

    def _stored(self, bucket: int) -> Iterator[Mark]:
        rows = self._connection.execute(
            "SELECT coalesce(CAST(key AS TEXT), ''), coalesce(CAST(seq AS INTEGER), 0), "
            "CAST(item AS INTEGER) FROM marks WHERE bucket = ? ORDER BY n",
            (bucket,),
        )
        return map(Mark._make, rows)

    def check_grew_from(self, old_digest: str, old_size: int) -> None:
        """The marks of the first `old_size` entries are all still here, and came first.

        Otherwise the log's key alone could bring a fact back, by signing for older marks.
        """
        if old_digest == self.digest:
            return
        digests = bytearray(self._all_digests())
        query = "SELECT DISTINCT bucket FROM marks WHERE seq >= ? AND bucket BETWEEN 0 AND 255"
        for (bucket,) in self._connection.execute(query, (old_size,)).fetchall():
            span = slice(int(bucket) * 32, int(bucket) * 32 + 32)
            then = now = _EMPTY_BUCKET
            for mark in self._stored(bucket):
                now = _chain(now, mark)
                then = now if mark.seq < old_size else then
            if now != digests[span]:
                raise _altered()
            digests[span] = then
        if sha256_hex(bytes(digests)) != old_digest:
            raise _altered()

    def add(self, marks: Iterable[Mark]) -> None:
        digests, rows = bytearray(self._all_digests()), []
        for mark in marks:
            bucket = bucket_of(mark.key)
            span = slice(bucket * 32, bucket * 32 + 32)
            digests[span] = _chain(bytes(digests[span]), mark)
            rows.append((bucket, *mark))
        self._connection.executemany(
            "INSERT INTO marks SELECT ?1, coalesce(max(n), 0) + 1, ?2, ?3, ?4 "
            "FROM marks WHERE bucket = ?1",
            rows,
        )
        self._digests = bytes(digests)
        self.digest = sha256_hex(self._digests)
        self._connection.execute(
            "INSERT INTO mark_digests VALUES (0, ?) "
            "ON CONFLICT (id) DO UPDATE SET digests = excluded.digests",
            (self._digests,),
        )


def _altered() -> Tampered:
    return Tampered(
        "the ledger's list of retired facts and closed proposals does not match the log; "
        "run `kg audit verify`"
    )
