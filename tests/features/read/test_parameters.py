"""Each parameter of a read does what it says."""

import pytest
from snapshot_files import entity, restore, story, uid
from world import World

from kgguard.errors import InvalidInput

CHAIN = ["Alpha", "Beta", "Gamma", "Delta", "Omega"]
FIELDS = {
    "a": {"name": "CALLS", "valid_at": "2020-01-01T00:00:00Z"},
    "b": {"name": "CALLS", "valid_at": "2021-01-01T00:00:00Z"},
    "c": {"name": "FEEDS", "valid_at": None},
    "d": {
        "name": "FEEDS",
        "valid_at": "2019-01-01T00:00:00Z",
        "invalid_at": "2022-01-01T00:00:00Z",
    },
}
KEYS = {uid(key): key for key in [*FIELDS, *CHAIN]}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("chain") / "world")
    records = story("car", "The doctor bought an automobile.", "Doctor", "Automobile")
    for (key, fields), first, second in zip(FIELDS.items(), CHAIN, CHAIN[1:], strict=False):
        records += story(key, f"{first} sends traffic to {second}.", first, second, **fields)
    records += [{**entity(name), "name": f"{name} service"} for name in CHAIN]
    records += [{**entity("Gamma", labels=["Entity", "Queue"]), "name": "Gamma service"}]
    restore(world, records)
    yield world
    world.close()


def facts(world, **arguments):
    found = world.local.call("search_memory_facts", {"query": "traffic", **arguments})
    return "".join(KEYS[each["uuid"]] for each in found["facts"] if each["uuid"] in KEYS)


def nodes(world, **arguments):
    found = world.local.call("search_nodes", {"query": "service", **arguments})
    return [KEYS[each["uuid"]] for each in found["nodes"] if each["uuid"] in KEYS]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, "abc"),
        ({"include_invalidated": True}, "abcd"),
        ({"edge_types": ["CALLS"]}, "ab"),
        ({"edge_types": ["CALLS", "FEEDS"]}, "abc"),
        ({"edge_types": ["FEEDS"], "max_facts": 1}, "c"),
        ({"edge_types": []}, "abc"),
        ({"edge_types": ["OWNS"]}, ""),
        ({"valid_at_after": "2021-01-01"}, "b"),
        ({"valid_at_after": "2021-01-01T00:00:01Z"}, ""),
        ({"valid_at_after": "2021-01-01T01:00:00+01:00"}, "b"),
        ({"valid_at_before": "2020-01-01T00:00:00Z"}, "a"),
        ({"valid_at_after": "2019-06-01", "valid_at_before": "2020-06-01"}, "a"),
        ({"valid_at_after": "", "center_node_uuid": ""}, "abc"),
        ({"invalid_at_after": "2021-01-01"}, ""),
        ({"invalid_at_after": "2021-01-01", "include_invalidated": True}, "d"),
        ({"invalid_at_before": "2021-01-01", "include_invalidated": True}, ""),
        ({"invalid_at_before": "2022-01-01", "include_invalidated": True}, "d"),
    ],
)
def test_filters_choose_the_facts(chain, arguments, expected):
    assert "".join(sorted(facts(chain, **arguments))) == expected


def test_a_centre_puts_the_nearest_first_and_an_unknown_one_changes_nothing(chain):
    assert facts(chain, center_node_uuid=uid("Alpha")) == "abc"
    assert facts(chain, center_node_uuid=uid("Delta")) == "cba"
    assert nodes(chain, center_node_uuid=uid("Alpha"))[:4] == CHAIN[:4]
    assert nodes(chain, center_node_uuid=uid("Delta"))[0] == "Delta"
    assert facts(chain, center_node_uuid=uid("nobody")) == facts(chain)


def test_entity_types_choose_the_entities(chain):
    assert nodes(chain, entity_types=["Queue"], max_nodes=1) == ["Gamma"]
    assert nodes(chain, entity_types=["Person"]) == []
    assert len(nodes(chain, max_nodes=2)) == 2


def test_the_command_lines_flags_reach_the_search(chain):
    def found(*words, key="facts"):
        return chain.kg(*words).json[key]

    assert [each["uuid"] for each in found("ask", "car")] == [uid("car")]
    assert found("ask", "car", "--keyword") == []
    assert [each["name"] for each in found("nodes", "car", key="nodes")] == ["Automobile"]
    assert found("nodes", "car", "--keyword", key="nodes") == []
    assert len(found("ask", "traffic", "--keyword")) == 3
    assert len(found("ask", "traffic", "--keyword", "--history")) == 4
    assert len(found("ask", "traffic", "--limit", "2")) == 2
    assert found("ask", "traffic", "finance") == []
    assert len(found("episodes", "example", "--limit", "2", key="episodes")) == 2
    assert found("status", key="groups") == [
        {"group": "example", "nodes": 12},
        {"group": "finance", "nodes": 0},
    ]


def test_an_edges_entry_lists_the_episodes_shown_with_it(chain):
    [episode] = chain.kg("edge", uid("a")).json["episodes"]
    assert chain.entries()[-1]["ids"] == [uid("a"), episode["uuid"]] == [uid("a"), uid("a episode")]


@pytest.mark.parametrize(
    "query", ['"traffic', "traffic* NEAR(", "traffic'); DROP TABLE x;--", "traffic\x00\x1b[2J"]
)
def test_a_query_is_words_and_never_syntax(chain, query):
    assert "".join(sorted(facts(chain, query=query))) == "abc"


@pytest.mark.parametrize("arguments", [{"max_facts": 1001}, {"query": "x" * 4001}])
def test_a_limit_is_refused_past_and_not_quietly_applied(chain, arguments):
    with pytest.raises(InvalidInput, match=next(iter(arguments))):
        facts(chain, **arguments)
