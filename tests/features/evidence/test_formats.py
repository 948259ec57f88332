"""The log as OCSF, CSV, SQLite and JSON Lines."""

import csv
import json
import re
import sqlite3
import tracemalloc
from contextlib import closing

import jsonschema
import msgspec
import pytest
from audit.both import proved
from audit.sample import written
from kernel.samples import furnish, samples
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from kgguard._features.catalog import operations
from kgguard._features.evidence.formats import ocsf
from kgguard._features.evidence.formats.rows import Logged
from kgguard._store.append import Draft
from kgguard.audit._entry import Entry
from kgguard.errors import KgguardError

FORMATS = ["jsonl", "csv", "ocsf", "sqlite"]


def exported(world, format, name="out", **options):
    return written(world, f"{name}.{format}", "audit_export", format=format, **options)


def events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def seqs(path):
    if path.suffix == ".sqlite":
        return [seq for (seq,) in query(path, "SELECT seq FROM entries ORDER BY seq")]
    if path.suffix == ".csv":
        return [int(row["seq"]) for row in csv.DictReader(path.read_text().splitlines())]
    if path.suffix == ".ocsf":
        return [event["metadata"]["sequence"] for event in events(path)]
    return [each["seq"] for each in events(path)[1:] if "leaf" not in each]


def test_every_action_with_every_outcome_is_valid_ocsf(world):
    fact = world.land("The Okapi queue holds refunds.")
    world.apply(world.local.erase("example", edges=[fact], reason="Asked"))
    for name, arguments in samples(furnish(world)).items():
        world.ada.call(name, arguments)
    assert world.kg("ask", "invoices", "--as", "nobody").exit == 7
    found = events(exported(world, "ocsf"))
    assert [each["metadata"]["sequence"] for each in found] == list(range(len(world.entries())))
    entries = [Entry.parse(body) for (body,) in world.sql("SELECT body FROM entries")]
    actions = {each.action for each in operations().values()}
    assert actions <= {each.action for each in entries} <= ocsf.ACTIVITIES.keys()
    bare = {
        "statement": None,
        "signature": None,
        "group": None,
        "ids": None,
        "raw_data": msgspec.Raw(),
    }
    for action in [*ocsf.ACTIVITIES, "heartbeat"]:
        for outcome in ("allow", "deny", "error"):
            for reasons in ((), ("tampered",)):
                update = {**bare, "action": action, "outcome": outcome, "reasons": reasons}
                entry = msgspec.structs.replace(entries[-1], **update)
                found += map(json.loads, ocsf.lines([Logged(entry, bytes(32))], "log"))
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version="1.8.0"))
    validators = {
        uid: jsonschema.Draft202012Validator(
            schemas.get_class_schema(schemas.lookup_class_name_from_uid(uid), [])
        )
        for uid in (2004, 3002, 3004, 6003, 6005)
    }
    for event in found:
        validators[event["class_uid"]].validate(event)
    assert {each["class_uid"] for each in found} == validators.keys()
    erased = [each["type_uid"] for each in found if each["unmapped"].get("kind") == "erase"]
    assert erased[:3] == [600301, 300499, 600507]


@pytest.mark.parametrize("format", FORMATS)
def test_an_auditor_gets_their_groups_and_no_text(world, format):
    world.land("The Okapi queue holds refunds.")
    other = world.land("Payroll closes on Friday.", "finance")
    world.local.ask("Narwhal refunds")
    cy, path = world.enrol("cy", "auditor"), world.folder / f"out.{format}"
    cy.audit_export(path, format=format)
    assert seqs(path) == [
        each["seq"]
        for each in world.entries()
        if each.get("group") == "example"
        or (format == "jsonl" and "changes" in each.get("statement", {}))
    ]
    assert not re.search(f"Okapi|Narwhal|Payroll|{other}".encode(), path.read_bytes())
    ran = world.kg("audit", "export", "--output", path, "--group", "finance", "--as", "cy")
    assert ran.exit == 7


