"""Edits to the tables around the log, by someone who holds no key."""

import sqlite3
from contextlib import closing, suppress

import pytest
from store import story as told
from store.insider import Insider
from store.story import answers, verdict

from kgguard._store import schema, sqlite
from kgguard._store.head import load_head
from kgguard._store.queries.queue import Queue
from kgguard._store.queries.records import Records
from kgguard._store.verify import verify
from kgguard._store.view import View
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Denied, Tampered

TABLES = ("entries", "head", "log_hashes", "content", "content_hashes", *schema.INDEX_TABLES)
TABLES += schema.DERIVED_TABLES
NEVER = (told.RETIRED, told.FINANCE, told.REJECTED, told.WAITING)
NEVER += (told.OLD_SUMMARY, told.ENDED_SUMMARY)


def nudged(value):
    if isinstance(value, bytes):
        return value[:-1] + bytes([value[-1] ^ 1])
    return value + 1000 if isinstance(value, int) else f"{value or ''}x"


def edits(db, table, every_row):
    """Statements that change one cell, or delete or add one row."""
    cursor = db.execute(f"SELECT * FROM {table}")
    columns, rows = [each[0] for each in cursor.description], cursor.fetchall()
    where = " AND ".join(f"{column} IS ?" for column in columns)
    for row in rows if every_row else dict.fromkeys([rows[0], rows[-1]]):
        yield f"DELETE FROM {table} WHERE {where}", row
        for place, column in enumerate(columns):
            others = list(dict.fromkeys(r[place] for r in rows if r[place] != row[place]))
            for value in [nudged(row[place]), *(others[:8] if every_row else others[:1])]:
                yield f"UPDATE {table} SET {column} = ? WHERE {where}", (value, *row)
    for key in (nudged(rows[-1][0]), -1):
        yield f"INSERT INTO {table} VALUES ({','.join('?' * len(columns))})", (key, *rows[-1][1:])


def edited(db, table, every_row=False):
    """Each edit in turn, undone before the next."""
    for query, values in list(edits(db, table, every_row)):
        db.execute("BEGIN")
        try:
            assert db.execute(query, values).rowcount == 1
        except sqlite3.IntegrityError:
            pass
        else:
            yield f"{query} {values!r:.80}"
        db.rollback()


def test_these_tests_know_every_table(story):
    names = {name for (name,) in story.sql("SELECT name FROM sqlite_master WHERE type = 'table'")}
    assert {name for name in names if "migrations" not in name} == set(TABLES)


@pytest.mark.parametrize("table", TABLES)
def test_verify_catches_any_changed_column_and_any_deleted_or_added_row(story, table):
    if table in schema.INDEX_TABLES:
        insider = Insider(story)
        while len(insider.entries) < 260:
            insider.append()
        insider.commit()
    root, missed, tried = TrustRoot.parse(story.trust.read_text()), [], 0
    with closing(sqlite.connect(story.ledger, 5)) as db:
        verify(db, root, [])
        for edit in edited(db, table):
            tried += 1
            with suppress(Tampered):
                verify(db, root, [])
                missed.append(edit)
    assert tried
    assert missed == []


@pytest.mark.parametrize("table", [t for t in TABLES if t not in schema.INDEX_TABLES])
def test_after_any_edit_a_record_or_proposal_is_read_as_it_was_or_not_at_all(story, table):
    def read(db, head):
        view, found = View(db, head), {}
        head.proved.clear()
        for uuid in uuids:
            with suppress(Tampered):
                if held := Records(view).get(uuid, ["example"]):
                    found[uuid] = held.record
        for name in closed:
            with suppress(Tampered):
                if proposal := Queue(view).get(name, ["example"]):
                    found[name] = proposal.status
        return found

    uuids = [story.current, story.retired, story.finance, "portal"]
    closed = [story.applied["proposed"], story.rejected["proposed"]]
    with closing(sqlite.connect(story.ledger, 5)) as db:
        head = load_head(db, None, None)
        truth = read(db, head)
        assert set(truth) == {*uuids, *closed} - {story.finance}
        if table == "records":
            db.execute(f"DELETE FROM records WHERE id NOT IN {tuple(uuids)}")
        for edit in edited(db, table, every_row=table in ("records", "marks")):
            assert read(db, head).items() <= truth.items(), edit


def test_untouched_tables_serve_what_is_current_and_nothing_else(story):
    shown = story.shown()
    assert told.CURRENT in shown
    assert told.NEW_SUMMARY in shown
    assert [text for text in NEVER if text in shown] == []


