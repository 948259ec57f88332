"""The full check of a ledger (SPEC section 9). It needs no key, no policy and no write access."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

from kgguard._change_set import Details, Erased, Erasure, Part, Source, parse_erasure, parse_items
from kgguard._store import activity, entry_index, erasing, schema, served_index
from kgguard._store.derived import derive
from kgguard._store.head import stored_note
from kgguard._store.marks import NO_MARKS, Marks
from kgguard._store.sql import Db, stream
from kgguard._store.trees import StoredTree
from kgguard._store.view import ITEM_COLUMNS, stored_items
from kgguard.audit import _merkle, _rules
from kgguard.audit._content import Item
from kgguard.audit._control import Authority
from kgguard.audit._documents import parse_entry
from kgguard.audit._entry import NO_HASH, Entry
from kgguard.audit._note import Checkpoint
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Tampered, Unverifiable

_HASH_TABLES = ("log_hashes", "content_hashes")


@dataclass(frozen=True)
class Verified:
    checkpoint: Checkpoint
    authority: Authority
    # Kept checkpoints of a history that a signed rollback gave up.
    abandoned: tuple[Checkpoint, ...]

    @property
    def rollbacks(self) -> list[dict[str, object]]:
        return [each.plain() for each in self.authority.now.rollbacks]


def verify(
    db: Db,
    trust: TrustRoot,
    kept: Sequence[Checkpoint],
    observe: Callable[[Entry], None] | None = None,
) -> Verified:
    """Raises Tampered at the first entry in doubt. `kept` are checkpoints held elsewhere."""
    # An empty name gives a temporary file, so memory stays flat however long the log is.
    with closing(sqlite3.connect("")) as scratch:
        replay = Replay(db, scratch)
        replay.run(trust, observe)
        authority = replay.authority
        excused = authority.abandonment if authority.rosters else lambda checkpoint: None
        checkpoint = _check_head(db, replay, [each for each in kept if not excused(each)])
        trust.check(authority.trust_root(), checkpoint.size)
        if trust.keys[-1].seq >= checkpoint.size:
            raise Tampered(
                "the ledger ends before a change of its key that the trust root knows",
                seq=checkpoint.size,
            )
        replay.check_nothing_else()
        if wrong := replay.wrong_tables():
            raise Tampered(
                f"the log is whole, but replaying it does not give the table {wrong[0]}; "
                "`kg rebuild --apply` makes it again",
                code="derived_table",
            )
        # An index that hides rows leaves its table looking right.
        in_a_file = isinstance(db, sqlite3.Connection)
        if in_a_file and db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            raise Tampered("SQLite finds the ledger's file inconsistent; put back a good copy")
    return Verified(checkpoint, authority, tuple(filter(excused, kept)))


class _Hashes:
    """A stored hash sequence, read once from the start."""

    def __init__(self, rows: Iterator[bytes]) -> None:
        self._rows = rows
        self._buffer = b""

    def take(self, count: int) -> bytes:
        while len(self._buffer) < count and (row := next(self._rows, None)) is not None:
            self._buffer += row
        taken, self._buffer = self._buffer[:count], self._buffer[count:]
        return taken


class Replay:
    """Reads the log from entry 0, and makes the derived tables again in `scratch`."""

    def __init__(self, db: Db, scratch: sqlite3.Connection) -> None:
        scratch.executescript(schema.DERIVED)
        self._db, self._scratch = db, scratch
        self._tree = StoredTree(db)
        self._hashes = _Hashes(self._tree.rows())
        self._content = stream(db, f"SELECT place, {ITEM_COLUMNS} FROM content ORDER BY place")
        self._index = stream(db, "SELECT * FROM entry_index ORDER BY seq")
        self._marks = Marks(scratch, NO_MARKS)
        self._content_rows = 0
        self._index_wrong = False
        self._served = served_index.Comparison(db)
        self._activity = activity.Comparison(db, scratch)
        # The places whose text is gone, and those that an approved erasure names.
        self._blank: set[int] = set()
        self._erased: set[int] = set()
        self.frontier = _merkle.Frontier()
        self.authority = Authority()
        # The longest prefix that some principal's signature vouches for.
        self.vouched = 0

    def run(self, trust: TrustRoot, observe: Callable[[Entry], None] | None = None) -> None:
        indexed = entry_index.indexed((stored_note(self._db)[1] or 0) + 1)
        rows = stream(
            self._db, "SELECT seq, coalesce(CAST(body AS BLOB), x'') FROM entries ORDER BY seq"
        )
        previous = NO_HASH
        for seq, (stored_seq, body) in enumerate(rows):
            leaf = _merkle.leaf_hash(body)
            try:
                if stored_seq != seq:
                    raise ValueError("it is missing")
                entry = self._check(seq, body, leaf, previous)
            except ValueError as fault:
                raise Tampered(f"entry {seq}: {fault}", seq=seq) from None
            if seq == 0:
                trust.check(self.authority.trust_root(), 1)
            if observe:
                observe(entry)
            if seq < indexed:
                self._index_wrong |= next(self._index, None) != entry_index.row(entry)
                self._served.add(entry)
                self._activity.add(entry)
            previous = leaf.hex()
        if amiss := self._blank ^ self._erased:
            seq = min(amiss) >> schema.PLACE_BITS
            how = "gone, but no erasure names it" if min(amiss) in self._blank else "not erased"
            raise Tampered(f"entry {seq}: some of its content is {how}", seq=seq)

    def _check(self, seq: int, body: bytes, leaf: bytes, previous: str) -> Entry:
        # 1. It is the entry that was put in the tree, and it follows the one before.
        added = self.frontier.append(leaf)
        if self._hashes.take(len(added)) != added:
            raise ValueError("it is not the entry that was written there")
        entry = parse_entry(body)
        if entry.seq != seq:
            raise ValueError("it is out of order")
        if entry.prev != previous:
            before = max(seq - 1, 0)
            raise Tampered(f"entry {before}: the next entry does not follow it", seq=before)
        # 2. Its content is what it commits to.
        if entry.content:
            self._check_content(seq, entry.content.size, entry.content.root)
        # 3. Its statement is signed by someone with the authority, and its effect is replayed.
        self.authority = self.authority.follow(entry, leaf)
        if entry.statement:
            self._check_statement(entry)
        if entry.marks != self._marks.digest:
            raise ValueError("it misstates which facts and proposals had ended")
        return entry

    def _check_content(self, seq: int, size: int, root: str) -> None:
        frontier = _merkle.Frontier()
        hashes = _Hashes(StoredTree(self._db, seq).rows()) if size > 1 else None
        for index in range(size):
            row = next(self._content, None)
            if row is None or row[0] != schema.place(seq, index):
                raise ValueError("its content is missing, or other content comes before it")
            if not row[3]:
                self._blank.add(row[0])
            added = frontier.append(Item(*row[1:]).leaf())
            if hashes and hashes.take(len(added)) != added:
                raise ValueError("its content does not match its commitment")
        if frontier.root().hex() != root or (hashes and hashes.take(1)):
            raise ValueError("its content does not match its commitment")
        if hashes:
            self._content_rows += StoredTree.row_count(size)

    def _check_statement(self, entry: Entry) -> None:
        said = entry.said
        if said.meaning != "administered":
            basis = [self._earlier(seq, entry.seq) for seq in entry.basis or ()]
            _rules.check_step(entry, basis, self.authority.before)
            derive(
                self._scratch, self._marks, entry, self._parts(entry, basis[0] if basis else entry)
            )
        seen = said.checkpoint
        if _merkle.range_root(self._tree.read, 0, seen.size).hex() != seen.root:
            raise Tampered(
                f"entries {self.vouched} to {seen.size - 1} are not the ones that "
                f"{said.principal} had seen when signing entry {entry.seq}",
                seq=self.vouched,
            )
        if entry.signature:
            self.vouched = max(self.vouched, seen.size)

    def _earlier(self, seq: int, than: int) -> Entry:
        if seq >= than:
            raise ValueError("it rests on a later entry")
        query = "SELECT CAST(body AS BLOB) FROM entries WHERE seq = ?"
        return Entry.parse(self._db.execute(query, (seq,)).fetchone()[0])

    def _parts(self, entry: Entry, proposal: Entry) -> Iterator[Part | Erased | Erasure]:
        approved = []
        for each in parse_items(stored_items(self._db, proposal.seq), proposal.group or ""):
            if isinstance(each, Erasure):
                approved.append(each)
            elif not isinstance(each, Details | Source):
                yield each
        if entry.meaning == "applied":
            swept = [parse_erasure(item) for item in stored_items(self._db, entry.seq)]
            erasing.check(self._db, self._scratch, self.authority.now, entry, approved, swept)
            self._erased.update(schema.place(each.seq, each.item) for each in (*approved, *swept))
            yield from (*approved, *swept)

    def root_at(self, size: int) -> bytes | None:
        return _merkle.range_root(self._tree.read, 0, size) if size <= self.frontier.size else None

    def check_nothing_else(self) -> None:
        db = self._db
        rows = [db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in _HASH_TABLES]
        expected = [StoredTree.row_count(self.frontier.size), self._content_rows]
        if next(self._content, None) or self._hashes.take(1) or rows != expected:
            raise Tampered("the ledger holds content or hashes that no entry accounts for")
        if not schema.is_ours(db):
            raise Tampered("the ledger has a table, index, view or trigger that is not kgguard's")

    def wrong_tables(self) -> list[str]:
        """The derived tables that are not what the replay gave."""
        wrong = ["entry_index"] if self._index_wrong or next(self._index, None) else []
        wrong += ["served_index"] if self._served.is_wrong() else []
        wrong += ["activity"] if self._activity.is_wrong() else []
        derived = schema.DERIVED_TABLES
        return wrong + [each for each in derived if schema.differs(each, self._db, self._scratch)]


def _check_head(db: Db, replay: Replay, kept: Sequence[Checkpoint]) -> Checkpoint:
    size = replay.frontier.size
    if not size:
        raise Tampered("the ledger holds no entries", seq=0)
    try:
        head = Checkpoint.parse(stored_note(db)[0])
    except ValueError as fault:
        raise Tampered(f"the ledger's checkpoint is unreadable: {fault}") from None
    agreed = [each.size for each in kept if replay.root_at(each.size) == each.root]
    vouched = max([replay.vouched, *agreed])
    if head.size < size:
        raise Tampered(f"entry {head.size}: no checkpoint signs it", seq=head.size)
    for each in chain([head], kept):
        whose = "the ledger's checkpoint" if each is head else "a checkpoint kept elsewhere"
        if each.size > size:
            raise Tampered(
                f"the ledger ends at {size} entries, but {whose} signs {each.size}: its tail "
                "was cut, or it was rolled back",
                seq=size,
            )
        if replay.root_at(each.size) != each.root:
            first = min(vouched, each.size - 1)
            raise Tampered(
                f"some entry from {first} to {each.size - 1} is not what {whose} signs", seq=first
            )
    for each in kept:
        try:
            each.check(replay.authority.before(each.size).log_key)
        except ValueError as fault:
            raise Unverifiable(f"a checkpoint kept elsewhere proves nothing: {fault}") from None
    try:
        head.check(replay.authority.now.log_key)
    except ValueError as fault:
        raise Tampered(f"the ledger's checkpoint: {fault}", seq=min(vouched, size - 1)) from None
    return head
