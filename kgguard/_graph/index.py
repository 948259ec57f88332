"""The search index of one group: a projection of the ledger that answers with IDs."""

import hashlib
import secrets
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgguard._graph.damage import Behind, damaged
from kgguard._graph.embedder import Embedder
from kgguard._graph.fingerprint import split_tag
from kgguard._graph.index_file import NAME, IndexFile
from kgguard._graph.index_tables import Tables, quantise
from kgguard._graph.ranking import Hit, Ranker
from kgguard._graph.words import indexed_words, query_words
from kgguard._records import Entity, Fact, Record

__all__ = ["Embedded", "Hit", "SearchIndex", "record_vectors"]

# Raise this when the tables, or the way that text becomes words, change.
_FORMAT = 1
# Readers wait for a commit, so a large write is made as many short ones.
_RECORDS_PER_COMMIT = 4_000

Vectors = Mapping[str, NDArray[np.float32]]
Embedded = dict[str, NDArray[np.int8]]


class _Stamp(NamedTuple):
    position: str
    revision: str  # random, and new with each commit


def record_vectors(embedder: Embedder, records: Sequence[Record]) -> dict[str, NDArray[np.float32]]:
    """The vector of each fact's text and each entity's name, by UUID."""
    texts = {each.uuid: _text(each) for each in records if isinstance(each, Entity | Fact)}
    return dict(zip(texts, embedder.embed(list(texts.values())), strict=True)) if texts else {}


