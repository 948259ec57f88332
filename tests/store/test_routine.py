"""The quick reading of routine entries accepts nothing that the full one refuses."""

import re

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgguard._store import entry_index, served_index
from kgguard.audit._documents import parse_entry
from kgguard.audit._encoding import canonical
from kgguard.audit._routine import Forms
from kgguard.errors import Tampered

READ = {
    "action": "read",
    "auth": "none",
    "content": {"root": "a" * 64, "size": 1},
    "control": 3,
    "data": {"token": "t1"},
    "group": "example",
    "ids": ["one", "two-2"],
    "input": {"findings": {"flags": []}, "principal": {"name": "bo"}, "time": 1798217714},
    "marks": "b" * 64,
    "nonce": "c" * 32,
    "operation": "ask",
    "os_user": "bo",
    "outcome": "allow",
    "policy": "d" * 64,
    "prev": "e" * 64,
    "principal": "local",
    "reasons": [],
    "seq": 500,
    "time": "2026-12-25T16:55:14.565533Z",
    "v": 1,
    "via": "library",
}
OPTIONAL = ("content", "data", "group", "ids", "input", "os_user")
PIECES = [
    b"",
    b"0",
    b"1.5",
    b'"',
    b"\\",
    b"\\u0061",
    b",",
    b"}",
    b"]",
    b" ",
    b"\xff",
    b"null",
    b"A",
]
# One for all examples, so that a changed entry meets the forms of sound ones.
FORMS = Forms()


def agrees(body):
    routine = FORMS.read(body)
    if routine is None or not all(re.fullmatch(b"[0-9a-f]{64}", h) for h in routine[4:] if h):
        return False
    like, seq, time, ids, prev, marks, root = routine
    entry = parse_entry(body)
    assert (entry.seq, entry.time, entry.prev) == (seq, time, prev.decode())
    assert (list(entry.ids or ()), entry.marks) == ([each.decode() for each in ids], marks.decode())
    assert (entry.content and entry.content.root) == (root and root.decode())
    slots = {"seq", "time", "ids", "prev", "marks", "nonce", "content", "input"}
    assert entry.model_dump(exclude=slots) == like.model_dump(exclude=slots)
    return True


@given(st.sets(st.sampled_from(OPTIONAL)))
def test_a_read_is_routine_whichever_fields_it_has(missing):
    assert agrees(canonical({key: READ[key] for key in READ.keys() - missing}))


def test_no_change_at_one_place_is_read_otherwise_than_in_full():
    body = canonical(READ)
    edits = (
        body[:at] + piece + body[at + cut :]
        for at in range(len(body))
        for piece in PIECES
        for cut in (0, 1)
    )
    assert 0 < sum(map(agrees, edits)) < len(body) * len(PIECES)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 700), st.integers(0, 20), st.sampled_from(PIECES))))
def test_no_run_of_changes_is_read_otherwise_than_in_full(edits):
    body = bytearray(canonical(READ))
    for at, cut, piece in edits[:3]:
        body[at : at + cut] = piece
    if not agrees(bytes(body)):
        assert bytes(body) != canonical(READ)


@pytest.mark.parametrize(
    "change",
    [
        {"seq": 2**53},
        {"ids": []},
        {"v": True},
        {"basis": [1]},
        {"signature": "x"},
        {"content": {"root": "a" * 64, "size": 2}},
        {"data": {"x": 1.5}},
        {"ids": ["x" * 70_000]},
        {"input": {"a": {}, "time": 5, "z": 1}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_anything_unusual_is_left_to_the_full_reading(change):
    assert Forms().read(orjson.dumps({**READ, **change}, option=orjson.OPT_SORT_KEYS)) is None


EDITS = {
    "a key made text": "UPDATE served_index SET id = CAST(id AS BLOB) WHERE seq = ?",
    "a fraction that packs alike": "UPDATE served_index SET id = id - 0.125, seq = seq + 1 "
    "WHERE seq = ?",
    "a row moved out of its span": "UPDATE served_index SET id = id - 1, seq = seq + 8 "
    "WHERE seq = ?",
    "a row of a span to come": "INSERT INTO served_index VALUES (99, 1, ?)",
    "text that is not UTF-8": "UPDATE entry_index SET principal = CAST(x'ff' AS TEXT) "
    "WHERE seq = ?",
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_index_that_only_looks_alike_is_wrong(make_world, monkeypatch, edit):
    monkeypatch.setattr(entry_index, "BLOCK", 4)
    monkeypatch.setattr(served_index, "SPAN_BITS", 3)
    world = make_world()
    fact = world.land("Billing stores invoices in PostgreSQL 16.")
    for _ in range(20):
        world.local.edge(fact)
    assert world.ada.audit_verify()["verdict"] == "valid"
    world.sql(EDITS[edit], 10)
    with pytest.raises(Tampered, match="_index"):
        world.ada.audit_verify()
