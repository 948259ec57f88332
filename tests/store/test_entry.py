"""`Entry.parse` accepts exactly what SPEC sections 1 and 2 allow."""

import json
import random
import re

import pytest
import rfc8785

from kgguard.audit._entry import MAX_ENTRY_BYTES, Entry, entry_model

MODEL = entry_model()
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
PIECES = [
    *(bytes([each]) for each in b'01-"\\,:{}[] \nAg\xff\x7f'),
    *(b"", b".0", b"e0", b"\\u0061", b"\\ud800", b"\\/", b"\\n", b"null", "é".encode()),
]
VALUES = [
    *(None, True, False, 0, 1, -1, 1.0, 1.5, float("nan"), 2**53 - 1, 2**53, 1 - 2**53, -(2**53)),
    *(10**30, "", "é", "\ud800", "\U0001f600", "\x1f", "a" * 32, "a" * 64, "a" * 64 + "\n"),
    *("A" * 64, "a" * 63, "٣" * 64, READ["time"], READ["time"] + "\n", "allow", "proposed"),
    *([], [1], [True], ["x"], [None], {}, {"é": 1}, {"a": "é"}, {"a": None}, READ["content"]),
    *(json.loads("[" * depth + "]" * depth) for depth in (28, 29, 30, 31, 32, 300)),
]
NAMES = [*MODEL.model_fields, "raw_input", "unknown", "é"]


def plainly_allowed(body):
    """The rules, written slowly and with other libraries than the parser's."""

    def portable(value, depth):
        if isinstance(value, dict):
            return all(map(str.isascii, value)) and portable(list(value.values()), depth)
        if isinstance(value, list):
            return depth < 32 and all(portable(each, depth + 1) for each in value)
        return not isinstance(value, float)

    try:
        entry, fields = MODEL.model_validate_json(body), json.loads(body)
        if not rfc8785.dumps(fields) == body == entry.encode():
            return False
    except (ValueError, TypeError):
        return False
    meaning = entry.statement and entry.statement.meaning
    return bool(
        len(body) < MAX_ENTRY_BYTES
        and portable(fields, 0)
        and fields["v"] is not True
        and re.fullmatch("[0-9a-f]{32}", entry.nonce)
        and (entry.signature is None or meaning)
        and (entry.basis is None or meaning not in (None, "administered", "proposed"))
    )


def accepted(body):
    try:
        entry = Entry.parse(body)
    except ValueError:
        assert not plainly_allowed(body), body
        return False
    fields = json.loads(body)
    assert plainly_allowed(body), body
    assert (entry.plain(), entry.encode()) == (fields, body)
    assert (entry.input, entry.data) == (fields.get("input"), fields.get("data"))
    return True


def spelt(fields):
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def mutated(body, pick):
    """With one value changed, added or removed at any depth, or with a few bytes changed."""
    if pick.random() < 0.3:
        at = pick.randrange(len(body))
        piece = pick.choice([*PIECES, body[at : at + pick.randrange(80)]])
        return body[:at] + piece + body[at + pick.choice((0, 0, 1, 5)) :]
    inner = fields = json.loads(body)
    while pick.random() < 0.5 and (deeper := [v for v in inner.values() if type(v) is dict]):
        inner = pick.choice(deeper)
    name = pick.choice(list(inner) if inner and pick.random() < 0.7 else NAMES)
    inner[name] = pick.choice(VALUES)
    if pick.random() < 0.1:
        del inner[name]
    return spelt(fields)


def test_every_value_in_every_field_is_judged_as_the_rules_say():
    bodies = [spelt({**READ, name: value}) for name in NAMES for value in VALUES]
    bodies += [spelt({**READ, "data": {"x": value}}) for value in VALUES]
    bodies += [
        spelt({**READ, "content": {**READ["content"], name: value}})
        for name in ("size", "root", "unknown")
        for value in VALUES
    ]
    assert 0 < sum(map(accepted, bodies)) < len(bodies)


@pytest.mark.parametrize("seed", range(3))
def test_changed_entries_of_a_real_log_are_judged_as_the_rules_say(story, seed):
    pick = random.Random(seed)
    bodies = [spelt(READ), *(body for (body,) in story.sql("SELECT body FROM entries"))]
    assert all(map(accepted, bodies))
    assert 50 < sum(accepted(mutated(pick.choice(bodies), pick)) for _ in range(1000)) < 950


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"v":1', b'"v":1,"v":1'),
        (b'"token":"t1"', b'"token":"t0","token":"t1"'),
        (b'"size":1', b'"size":1,"size":1'),
        (b'"control":3', b'"control":-0'),
        (b'"data":', b'"data": '),
        (b'"t1"', b'"\\u00741"'),
        (b'"t1"', b'"\xed\xa0\x80"'),
        (b'"t1"', b"[" * 30_000 + b"]" * 30_000),
        (b'"t1"', b"9" * 5000),
        (b'"one"', b'"%s"' % (b"x" * MAX_ENTRY_BYTES)),
    ],
    ids=lambda part: repr(part[:20]),
)
def test_a_second_spelling_or_a_passed_limit_is_refused(old, new):
    with pytest.raises(ValueError, match=r"^it is (not|too large)"):
        Entry.parse(spelt(READ).replace(old, new))
