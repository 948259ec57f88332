import asyncio
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import ladybug
import numpy as np
import pytest
from graph.samples import GROUP, NOW, entity, episode, fact, mention
from hypothesis import given, settings
from hypothesis import strategies as st

from kgguard._graph.damage import ProjectionDamaged
from kgguard._graph.ladybug import reader, writer
from kgguard._graph.ladybug.graph import LadybugGraph, Stray

AWKWARD = ["", " ", "NULL", "a\0b", "\"'", "\\", "\r\n", "[a,b]", "{x: 1}", "\u0301😀", "x" * 9000]
RECORDS = [
    entity("a", "Billing", labels=("Entity", "Service"), summary="s", attributes={"n": [1, None]}),
    entity("b", "PostgreSQL"),
    episode("e", entity_edges=("f",), source_description="runbook"),
    fact("f", "Billing uses PostgreSQL.", episodes=("e",), valid_at=NOW, attributes={"k": "é"}),
    mention("m"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.ladybug"


@pytest.fixture
def graph(path):
    return LadybugGraph(path, timeout=60)


@pytest.fixture(params=["row by row", "copy"])
def either_way(request, monkeypatch):
    if request.param == "copy":
        monkeypatch.setattr(writer, "_COPY_FROM_ROWS", 1)


def held(records):
    return sorted(records, key=lambda record: (record.kind, record.uuid))


def database(path):
    return ladybug.Database(path, buffer_pool_size=64 << 20, max_db_size=1 << 28)


def edit(path, *statements):
    with database(path) as db, ladybug.Connection(db) as connection:
        for statement in statements:
            connection.execute(statement).close()


def test_an_absent_graph_is_empty_and_reading_creates_nothing(graph, tmp_path):
    assert (graph.position(), list(graph.records())) == ("", [])
    assert list(tmp_path.iterdir()) == []


def test_a_write_without_records_makes_the_graph_and_clear_removes_it(graph, path):
    graph.write([], "0:abc", {})
    assert (graph.position(), list(graph.records())) == ("0:abc", [])
    graph.clear()
    assert (graph.position(), path.exists()) == ("", False)


def test_every_string_and_time_comes_back_exactly_after_insert_and_update(graph, either_way):
    times = [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC), NOW, None]
    for texts in (AWKWARD, AWKWARD[::-1]):
        records = list(RECORDS)
        for n, text in enumerate(texts):
            records += [
                entity(f"n{n}", text, labels=texts[:n], summary=text, attributes={text: 2**70}),
                episode(f"e{n}", text, name=text, entity_edges=["NULL"] * n),
                fact(f"f{n}", text, group_id=text, invalid_at=times[len(text) % 4]),
                mention(f"m{n}", group_id=text),
            ]
        graph.write(records, texts[3], {})
        assert (held(graph.records()), graph.position()) == (held(records), texts[3])


texts, ends, numbers = st.text(max_size=20), st.sampled_from("ab"), st.integers(0, 2)
moments = st.none() | st.datetimes(timezones=st.just(UTC))
any_record = st.one_of(
    st.builds(entity, ends, texts, labels=st.lists(texts, max_size=3)),
    st.builds(episode, st.just("e"), texts),
    st.builds(fact, numbers.map("f{}".format), texts, ends, ends, expired_at=moments),
    st.builds(mention, numbers.map("m{}".format), target=ends),
)


@settings(max_examples=8)
@given(st.lists(st.lists(any_record, min_size=3), min_size=2, max_size=3), st.sampled_from([1, 99]))
def test_the_graph_holds_the_last_version_of_each_record(writes, copy_from):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_COPY_FROM_ROWS", copy_from)
        graph, state = LadybugGraph(Path(folder, "graph"), timeout=60), {}
        for records in (RECORDS + writes[0], *writes[1:]):
            graph.write(records, "p", {})
            state |= {record.uuid: record for record in records}
        assert held(graph.records()) == held(state.values())


def test_a_write_of_many_commits_and_pages_can_be_repeated_with_new_ends(graph, monkeypatch):
    monkeypatch.setattr(writer, "_BYTES_PER_BATCH", 5 << 20)
    monkeypatch.setattr(reader, "_PAGE_ROWS", 1000)
    for source, target in ("ab", "ba"):
        records = [
            fact(f"f{n}", "t", source, target, episodes=["e"] * (n % 3)) for n in range(2600)
        ]
        records += [mention(f"m{n}", target=target) for n in range(2600)] + RECORDS
        graph.write(records, "p", {})
        assert held(graph.records()) == held(records)


@pytest.mark.parametrize("folder", ["it's [a]*?", "back\\slash é", "k=v", "{a,b}", "[\\a"])
def test_the_folder_may_have_any_name(tmp_path, folder):
    graph = LadybugGraph(tmp_path / folder / "graph", timeout=60)
    graph.write(RECORDS, "1", {})
    assert held(graph.records()) == held(RECORDS)


def test_a_lost_endpoint_is_damage_and_does_not_move_the_position(graph, either_way):
    graph.write(RECORDS, "1", {})
    with pytest.raises(ProjectionDamaged) as caught:
        graph.write([fact("g", target="private-name")], "2", {})
    assert "private-name" not in str(caught.value)
    assert graph.position() == "1"


def test_rows_that_fit_no_model_are_reported_and_an_upsert_mends_ours(graph, path):
    records = [*RECORDS, fact("lost"), fact("extra")]
    graph.write(records, "1", {})
    edit(
        path,
        "MATCH (:RelatesToNode_ {uuid: 'lost'})-[r:RELATES_TO]->() DELETE r",
        "MATCH (f:RelatesToNode_ {uuid: 'extra'}), (b:Entity {uuid: 'b'})"
        " CREATE (b)-[:RELATES_TO]->(f)",
        "MATCH (n:Entity {uuid: 'b'}) SET n.attributes = 'not json'",
        "MATCH (n:Episodic) SET n.valid_at = timestamp('20000-01-01')",
        "CREATE (:Entity {uuid: 'bare'})",
        "MATCH (e:Episodic) CREATE (:Saga {uuid: 's', group_id: 'g'})-[:HAS_EPISODE]->(e)",
        "CREATE NODE TABLE `My table` (id INT64 PRIMARY KEY)",
        "CREATE (:`My table` {id: 1})",
    )
    foreign = {
        Stray("entity_node", "bare", ""),
        Stray("Saga", "s", "g"),
        Stray("HAS_EPISODE", "", ""),
        Stray("My table", "", ""),
    }
    broken = {Stray("entity_edge", uuid, GROUP) for uuid in ("lost", "extra")}
    broken |= {Stray("entity_node", "b", GROUP), Stray("episodic_node", "e", GROUP)}
    assert {row for row in graph.records() if isinstance(row, Stray)} == foreign | broken
    graph.write(records, "2", {})
    assert held(graph.records()) == held([*records, *foreign])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_graphiti_has_the_same_tables_and_reads_back_what_we_wrote(graph, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kuzu", ladybug)
    from graphiti_core.driver.kuzu_driver import SCHEMA_QUERIES, KuzuDriver
    from graphiti_core.edges import EntityEdge, EpisodicEdge
    from graphiti_core.nodes import EntityNode, EpisodicNode

    vectors = {uuid: np.random.default_rng(1).random(256, np.float32) for uuid in "af"}
    graph.write(RECORDS, "1", vectors)

    async def read(driver):
        models = [EntityNode, EntityNode, EpisodicNode, EntityEdge, EpisodicEdge]
        for model, record in zip(models, RECORDS, strict=True):
            theirs = await model.get_by_uuid(driver, record.uuid)
            assert type(record).model_validate_json(theirs.model_dump_json()) == record
            listed = await model.get_by_group_ids(driver, [GROUP])
            assert theirs.model_dump() in [each.model_dump() for each in listed]
        node = await EntityNode.get_by_uuid(driver, "a")
        edge = await EntityEdge.get_by_uuid(driver, "f")
        await node.load_name_embedding(driver)
        await edge.load_fact_embedding(driver)
        assert node.name_embedding == vectors["a"].tolist()
        assert edge.fact_embedding == vectors["f"].tolist()

    def columns(db):
        with ladybug.Connection(db) as connection:
            tables = connection.execute("CALL show_tables() RETURN name").get_all()
            query = "CALL table_info('{}') RETURN name, type"
            return {t: sorted(connection.execute(query.format(t)).get_all()) for (t,) in tables}

    with database(path) as ours, database(":memory:") as theirs:
        with ladybug.Connection(theirs) as connection:
            connection.execute(SCHEMA_QUERIES)
        assert columns(theirs).items() <= columns(ours).items()
        monkeypatch.setattr(ladybug, "Database", lambda _: ours)
        driver = KuzuDriver()
        with driver.client:
            asyncio.run(read(driver))
