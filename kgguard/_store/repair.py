"""Making the derived tables again from the log."""

import sqlite3
from contextlib import closing

from kgguard._store import entry_index, schema
from kgguard._store.copies import copy_table
from kgguard._store.sql import Db
from kgguard._store.verify import Replay
from kgguard.audit._trust import TrustRoot


def wrong_tables(db: Db, trust: TrustRoot) -> list[str]:
    """Raises Tampered if the log itself is not whole, since nothing can be made from it then."""
    with closing(sqlite3.connect("")) as scratch:
        replay = Replay(db, scratch)
        replay.run(trust)
        return replay.wrong_tables()


def repair(db: Db, trust: TrustRoot) -> None:
    """Call in a transaction that keeps every other writer out."""
    with closing(sqlite3.connect("")) as scratch:
        replay = Replay(db, scratch)
        replay.run(trust)
        wrong = set(replay.wrong_tables())
        if wrong.intersection(schema.INDEX_TABLES):
            for table in schema.INDEX_TABLES:
                db.execute(f"DELETE FROM {table}")
            entry_index.extend(db, 0, replay.frontier.size)
        for table in wrong.difference(schema.INDEX_TABLES):
            db.execute(f"DELETE FROM {table}")
            copy_table(table, scratch, db)
