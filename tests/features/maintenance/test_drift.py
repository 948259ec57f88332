"""The graph and the index against the ledger, and making them again."""

import hashlib
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from kgguard._graph.ladybug.session import opened
from kgguard._store.schema import DERIVED_TABLES

FACT = "Billing stores invoices in PostgreSQL."
OTHER = "Payroll runs on Fridays."
THE_FACT = "MATCH (f:RelatesToNode_ {uuid: $uuid})"


def cypher(world, query, **parameters):
    path = world.workspace / "graph.ladybug"
    with opened(path, writable=True, wait_until=time.monotonic() + 30) as graph:
        graph.run(query, **parameters)


def index_sql(world, group, query, *values):
    path = world.workspace / "index" / f"{hashlib.sha256(group.encode()).hexdigest()}.db"
    with closing(sqlite3.connect(path)) as db, db:
        assert db.execute(query, values).rowcount == 1


def found(result):
    return {(each["store"], each["problem"], each["uuid"]) for each in result["drift"]}


def test_drift_names_each_row_added_altered_deleted_or_moved_and_rebuild_ends_it(world):
    proposed = world.local.bundle(
        "example", [f"Depot {n} opens at nine." for n in range(3)], provenance="rota"
    )
    world.apply(proposed)
    altered, deleted, moved = proposed["fact_uuids"]
    world.land(OTHER, "finance")
    assert world.kg("audit", "drift", "--as", "ada").exit == 0
    cypher(world, f"{THE_FACT} SET f.fact = 'Depot is shut.'", uuid=altered)
    cypher(world, f"{THE_FACT} DETACH DELETE f", uuid=deleted)
    cypher(world, f"{THE_FACT} SET f.group_id = 'finance'", uuid=moved)
    cypher(world, "CREATE (:Entity {uuid: 'added', group_id: 'example', name: 'Mole'})")
    index_sql(world, "example", "UPDATE fact_rows SET words = 'shut' WHERE uuid = ?", altered)
    add = "INSERT INTO fact_rows (uuid, words) VALUES (?, 'depot')"
    index_sql(world, "example", add, "added")
    index_sql(world, "finance", add, moved)
    for uuid in (deleted, moved):
        index_sql(world, "example", "DELETE FROM fact_rows WHERE uuid = ?", uuid)
    ran = world.kg("audit", "drift", "--as", "ada")
    assert ran.exit == 8
    assert found(ran.json) == {
        ("graph", "altered", altered),
        ("graph", "missing", deleted),
        ("graph", "altered", moved),
        ("graph", "unaccounted", "added"),
        ("index", "altered", altered),
        ("index", "missing", deleted),
        ("index", "missing", moved),
        ("index", "unaccounted", moved),
        ("index", "unaccounted", "added"),
    }
    assert world.entries()[-1]["reasons"] == ["drift"]
    assert not world.kg("rebuild", "--as", "ada").json["applied"]
    assert world.ada.drift()["total"] == 9
    assert world.kg("rebuild", "--apply", "--as", "ada").exit == 0
    assert world.ada.drift()["drift"] == []


def test_an_auditor_sees_only_their_own_groups_drift_and_no_strays_text(world):
    ours, theirs = world.land(FACT), world.land(OTHER, "finance")
    bo = world.enrol("bo", "auditor")
    for uuid in (ours, theirs):
        cypher(world, f"{THE_FACT} SET f.fact = 'Changed.'", uuid=uuid)
    cypher(world, "CREATE (:Entity {uuid: $uuid, group_id: 'no such group'})", uuid="a\x1b[2J b")
    cypher(world, "CREATE (:Entity {uuid: 'groupless'})")
    assert found(bo.drift()) == {("graph", "altered", ours)}
    assert bo.drift()["total"] == 1
    assert {uuid for *_, uuid in found(world.ada.drift())} == {
        ours,
        theirs,
        "<invalid>",
        "groupless",
    }


def test_a_store_that_cannot_be_opened_is_drift(world):
    world.land(FACT)
    world.close()
    for path in (world.workspace / "graph.ladybug", *(world.workspace / "index").glob("*.db")):
        path.write_bytes(b"not a database" * 1000)
    assert found(world.ada.drift()) == {("graph", "damaged", None), ("index", "damaged", None)}
    world.ada.rebuild(apply=True)
    assert world.ada.drift()["drift"] == []


def eventful(world):
    world.land(OTHER, "finance")
    retired = world.land("Billing keeps invoices on tape.")
    world.apply(world.local.retire("example", edges=[retired], reason="moved"))
    facts = [FACT, *(f"Billing sends invoices to Depot {n}." for n in range(8))]
    world.apply(world.local.bundle("example", facts, provenance="runbook"))
    world.ada.reject(world.local.propose("example", "Billing loses invoices.")["proposed"])


def answers(world):
    ada = world.ada
    asked = [
        *(ada.ask(query, limit=20) for query in ("invoices", "who gets paid", "tape")),
        ada.ask("invoices", history=True, limit=20),
        ada.ask("depot", keyword=True),
        ada.nodes("Billing"),
        ada.episodes(),
        ada.rejected(),
    ]
    return [{key: value for key, value in each.items() if key != "audit_seq"} for each in asked]


def test_with_graph_and_index_deleted_rebuild_gives_the_same_answers(world):
    eventful(world)
    before = answers(world)
    assert len(before[0]["facts"]) >= 9
    world.close()
    for name in ("index", "graph.ladybug.d"):
        shutil.rmtree(world.workspace / name)
    (world.workspace / "graph.ladybug").unlink()
    assert {problem for _, problem, _ in found(world.ada.drift())} == {"missing"}
    world.ada.rebuild(apply=True)
    # Before any read, since a read would heal the index by itself.
    assert world.ada.drift()["drift"] == []
    assert answers(world) == before


def test_rebuild_repairs_every_derived_table(world):
    eventful(world)
    before = answers(world)
    world.close()
    for table in DERIVED_TABLES:
        world.sql(f"DELETE FROM {table}")
    world.sql("INSERT INTO entry_index (seq) VALUES (99999)")
    assert world.kg("audit", "verify").exit == 8
    rebuilt = world.kg("rebuild", "--apply", "--as", "ada").json
    assert set(rebuilt["wrong_tables"]) == {*DERIVED_TABLES, "entry_index"}
    assert world.kg("audit", "verify").exit == 0
    assert answers(world) == before


def test_a_user_whose_pin_is_older_than_lost_marks_is_refused_until_the_rebuild(world):
    shutil.copytree(world.home, world.folder / "older")
    older = {"KGGUARD_HOME": str(world.folder / "older")}
    eventful(world)
    world.close()
    world.sql("DELETE FROM marks")
    assert world.kg("status", **older).exit == 8
    assert world.kg("rebuild", "--apply", "--as", "ada").json["wrong_tables"] == ["marks"]
    assert world.kg("status", **older).exit == 0


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE content SET body = replace(body, 'PostgreSQL', 'MongoDB')",
        "UPDATE entries SET body = replace(body, 'library', 'cli') WHERE seq = 1",
    ],
)
def test_rebuild_builds_nothing_on_a_damaged_log(world, damage):
    world.land(FACT)
    world.close()
    world.sql(damage)
    graph = (world.workspace / "graph.ladybug").read_bytes()
    assert world.kg("rebuild", "--apply", "--as", "ada").exit == 8
    assert (world.workspace / "graph.ladybug").read_bytes() == graph
