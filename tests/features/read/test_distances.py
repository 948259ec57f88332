"""`center_node_uuid` orders matches by a walk over the ledger's facts, and not over the graph."""

import random
from collections import defaultdict

import pytest
from snapshot_files import restore, story, uid

from kgguard._features.read import walking
from kgguard._files import file_lock


def linked(world, pairs, **fields):
    told = (story(f"{a}-{b}", f"{a} calls {b}.", a, b, **fields) for a, b in pairs)
    restore(world, [record for each in told for record in each])


def calls(world, **arguments):
    asked = {"query": "calls", "max_facts": 100, "max_chars": 1_000_000, **arguments}
    found = world.local.call("search_memory_facts", asked)["facts"]
    return [tuple(each["fact"].rstrip(".").split(" calls ")) for each in found]


def hops_from(center, pairs):
    """The plain breadth-first search, for three hops."""
    hops = defaultdict(lambda: 4, {center: 0})
    for hop in (1, 2, 3):
        for ends in pairs:
            if hop - 1 in (hops[end] for end in ends):
                hops.update({end: min(hops[end], hop) for end in ends})
    return hops


@pytest.mark.parametrize("few", [False, True], ids=["many matches", "few matches"])
def test_the_order_is_that_of_a_plain_search_of_three_hops_in_either_direction(world, few):
    choose, names = random.Random(1).choice, [f"N{n}" for n in range(40)]
    pairs = sorted({(choose(names), choose(names)) for _ in range(55)})
    # With few matches their side of the walk is the cheaper to grow, and with many the centre's.
    wanted = pairs[::14] if few else pairs
    linked(world, pairs)
    linked(world, wanted, name="WANTED")
    by_score = calls(world, edge_types=["WANTED"])
    assert sorted(by_score) == wanted
    for center in sorted({end for pair in pairs for end in pair}):
        hops = hops_from(center, pairs)
        nearest_first = sorted(by_score, key=lambda ends: min(hops[end] for end in ends))
        assert calls(world, edge_types=["WANTED"], center_node_uuid=uid(center)) == nearest_first


def test_an_ended_fact_still_joins_its_entities(world):
    linked(world, ["AB", "BC", "DE", "EF"])
    world.apply(world.local.retire("example", edges=[uid("A-B"), uid("D-E")], reason="It moved."))
    assert calls(world, center_node_uuid=uid("A"))[0] == ("B", "C")
    assert calls(world, center_node_uuid=uid("D"))[0] == ("E", "F")


def test_a_hub_is_crossed_without_verifying_its_facts(world, monkeypatch):
    monkeypatch.setattr(walking, "FACTS_PER_ENTITY", 3)
    linked(world, [("Hub", f"Spoke{n}") for n in range(12)], name="SPOKE")
    linked(world, [*((f"Spoke{n}", f"Rim{n}") for n in range(12)), ("Far", "Away")])
    for center in ("Hub", "Spoke0"):
        asked = {"edge_types": ["RELATES"], "center_node_uuid": uid(center)}
        assert calls(world, query="Away calls", **asked)[-1] == ("Far", "Away")


def test_a_link_that_was_planted_in_the_ledgers_tables_is_no_short_cut(world):
    linked(world, ["AB", "BC", "YZ"])
    before = calls(world, query="Y calls Z", center_node_uuid=uid("A"))
    assert before[-1] == ("Y", "Z")
    world.sql(f"INSERT INTO links VALUES ('{uid('Y')}', '{uid('A-B')}', 0)")
    world.sql(f"INSERT INTO links VALUES ('{uid('A')}', '{uid('Y-Z')}', 0)")
    assert calls(world, query="Y calls Z", center_node_uuid=uid("A")) == before


def test_a_graph_that_another_program_holds_delays_no_read(world):
    linked(world, ["AB", "BC"])
    with file_lock(world.workspace / "graph.ladybug.d/lock", 1):
        assert calls(world, center_node_uuid=uid("C")) == [("B", "C"), ("A", "B")]
