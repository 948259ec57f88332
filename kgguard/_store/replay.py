"""Reading a ledger from entry 0, with every check that SPEC section 9 makes of an entry."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from hashlib import sha256
from itertools import accumulate, islice

from kgguard._change_set import Details, Erasure, Source, parse_erasure, parse_items
from kgguard._store import entry_index, erasing, schema
from kgguard._store.derived import Change, derive
from kgguard._store.head import stored_note
from kgguard._store.marks import NO_MARKS, Marks
from kgguard._store.sql import Db, stream
from kgguard._store.trees import StoredTree
from kgguard._store.view import ITEM_COLUMNS, stored_items
from kgguard.audit import _merkle, _rules
from kgguard.audit._content import SALT_BYTES, Item, item_leaf
from kgguard.audit._control import Authority
from kgguard.audit._entry import NO_HASH, Entry
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Tampered

_HASH_TABLES = ("log_hashes", "content_hashes")

# By operation, what is to be shown each of its entries.
Observers = Mapping[str, Callable[[Entry], None]]


class _Hashes:
    """A stored hash sequence, read once from the start."""

    def __init__(self, rows: Iterator[bytes]) -> None:
        self._rows = rows
        self._buffer = b""

    def take(self, count: int) -> bytes:
        pieces, held = [self._buffer], len(self._buffer)
        while held < count and (row := next(self._rows, None)) is not None:
            pieces.append(row)
            held += len(row)
        whole = b"".join(pieces)
        self._buffer = whole[count:]
        return whole[:count]


class Replay:
    """Reads the log from entry 0, and makes the derived tables again in `scratch`."""

    def __init__(self, db: Db, scratch: sqlite3.Connection) -> None:
        scratch.executescript(schema.DERIVED)
        self._db, self._scratch = db, scratch
        self._tree = StoredTree(db)
        self._hashes = _Hashes(self._tree.rows())
        self._content = stream(db, f"SELECT place, {ITEM_COLUMNS} FROM content ORDER BY place")
        self._marks = Marks(scratch, NO_MARKS)
        self._content_rows = 0
        self._indexes = entry_index.Comparison(db, scratch, (stored_note(db)[1] or 0) + 1)
        self._previous = NO_HASH
        # The places whose text is gone, and those that an approved erasure names.
        self._blank: set[int] = set()
        self._erased: set[int] = set()
        self.frontier = _merkle.Frontier()
        self.authority = Authority()
        # The longest prefix that some principal's signature vouches for.
        self.vouched = 0

    def run(self, trust: TrustRoot, observers: Observers | None = None) -> None:
        query = "SELECT seq, coalesce(CAST(body AS BLOB), x'') FROM entries ORDER BY seq"
        rows = stream(self._db, query)
        while block := list(islice(rows, entry_index.BLOCK)):
            start = self.frontier.size
            leaves = [_merkle.leaf_hash(body) for _, body in block]
            sound, fault = self._check_tree([seq for seq, _ in block], leaves)
            entries: list[Entry] = []
            try:
                for (seq, body), leaf in zip(block[:sound], leaves, strict=False):
                    entry = self._check(seq, body, leaf)
                    if seq == 0:
                        trust.check(self.authority.trust_root(), 1)
                    if observers and (observe := observers.get(entry.operation)):
                        observe(entry)
                    entries.append(entry)
                if fault:
                    raise ValueError(fault)
            except ValueError as error:
                seq = start + len(entries)
                raise Tampered(f"entry {seq}: {error}", seq=seq) from None
            self._indexes.add(start, entries)
        if amiss := self._blank ^ self._erased:
            seq = min(amiss) >> schema.PLACE_BITS
            how = "gone, but no erasure names it" if min(amiss) in self._blank else "not erased"
            raise Tampered(f"entry {seq}: some of its content is {how}", seq=seq)

    def _check_tree(self, seqs: list[int], leaves: list[bytes]) -> tuple[int, str]:
        """1. Each is the entry that was put in the tree. Returns how many are, and what is not."""
        start = self.frontier.size
        added = list(map(self.frontier.append, leaves))
        stored = self._hashes.take(len(made := b"".join(added)))
        if stored != made or seqs != list(range(start, self.frontier.size)):
            for index, end in enumerate(accumulate(map(len, added))):
                if seqs[index] != start + index:
                    return index, "it is missing"
                if stored[end - len(added[index]) : end] != added[index]:
                    return index, "it is not the entry that was written there"
        return len(seqs), ""

    def _check(self, seq: int, body: bytes, leaf: bytes) -> Entry:
        # It follows the one before.
        entry = Entry.parse(body)
        if entry.seq != seq:
            raise ValueError("it is out of order")
        if entry.prev != self._previous:
            before = max(seq - 1, 0)
            raise Tampered(f"entry {before}: the next entry does not follow it", seq=before)
        self._previous = leaf.hex()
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

    def _next_item(self, place: int) -> bytes:
        row = next(self._content, None)
        if row is None or row[0] != place:
            raise ValueError("its content is missing, or other content comes before it")
        _, kind, name, salt, body = row
        if len(salt) == SALT_BYTES:
            return item_leaf(kind, name, sha256(salt + body).digest())
        if not salt:
            self._blank.add(place)
        return Item(kind, name, salt, body).leaf()

    def _check_content(self, seq: int, size: int, root: str) -> None:
        if size == 1:
            # The one leaf is the root, and no hash is stored.
            sound = self._next_item(seq << schema.PLACE_BITS).hex() == root
        else:
            frontier = _merkle.Frontier()
            hashes = _Hashes(StoredTree(self._db, seq).rows())
            added = (frontier.append(self._next_item(schema.place(seq, i))) for i in range(size))
            sound = all(hashes.take(len(each)) == each for each in added)
            sound = sound and frontier.root().hex() == root and not hashes.take(1)
            self._content_rows += StoredTree.row_count(size)
        if not sound:
            raise ValueError("its content does not match its commitment")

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

    def _parts(self, entry: Entry, proposal: Entry) -> Iterator[Change]:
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
        wrong = self._indexes.wrong_tables()
        derived = schema.DERIVED_TABLES
        return wrong + [each for each in derived if schema.differs(each, self._db, self._scratch)]