@pytest.mark.parametrize("format", FORMATS)
def test_a_period_holds_its_entries_and_an_empty_one_is_an_error(world, format):
    world.land("The Okapi queue holds refunds.")
    for _ in range(3):
        world.local.ask("refunds", groups=["example"])
    first, second, third = world.entries()[-3:]
    path = exported(world, format, since=first["time"], until=third["time"])
    if format == "jsonl":
        statements = [each["seq"] for each in world.entries() if "statement" in each]
        assert seqs(path) == [*statements, first["seq"], second["seq"], third["seq"] + 1]
        assert proved(path, written(world, "trust", "trust_root"))["hidden"] > 0
    else:
        assert seqs(path) == [first["seq"], second["seq"]]
    none = world.folder / "none"
    words = ("--format", format, "--output", none, "--until", "2001-01-01", "--as", "ada")
    ran = world.kg("audit", "export", *words)
    assert (ran.exit, ran.refusal["code"], none.exists()) == (1, "empty_period", False)


@pytest.mark.parametrize("format", FORMATS)
def test_no_file_appears_from_an_edited_log(world, format):
    world.local.ask("refunds")
    seq = len(world.entries()) - 1
    world.local.ask("refunds")
    edit = "CAST(replace(CAST(body AS TEXT), '\"allow\"', '\"error\"') AS BLOB)"
    world.sql(f"UPDATE entries SET body = {edit} WHERE seq = ?", seq)
    with pytest.raises(KgguardError) as caught:
        world.ada.audit_export(world.folder / "out" / "file", format=format)
    assert (caught.value.exit_code, list((world.folder / "out").iterdir())) == (8, [])


def append(world, count, **fields):
    draft = {
        "principal": "local",
        "auth": "none",
        "via": "cli",
        "action": "read",
        "group": "example",
    }
    drafts = [Draft(**draft, operation="ask", **fields) for _ in range(count)]
    world.ada._gate.workspace.ledger.record(drafts, None)


def test_no_cell_is_a_formula_under_any_separator(world):
    hostile = ["=1+1", " +1", "-2", "@SUM(A1)", "\t=1", "a\r\n=1", "a;=1", 'a,"=1', "＝1", "a|-1"]
    for each in hostile:
        append(world, 1, outcome="deny", reasons=(each, each), os_user=each)
    lines = exported(world, "csv").read_text().splitlines()
    assert len(lines) == len(world.entries()) + 1
    for separator in ",;\t|":
        cells = [cell for line in lines for cell in next(csv.reader([line], delimiter=separator))]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@＝"))]
    assert "'=1+1;' =1+1" in [row["reasons"] for row in csv.DictReader(lines)]


def test_the_sqlite_file_is_linked_and_its_views_answer(world):
    fact = world.land("The Okapi queue holds refunds.")
    world.local.ask("refunds", groups=["example"])
    assert world.kg("audit", "log", "--group", "example", "--as", "local").exit == 7
    path = exported(world, "sqlite")
    assert query(path, "PRAGMA foreign_key_check") == []
    assert len(query(path, "PRAGMA foreign_key_list(entries)")) == 4
    assert query(path, "SELECT reason, denials FROM denials_by_reason") == [("no_role", 1)]
    assert ("local", "ask") in query(
        path, f"SELECT principal, operation FROM exposure WHERE record = '{fact}'"
    )
    assert query(path, "SELECT principal, reads FROM reads_by_principal") == [("local", 1)]
    assert query(path, "SELECT proposer, approvals, last_step FROM proposals") == [
        ("local", 1, "applied")
    ]
    assert ("ada", "approved") in query(path, "SELECT principal, meaning FROM signatures")
    assert query(path, "SELECT sum(entries) FROM activity_by_day") == [(len(world.entries()),)]


def test_memory_does_not_grow_with_the_log(world):
    def peak(format):
        tracemalloc.start()
        try:
            exported(world, format)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    append(world, 600)
    for format in FORMATS:
        exported(world, format)
    small = [peak(format) for format in FORMATS]
    append(world, 2400)
    for format, before in zip(FORMATS, small, strict=True):
        assert peak(format) < before + 300_000, format
