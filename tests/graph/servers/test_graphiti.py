"""Graphiti itself reads what we write, and we adopt what it wrote."""

import asyncio
import re
from datetime import UTC, datetime

import pytest
from snapshot_files import exported, fake_secret, uid

from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.graphiti.loading import load_graphiti
from kgguard._graph.servers.connection import GRAPHITI_FULL_TEXT, GRAPHITI_RANGE
from kgguard.errors import CarriesSecret, Denied, Failed, InvalidInput, NotFound

FACT = "Billing stores invoices in PostgreSQL 16."
THEIRS = "Search keeps its shards in Riga."
TIME = datetime(2026, 1, 2, 3, 4, 5, 6, UTC)


def embed(text):
    return builtin_embedder().embed([text])[0].tolist()


def with_driver(server, work, group="example"):
    """The driver is made outside the event loop, where it builds no index of its own."""
    load_graphiti()
    from graphiti_core.driver.falkordb_driver import FalkorDriver
    from graphiti_core.driver.neo4j_driver import Neo4jDriver

    if server.name == "neo4j":
        driver = Neo4jDriver(server.uri, "neo4j", server.password)
    else:
        driver = FalkorDriver("127.0.0.1", server.port, password=server.password, database=group)

    async def run():
        try:
            return await work(driver)
        finally:
            await driver.close()

    return asyncio.run(run())


def graphiti(driver):
    from graphiti_core import Graphiti
    from graphiti_core.cross_encoder import CrossEncoderClient
    from graphiti_core.embedder import EmbedderClient
    from graphiti_core.llm_client import LLMClient

    class Embedder(EmbedderClient):
        async def create(self, input_data):
            return embed(input_data[0])

    class NoModel(LLMClient, CrossEncoderClient):
        async def _generate_response(self, *_, **__):
            raise AssertionError("a search needs no model")

        rank = _generate_response

    none = NoModel(None)
    return Graphiti(graph_driver=driver, embedder=Embedder(), llm_client=none, cross_encoder=none)


def write_with_graphiti(server, text=THEIRS, group="example", key="theirs"):
    async def save(driver):
        from graphiti_core import edges, nodes

        def common(name):
            return {"uuid": uid(f"{key} {name}"), "group_id": group, "created_at": TIME}

        def ends(source, target):
            return {"source_node_uuid": source.uuid, "target_node_uuid": target.uuid}

        source, target = (
            nodes.EntityNode(
                **common(name),
                name=name,
                labels=["Place"],
                attributes={"tier": 2},
                name_embedding=[0.5] * 8,
            )
            for name in ("Search", "Riga")
        )
        told = {"source": nodes.EpisodeType.text, "source_description": "wiki", "valid_at": TIME}
        episode = nodes.EpisodicNode(**common("episode"), name="note", content=text, **told)
        fact = edges.EntityEdge(
            **common("fact"),
            **ends(source, target),
            name="KEEPS",
            fact=text,
            fact_embedding=embed(text),
            episodes=[episode.uuid],
            valid_at=TIME,
            attributes={"sure": True},
        )
        mention = edges.EpisodicEdge(**common("mention"), **ends(episode, source))
        community = nodes.CommunityNode(**common("all"), name="All", name_embedding=[0.5] * 8)
        for each in (source, target, episode, fact, mention, community):
            await each.save(driver)

    with_driver(server, save, group)
    return uid(f"{key} fact")


def facts_in(server, group="example"):
    query = "MATCH ()-[e:RELATES_TO]->() WHERE e.group_id = $name RETURN e.fact"
    return sorted(fact for (fact,) in server.query(query, group, name=group))


def test_graphitis_own_search_finds_our_facts(world, server):
    fact = world.land(FACT)
    world.land("Payroll stores invoices in Oracle.", "finance")

    async def search(driver):
        from graphiti_core.search import search_config as config

        client = graphiti(driver)
        found = await client.search("Where are invoices stored?", group_ids=["example"])
        assert [(each.uuid, each.fact) for each in found] == [(fact, FACT)]
        assert found[0].created_at.tzinfo
        for method in ("bm25", "cosine_similarity"):
            only = config.SearchConfig(
                edge_config=config.EdgeSearchConfig(
                    search_methods=[config.EdgeSearchMethod[method]]
                ),
                node_config=config.NodeSearchConfig(
                    search_methods=[config.NodeSearchMethod[method]]
                ),
                episode_config=config.EpisodeSearchConfig(search_methods=["bm25"]),
            )
            results = await client.search_("Billing invoices", only, ["example"])
            assert [each.uuid for each in results.edges] == [fact]
            assert "Billing" in [each.name for each in results.nodes]
            assert [each.content for each in results.episodes] == [FACT]
        await driver.build_indices_and_constraints()

    with_driver(server, search)
    assert (world.facts("invoices", groups=["example"]), world.ada.drift()["drift"]) == ([FACT], [])


def test_our_indexes_have_graphitis_names_and_properties():
    load_graphiti()
    from graphiti_core import graph_queries as theirs
    from graphiti_core.driver.driver import GraphProvider

    def read(statement):
        label, on = re.search(r":(\w+)[])].*? ON (.*)", statement, re.DOTALL).groups()
        return re.search(r"INDEX (\w+)", statement)[1], label, tuple(re.findall(r"\.(\w+)", on))

    full_text = {(name, label, keys) for label, (name, keys) in GRAPHITI_FULL_TEXT.items()}
    assert full_text == set(map(read, theirs.get_fulltext_indices(GraphProvider.NEO4J)))
    ranges = {(name, label, (key,)) for (label, key), name in GRAPHITI_RANGE.items()}
    assert ranges <= set(map(read, theirs.get_range_indices(GraphProvider.NEO4J)))