EDITS = {
    "text": "UPDATE content SET body = replace(CAST(body AS TEXT), 'PostgreSQL', 'Forged')",
    "no_marks": "DELETE FROM marks",
    "no_mark_digests": "DELETE FROM mark_digests",
    "nothing_ends": "UPDATE records SET ends = NULL",
    "no_links": "DELETE FROM links",
    "ended_rows_deleted": "DELETE FROM records WHERE ends IS NOT NULL",
    "ended_rows_moved": "UPDATE records SET grp = 'finance' WHERE ends IS NOT NULL",
    "one_group": "UPDATE records SET grp = 'example'",
    "older_version": "UPDATE records SET applied = (SELECT min(closed) FROM proposals "
    "WHERE kind = 'import') WHERE id = 'portal'",
    "all_approved": "UPDATE proposals SET status = 'approved', closed = NULL",
}


@pytest.mark.parametrize("edit", EDITS)
def test_no_table_edit_serves_altered_retired_older_or_foreign_text(story, edit):
    story.sql(EDITS[edit])
    verdict(story)
    shown = story.shown()
    assert [text for text in (*NEVER, "Forged") if text in shown] == []


@pytest.mark.parametrize("marks_too", [False, True])
def test_no_table_edit_gets_a_closed_or_unapproved_proposal_drained(story, marks_too):
    story.sql(EDITS["all_approved"])
    if marks_too:
        story.sql("DELETE FROM marks")
        story.sql("DELETE FROM mark_digests")
    story.sql("INSERT INTO approvals SELECT ?, min(seq) FROM approvals", story.waiting["proposed"])
    answers(lambda: story.ada.drain(apply=True))
    assert [e for e in story.entries()[story.size :] if "statement" in e] == []


@pytest.mark.parametrize("edit", ["DELETE FROM entries", "UPDATE entries SET body = '{}'"])
def test_losing_a_revocations_entry_does_not_bring_the_principal_back(story, edit):
    story.sql(f"{edit} WHERE seq = ?", story.revocation)
    with pytest.raises((Tampered, Denied)):
        story.guard("eve").status()


def test_verify_catches_hashes_moved_between_rows(story):
    (first,), (second,) = story.sql("SELECT hashes FROM log_hashes WHERE place < 2 ORDER BY place")
    story.sql("UPDATE log_hashes SET hashes = ? WHERE place = 0", first + second[:32])
    story.sql("UPDATE log_hashes SET hashes = ? WHERE place = 1", second[32:])
    verdict(story)


@pytest.mark.parametrize("large_pages", [0, sqlite.LARGE_PAGES])
def test_verify_catches_an_index_that_hides_rows(story, monkeypatch, large_pages):
    monkeypatch.setattr(sqlite, "LARGE_PAGES", large_pages)
    with closing(sqlite3.connect(story.ledger)) as db:
        query = "SELECT sql FROM sqlite_master WHERE name = 'records_by_change'"
        (honest,) = db.execute(query).fetchone()
        db.executescript(f"DROP INDEX records_by_change; {honest} WHERE id != 'portal';")
        db.execute("PRAGMA writable_schema = ON")
        db.execute("UPDATE sqlite_master SET sql = ? WHERE name = 'records_by_change'", (honest,))
        db.commit()
    verdict(story)


TRIGGERS = {
    "ignore_entry": "BEFORE INSERT ON entries BEGIN SELECT RAISE(IGNORE); END",
    "abort_entry": "BEFORE INSERT ON entries BEGIN SELECT RAISE(ABORT, 'no'); END",
    "delete_entry": "AFTER INSERT ON entries BEGIN DELETE FROM entries WHERE seq = new.seq; END",
    "blank_entry": "AFTER INSERT ON entries BEGIN "
    "UPDATE entries SET body = '' WHERE seq = new.seq; END",
    "ignore_content": "BEFORE INSERT ON content BEGIN SELECT RAISE(IGNORE); END",
    "ignore_checkpoint": "BEFORE INSERT ON head BEGIN SELECT RAISE(IGNORE); END",
}


@pytest.mark.parametrize("trigger", TRIGGERS)
def test_no_trigger_gets_an_answer_without_a_whole_entry(story, trigger):
    story.local.status()
    before = len(story.entries())
    story.sql(f"CREATE TRIGGER sly {TRIGGERS[trigger]}")
    answered = told.CURRENT in answers(lambda: story.local.ask("invoices", ["example"]))
    story.sql("DROP TRIGGER sly")
    assert story.local.audit_verify()["entries"] == before + answered


def test_verify_catches_a_trigger(story):
    story.sql(f"CREATE TRIGGER sly {TRIGGERS['blank_entry']}")
    verdict(story)