class SearchIndex:
    """Any number of threads and processes may read. The caller lets one write at a time."""

    def __init__(self, folder: Path, group: str, embedder: Embedder, timeout: float = 30) -> None:
        digest = hashlib.sha256(group.encode(errors="surrogatepass")).hexdigest()
        self._file = IndexFile(folder / f"{digest}.db", timeout)
        self._group = group
        self._embedder = embedder
        self._maker = f"{_FORMAT} {digest} {embedder.dimensions} {split_tag(embedder.name)[0]}"
        self._rankers: dict[str, tuple[str, Ranker]] = {}

    def position(self) -> str:
        """What the last finished write was given; "" if there is no index that we can use."""
        with self._file.reading() as db:
            stamp = self._stamp(db)
        return stamp.position if stamp else ""

    def write(
        self, records: Sequence[Record], position: str, vectors: Vectors | None = None
    ) -> None:
        """Upsert this group's facts and entities. The position commits with the last of them."""
        latest = {
            (each.kind, each.uuid): each
            for each in records
            if isinstance(each, Entity | Fact) and each.group_id == self._group
        }
        ours = sorted(latest.values(), key=lambda each: isinstance(each, Fact))
        self._prepare()
        for start in range(0, max(len(ours), 1), _RECORDS_PER_COMMIT):
            batch = ours[start : start + _RECORDS_PER_COMMIT]
            is_last = start + len(batch) == len(ours)
            quantised = self._quantised(batch, vectors or {})
            with self._file.writing() as db:
                self._put(db, batch, quantised)
                _restamp(db, position if is_last else None)

    def remove(self, uuids: Sequence[str]) -> None:
        """Leave no byte of these records' text or vectors. After a crash, call it again."""
        with self._file.reading() as db:
            stamp = self._stamp(db)
        if stamp is None:
            # Another embedder's or format's index may hold the text too.
            self.clear()
        elif uuids:
            with self._file.writing() as db:
                for tables in self._tables(db):
                    tables.erase(uuids)
                _restamp(db, None)
            self._file.vacuum()

    def search(
        self,
        kind: Literal["entity_edge", "entity_node"],
        query: str,
        limit: int,
        *,
        keyword_only: bool = False,
        embedded: Embedded | None = None,
        at: str | None = None,
    ) -> list[Hit]:
        """The best records first, ties by UUID. Scores are positive.

        Searches that share `embedded` call the embedder once for a query. Given `at`, it raises
        `Behind` unless that is its position.
        """
        words = query_words(query)
        if not words or limit < 1:
            return []
        embedded = {} if embedded is None else embedded
        if not keyword_only and query not in embedded:
            embedded[query] = quantise(self._embedder.embed([query]))[0]
        vector = None if keyword_only else embedded[query]
        with self._file.reading() as db:
            stamp = self._stamp(db)
            if at is not None and at != (stamp and stamp.position):
                raise Behind
            if db is None or stamp is None:
                return []
            facts, entities = self._tables(db)
            tables, context = (facts, entities) if kind == "entity_edge" else (entities, None)
            cached = self._rankers.get(kind)
            if cached is None or cached[0] != stamp.revision:
                ranker = Ranker(tables.outline(), self._embedder)
                cached = self._rankers[kind] = stamp.revision, ranker
            return cached[1].rank(tables, context, words, vector, limit)

    def differences(self, records: Sequence[Entity | Fact]) -> list[tuple[str, str]]:
        """The UUIDs that are missing, altered or unaccounted for, if it should hold just these."""
        wanted: dict[tuple[str, str], str] = {
            (each.kind, each.uuid): " ".join(indexed_words(_text(each))) for each in records
        }
        found = []
        with self._file.reading() as db:
            tables = self._tables(db) if db and self._stamp(db) else ()
            for kind, table in zip(("entity_edge", "entity_node"), tables, strict=False):
                for uuid, words in table.contents():
                    expected = wanted.pop((kind, uuid), None)
                    if words != expected:
                        found.append((uuid, "unaccounted" if expected is None else "altered"))
        return [*found, *((uuid, "missing") for _, uuid in wanted)]

    def clear(self) -> None:
        """Delete the files, damaged or not."""
        self._file.delete()
        self._rankers = {}

    def close(self) -> None:
        """Give back the file handle and the memory. A later call opens the index again."""
        self._file.close()
        self._rankers = {}

    def _tables(self, db: sqlite3.Connection) -> tuple[Tables, Tables]:
        dimensions = self._embedder.dimensions
        return Tables(db, "fact", dimensions), Tables(db, "entity", dimensions)

    def _stamp(self, db: sqlite3.Connection | None) -> _Stamp | None:
        if db is None:
            return None
        rows = db.execute("SELECT maker, position, revision FROM stamp LIMIT 2").fetchall()
        if len(rows) != 1 or not all(isinstance(cell, str) for cell in rows[0]):
            raise damaged(NAME)
        maker, position, revision = rows[0]
        return _Stamp(position, revision) if maker == self._maker else None

    def _prepare(self) -> None:
        """Start an empty index, unless there is one that we can add to."""
        with self._file.reading() as db:
            if self._stamp(db):
                return
        self.clear()
        with self._file.writing() as db:
            db.execute("CREATE TABLE stamp (maker TEXT, position TEXT, revision TEXT)")
            db.execute("INSERT INTO stamp VALUES (?, '', '')", (self._maker,))
            for tables in self._tables(db):
                tables.create()

    def _quantised(self, batch: Sequence[Entity | Fact], given: Vectors) -> NDArray[np.int8]:
        made = record_vectors(self._embedder, [each for each in batch if each.uuid not in given])
        rows = [made[each.uuid] if each.uuid in made else given[each.uuid] for each in batch]
        return quantise(np.array(rows, np.float32).reshape(len(batch), self._embedder.dimensions))

    def _put(
        self, db: sqlite3.Connection, batch: Sequence[Entity | Fact], vectors: NDArray[np.int8]
    ) -> None:
        """The batch has its entities first."""
        fact_tables, entity_tables = self._tables(db)
        uuids = [each.uuid for each in batch]
        words = [indexed_words(_text(each)) for each in batch]
        facts = [each for each in batch if isinstance(each, Fact)]
        split = len(batch) - len(facts)
        if split:
            entity_tables.put(uuids[:split], words[:split], vectors[:split])
        if facts:
            slots = entity_tables.reserve(
                [end for fact in facts for end in (fact.source_node_uuid, fact.target_node_uuid)]
            )
            ends = list(zip(slots[::2], slots[1::2], strict=True))
            fact_tables.put(uuids[split:], words[split:], vectors[split:], ends)


def _text(record: Entity | Fact) -> str:
    return record.fact if isinstance(record, Fact) else record.name


def _restamp(db: sqlite3.Connection, position: str | None) -> None:
    db.execute(
        "UPDATE stamp SET position = coalesce(?, position), revision = ?",
        (position, secrets.token_hex(8)),
    )
