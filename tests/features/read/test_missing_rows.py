"""A read that meets a missing or altered row says so."""

import pytest
from snapshot_files import episode, restore, story, uid

from kgguard.errors import NotFound, Tampered

FRANKFURT = "The billing service runs in Frankfurt."
GO = "The billing service is written in Go."
EDITS = {
    "record deleted": ["DELETE FROM records WHERE id = ?"],
    "content deleted": ["DELETE FROM content WHERE id = ?"],
    "both deleted": ["DELETE FROM records WHERE id = ?", "DELETE FROM content WHERE id = ?"],
    "moved": ["UPDATE records SET grp = 'finance' WHERE id = ?"],
    "altered": ["UPDATE content SET body = replace(body, 'Frankfurt', 'Paris') WHERE id = ?"],
}


def edit(world, how, uuid):
    world.close()
    for statement in EDITS[how]:
        world.sql(statement, uuid)


@pytest.fixture
def reads(world):
    restore(world, [*story("old", FRANKFURT, "Billing", "Region"), *story("kept", GO)])
    told = {"episode_uuids": [uid("old episode")]}
    return {
        "ask": lambda: world.local.ask("billing", "example"),
        "search": lambda: world.local.call("search_memory_facts", {"query": "billing"}),
        "episodes": lambda: world.local.episodes("example"),
        "entities": lambda: world.local.call("get_episode_entities", told),
        "subgraph": lambda: world.local.subgraph("Billing"),
        "trace": lambda: world.local.trace("Billing", "Region"),
        "timeline": lambda: world.local.timeline("Billing"),
    }


@pytest.mark.parametrize("how", EDITS)
def test_each_read_that_would_have_given_the_fact_warns(world, reads, how):
    assert [name for name, read in reads.items() if "warnings" in read()] == []
    edit(world, how, uid("old"))
    for name, read in reads.items():
        assert "kg audit verify" in read().get("warnings", [""])[0], name
    assert world.facts("billing", groups="example") == [GO]
    assert world.entries()[-1]["reasons"] == ["tampered"]


def test_a_missing_entity_is_reported(world, reads):
    edit(world, "record deleted", uid("Region"))
    assert world.local.nodes("region")["warnings"] and reads["subgraph"]()["warnings"]


@pytest.mark.parametrize("how", ["record deleted", "both deleted"])
def test_a_fact_whose_row_is_gone_is_not_called_unknown(world, reads, how):
    edit(world, how, uid("old"))
    with pytest.raises(Tampered):
        world.local.edge(uid("old"))
    with pytest.raises(NotFound):
        world.enrol("bo", "reader", groups=["finance"]).edge(uid("old"))


def test_a_damaged_proposal_is_reported_beside_the_answer(world):
    world.land(GO)
    edit(world, "altered", world.local.propose("example", FRANKFURT)["fact_uuids"][0])
    answer = world.ada.ask("billing")
    assert answer["warnings"] and [each["fact"] for each in answer["facts"]] == [GO]


def test_an_erased_fact_and_one_that_never_came_are_no_damage(world, reads):
    restore(world, [episode("citing", "A note.", entity_edges=[uid("never")])])
    world.apply(world.local.erase("example", edges=[uid("old")], reason="Asked."))
    assert [name for name in ("ask", "episodes", "subgraph") if "warnings" in reads[name]()] == []
    with pytest.raises(NotFound):
        world.local.edge(uid("never"))


def test_a_document_is_not_listed_as_whole_when_a_fact_is_gone(world):
    file = world.folder / "notes.md"
    file.write_text(f"{FRANKFURT}\n\n{GO}\n")
    world.ada.ingest(file, domain="example", apply=True)
    edit(world, "both deleted", world.local.ask("Frankfurt")["facts"][0]["uuid"])
    with pytest.raises(Tampered):
        world.local.documents(document="notes.md")