def test_a_fact_written_straight_into_the_server_is_never_served_and_shows_as_drift(world, server):
    world.land(FACT)
    planted = write_with_graphiti(server)

    async def search(driver):
        return await graphiti(driver).search("shards", group_ids=["example"])

    assert planted in [each.uuid for each in with_driver(server, search)]
    assert THEIRS not in world.facts(THEIRS) + world.facts("shards", keyword=True)
    with pytest.raises(NotFound):
        world.local.edge(planted)
    drift = world.ada.drift()["drift"]
    assert {each["problem"] for each in drift} == {"unaccounted"}
    assert len(drift) == 6
    assert planted in [each["uuid"] for each in drift]

    world.ada.rebuild(apply=True)
    assert (facts_in(server), world.ada.drift()["drift"]) == ([FACT], [])
    assert world.facts("invoices") == [FACT]


def test_nothing_but_a_clear_order_deletes_a_graph_that_was_there_first(world, server):
    write_with_graphiti(server)
    world.ada.approve(world.local.propose("example", FACT)["proposed"])
    world.ada.approve(world.local.propose("finance", "Payroll runs monthly.")["proposed"])
    assert "kg adopt example" in world.ada.drain(apply=True)["warnings"][0]
    assert facts_in(server, "finance") == ["Payroll runs monthly."]
    for attempt in (lambda: world.facts("invoices"), lambda: world.ada.rebuild(apply=True)):
        with pytest.raises(Failed, match="kg adopt example") as caught:
            attempt()
        assert caught.value.code == "graph_not_ours"
    assert world.kg("adopt", "example", "--discard", "--as", "ada").json["discarded"] == 6
    assert facts_in(server) == [THEIRS]

    assert world.kg("adopt", "example", "--discard", "--apply", "--as", "ada").exit == 0
    assert (facts_in(server), world.ada.drift()["drift"]) == ([FACT], [])


def test_a_graph_that_graphiti_wrote_is_adopted_as_a_signed_import(world, server):
    fact = write_with_graphiti(server)
    with pytest.raises(Denied):
        world.local.adopt("example")
    planned = world.ada.adopt("example")
    assert (planned["applied"], planned["not_imported"]) == (False, 1)
    assert (sum(planned["planned"].values()), world.facts("shards")) == (5, [])

    done = world.kg("adopt", "example", "--apply", "--as", "ada").json
    assert (done["applied"], done["warnings"]) == (True, [])
    assert world.facts("shards") == facts_in(server) == [THEIRS]
    held = exported(world, "example")
    assert (held[fact]["attributes"], held[fact]["valid_at"]) == (
        {"sure": True},
        "2026-01-02T03:04:05.000006Z",
    )
    riga = held[uid("theirs Riga")]
    assert (riga["labels"], riga["attributes"]) == (["Entity", "Place"], {"tier": 2})
    assert [each["kind"] for each in world.ada.drift()["drift"]] == ["Community"]
    assert world.ada.adopt("example", apply=True)["proposals"] == []
    assert world.kg("audit", "verify").exit == 0


def test_a_secret_stops_an_adoption_and_is_neither_stored_nor_echoed(world, server):
    write_with_graphiti(server)
    leaky = write_with_graphiti(server, f"The token is {fake_secret()}.", key="leaky")
    with pytest.raises(CarriesSecret, match=r"record [0-9a-f-]{36}") as caught:
        world.ada.adopt("example", apply=True)
    assert world.facts("shards") == []

    done = world.ada.adopt("example", apply=True, skip_invalid=True)
    assert {"uuid": leaky, "code": "secret"}.items() <= next(
        each for each in done["skipped"] if each["uuid"] == leaky
    ).items()
    assert world.facts("shards token", keyword=True)[0] == THEIRS
    assert fake_secret() not in f"{caught.value} {done} {world.ada.drift()}"
    assert fake_secret().encode() not in world.stored_bytes()


def test_under_strict_the_graph_is_untouched_until_a_second_person_approves(make_world, server):
    world = make_world(settings=server.settings(), profile="strict")
    bo = world.enrol("bo", "approver")
    write_with_graphiti(server)
    queued = world.ada.adopt("example", apply=True)
    assert queued["applied"] is False
    with pytest.raises(Failed, match="kg adopt"):
        world.ada.rebuild(apply=True)
    assert (world.facts("shards", by="ada"), facts_in(server)) == ([], [THEIRS])

    bo.approve(queued["proposed"])
    assert "warnings" not in world.ada.drain(apply=True)
    assert world.facts("shards", by="ada") == facts_in(server) == [THEIRS]


def test_a_group_of_another_name_is_copied_and_left_as_it_was(world, server):
    write_with_graphiti(server, group="main")
    before = server.query(
        "MATCH (n {group_id: 'main'}) RETURN properties(n) ORDER BY n.uuid", "main"
    )
    assert world.ada.adopt("example", source="main", apply=True)["warnings"] == []
    world.ada.rebuild(apply=True)
    assert world.facts("shards") == facts_in(server) == facts_in(server, "main") == [THEIRS]
    after = server.query(
        "MATCH (n {group_id: 'main'}) RETURN properties(n) ORDER BY n.uuid", "main"
    )
    assert after == before
    with pytest.raises(InvalidInput, match="another of this log's groups"):
        world.ada.adopt("example", source="finance")
