"""The ledger's tables in PostgreSQL. They are SQLite's, so a row means the same in both."""

import re
from typing import TYPE_CHECKING

from kgguard._store import schema
from kgguard.errors import Unverifiable

if TYPE_CHECKING:
    from kgguard._store.postgres.connection import Connection

_SPELLINGS = (
    # A name may be too long for a b-tree, and its place is key enough.
    (r"PRIMARY KEY \(grp, name, id, place\)", "PRIMARY KEY (place)"),
    (r" COLLATE NOCASE| WITHOUT ROWID", ""),
    (r"\bINTEGER\b", "bigint"),
    (r"\bBLOB\b", "bytea"),
    (r"\bTEXT\b", 'text COLLATE "C"'),
    (r"seq >> 12", "(seq >> 12)"),
)
_OWN = f"""
CREATE TABLE format (version bigint NOT NULL);
INSERT INTO format VALUES ({schema.VERSION});
CREATE INDEX entities_by_name ON entity_names USING hash (lower(name));
-- The planner's statistics keep samples of a column, which an erasure would not reach.
ALTER TABLE content ALTER body SET STATISTICS 0, ALTER salt SET STATISTICS 0;
ALTER TABLE entity_names ALTER name SET STATISTICS 0;
ALTER INDEX entities_by_name ALTER 1 SET STATISTICS 0;
"""
WITH_TEXT = ("content", "entity_names")

_IN_SCHEMA = "c.relnamespace = to_regnamespace(quote_ident(?))"
_OIDS = ", ".join(f"'{table}'::regclass" for table in schema.TABLES)
# Each of these could make a write succeed and keep nothing, or hide a row from a reader.
_TRAPS = f"""
SELECT current_setting('fsync') = 'on', EXISTS (
    SELECT FROM pg_class c WHERE c.oid = ANY (ARRAY[{_OIDS}])
    AND (c.relkind != 'r' OR c.relpersistence != 'p' OR c.relrowsecurity
        OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid)
        OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid)
        OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)))
"""
_RELATIONS = f"SELECT relname::text FROM pg_class c WHERE {_IN_SCHEMA} AND relkind != 'i'"


def definition() -> str:
    text = schema.EVERYTHING
    for ours, theirs in _SPELLINGS:
        text = re.sub(ours, theirs, text)
    # SQLite's indexes end in the row's ID, which is what orders a filter's entries.
    return re.sub(r"(ON entry_index \([a-z, ]+)\)", r"\1, seq)", text) + _OWN


def present(db: "Connection") -> set[str]:
    return {name for (name,) in db.execute(_RELATIONS, (db.schema,), once=True)}


def create(db: "Connection") -> None:
    # Asked first, since IF NOT EXISTS needs a privilege that a schema's owner may lack.
    if not db.execute("SELECT to_regnamespace(quote_ident(?)) IS NOT NULL", (db.schema,)).rows[0][
        0
    ]:
        db.script(f'CREATE SCHEMA "{db.schema}"')
    db.script(definition())


def check_version(db: "Connection") -> None:
    if (db.execute("SELECT max(version) FROM format").fetchone()[0] or 0) > schema.VERSION:
        raise Unverifiable(
            "the ledger in PostgreSQL was written by a newer kgguard; upgrade kgguard",
            code="unknown_version",
        )


def why_not_durable(db: "Connection") -> str | None:
    syncs, trapped = db.execute(_TRAPS).fetchone()
    if trapped:
        return (
            "a table is unlogged, or has a trigger, rule, child or row policy that kgguard did "
            "not make; undo that"
        )
    return None if syncs else "the server runs with fsync off, so a crash would lose entries"


def are_ours(db: "Connection") -> bool:
    """Indexes are left to the database's administrator."""
    return present(db) == {*schema.TABLES, "format"} and not db.execute(_TRAPS).fetchone()[1]
