"""Only an approved change ends a fact, and then no default read states it."""

import json
from concurrent.futures import ThreadPoolExecutor

from snapshot_files import entity, episode, record, restore, story, uid

FRANKFURT = "The billing service runs in Frankfurt."
GO = "The billing service is written in Go."


def default_reads(world, query):
    call = world.local.call
    episodes = [each["uuid"] for each in call("get_episodes")["episodes"]]
    searches = ("ask", "nodes", "search_memory_facts", "search_nodes")
    answers = [call(name, {"query": query}) for name in searches]
    answers += [call("episodes"), call("get_episodes")]
    answers += [call("get_episode_entities", {"episode_uuids": episodes})]
    return json.dumps([{**each, "query": ""} for each in answers])


def retire(world, uuid):
    world.apply(world.local.retire("example", edges=[uuid], reason="it moved"))


def test_a_new_workspace_answers_with_nothing(world):
    assert (world.facts("billing"), world.local.nodes("billing")["nodes"]) == ([], [])
    assert world.local.episodes()["episodes"] == []


def test_a_second_fact_about_one_subject_ends_nothing(world):
    world.land(FRANKFURT)
    world.land(GO)
    assert sorted(world.facts("billing service")) == [GO, FRANKFURT]


def test_a_revised_fact_is_only_in_history_with_its_end_and_successor(world):
    old = world.land(FRANKFURT)
    new = world.land("The billing service runs in Dublin.", operation="revise", supersedes=old)
    assert "Frankfurt" not in default_reads(world, "billing service Frankfurt")
    assert world.local.ask("billing")["suppressed_invalidated"] == 1
    history = {each["uuid"]: each for each in world.local.ask("billing", history=True)["facts"]}
    assert history[old]["invalid_at"] and history[old]["superseded_by"] == new
    assert history[new]["invalid_at"] is None


def test_a_retired_fact_is_in_no_summary_attribute_or_episode(world):
    records = [
        *story("old", FRANKFURT, "Billing", "Region"),
        entity("Billing", summary="Hosted in Frankfurt.", attributes={"city": "Frankfurt"}),
        episode("old episode", FRANKFURT, name=FRANKFURT, source_description="a Frankfurt visit"),
    ]
    restore(world, records)
    assert "Hosted in Frankfurt" in default_reads(world, "billing")
    retire(world, uid("old"))
    assert "Frankfurt" not in default_reads(world, "billing")


def test_a_retired_fact_is_found_among_an_episodes_many_edges(world):
    ends = {"source_node_uuid": uid("old episode"), "target_node_uuid": uid("Billing")}
    mentions = [
        {**record("episodic_edge", "", "example", **ends), "uuid": f"0-{n}"} for n in range(1001)
    ]
    restore(world, [*mentions, *story("old", FRANKFURT), episode("old episode", FRANKFURT)])
    retire(world, uid("old"))
    assert "Frankfurt" not in default_reads(world, "billing")


def test_ended_facts_do_not_crowd_out_a_current_one(world):
    ended = {"invalid_at": "2026-02-01T00:00:00Z"}
    records = [r for n in range(50) for r in story(n, f"Billing service build {n}.", **ended)]
    restore(world, records + story("current", GO))
    assert world.facts("billing service build", limit=1) == [GO]


def test_a_reader_gets_only_the_id_of_an_unapproved_proposal(world):
    proposed = world.local.propose("example", FRANKFURT)["proposed"]
    answer = world.enrol("scout", "reader", kind="agent").ask("billing")
    assert (answer["facts"], answer["pending"]) == ([], [{"id": proposed, "domain": "example"}])
    assert world.ada.ask("billing")["pending"][0]["text"] == FRANKFURT


def test_facts_written_to_two_groups_at_once_stay_each_in_its_own(world):
    local, ada = world.local, world.ada
    with ThreadPoolExecutor(2) as pool:
        made = list(pool.map(local.propose, ("example", "finance"), (FRANKFURT, GO)))
    ada.approve([each["proposed"] for each in made])
    ada.drain(apply=True)
    assert world.facts("billing", groups="example") == [FRANKFURT]
    assert world.facts("billing", groups="finance") == [GO]
