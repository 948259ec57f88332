"""The index and the graph are only hints: they heal, and nothing is served on their word."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from snapshot_files import restore, story, uid

from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.index import SearchIndex, record_vectors
from kgguard._graph.ladybug.graph import LadybugGraph
from kgguard._projections import projections, replay
from kgguard._records import RECORD_TYPES
from kgguard.errors import Tampered

FIRST = "Alpha sends traffic to Beta."
SECOND = "Beta sends traffic to Gamma."
FORGED = "Mallory takes traffic from everyone."


def files(world, part):
    patterns = ["index/*.db"] if part == "index" else ["graph.ladybug", "graph.ladybug.d/seal"]
    return [path for pattern in patterns for path in world.workspace.glob(pattern)]


def from_each_end(world):
    calls = ({"query": "traffic", "center_node_uuid": uid(end)} for end in ("Alpha", "Gamma"))
    found = (world.local.call("search_memory_facts", each)["facts"] for each in calls)
    return [[each["fact"] for each in facts] for facts in found]


def fill(world):
    restore(
        world, story("first", FIRST, "Alpha", "Beta") + story("second", SECOND, "Beta", "Gamma")
    )


def slip_in(world, fields):
    """Write to both projections as kgguard would, leaving their positions as they were."""
    records = [RECORD_TYPES[each["kind"]].model_validate(each) for each in fields]
    index = SearchIndex(world.workspace / "index", "example", builtin_embedder())
    index.write(records, index.position())
    assert {hit.uuid for hit in index.search("entity_edge", "Mallory", 9)} == {
        each.uuid for each in records if each.kind == "entity_edge"
    }
    index.close()
    graph = LadybugGraph(world.workspace / "graph.ladybug", timeout=30)
    graph.write(records, graph.position(), record_vectors(builtin_embedder(), records))


@pytest.mark.parametrize("part", ["index", "graph"])
@pytest.mark.parametrize("damage", ["deleted", "overwritten", "cut", "stale", "another log's"])
def test_a_lost_damaged_or_stale_projection_heals(world, make_world, part, damage):
    source = make_world("other") if damage == "another log's" else world
    restore(source, story("first", FIRST, "Alpha", "Beta"))
    kept = {path.relative_to(source.workspace): path.read_bytes() for path in files(source, part)}
    fill(world)
    world.facts("traffic")
    main = files(world, part)[0]
    if damage == "deleted":
        shutil.rmtree(main.parent) if part == "index" else main.unlink()
    elif damage in ("overwritten", "cut"):
        data = main.read_bytes()
        main.write_bytes(b"\xa5" * len(data) if damage == "overwritten" else data[:5000])
    else:
        for name, data in kept.items():
            (world.workspace / name).write_bytes(data)
    assert from_each_end(world) == [[FIRST, SECOND], [SECOND, FIRST]]
    if part == "graph":
        # No read needs the graph, so it is the next write that heals it.
        world.land("Payroll runs on Fridays.", "finance")
    assert world.ada.drift()["drift"] == []


def test_readers_that_meet_a_damaged_index_together_all_get_the_whole_answer(world):
    fill(world)
    ask = world.local.ask
    with ThreadPoolExecutor(6) as pool:
        for _ in range(8):
            files(world, "index")[0].write_bytes(b"\xa5" * 8192)
            assert [len(each["facts"]) for each in pool.map(ask, ["traffic"] * 6)] == [2] * 6


def test_rows_slipped_in_or_altered_are_never_served(world):
    fill(world)
    restore(world, story("theirs", "Payroll traffic peaks on Fridays.", "Pay", "Day", "finance"))
    pending = world.local.propose("example", FORGED)["fact_uuids"][0]
    forged = story("forged", FORGED, "Mallory", "Beta")
    # A new fact, an unapproved one, another group's, and an approved one with other words.
    slip_in(
        world,
        [*forged, *({**forged[3], "uuid": u} for u in (pending, uid("theirs"), uid("first")))],
    )
    world.enrol("scout", "reader", kind="agent")
    arguments = {"query": "Mallory traffic", "center_node_uuid": uid("Beta")}
    call = world.guard("scout").call
    answers = [call(tool, arguments) for tool in ("search_memory_facts", "search_nodes")]
    answers.append(call("get_episodes"))
    assert sorted(each["fact"] for each in answers[0]["facts"]) == [FIRST, SECOND]
    assert "Mallory" not in json.dumps(answers)
    assert world.kg("edge", uid("forged")).exit == 1


def test_text_altered_in_the_ledger_is_withheld_with_a_warning(world):
    fill(world)
    world.close()
    world.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    data = world.ledger.read_bytes()
    assert FIRST.encode() in data
    world.ledger.write_bytes(data.replace(FIRST.encode(), FIRST.replace("Beta", "Evil").encode()))
    answer = world.local.ask("traffic")
    assert [each["fact"] for each in answer["facts"]] == [SECOND]
    assert "withheld" in answer["warnings"][0]
    assert world.entries()[-1]["reasons"] == ["tampered"]
    assert "Evil" not in json.dumps(world.local.episodes())
    with pytest.raises(Tampered):
        world.local.edge(uid("first"))


def test_a_record_that_one_call_proved_is_still_kept_from_another_groups_reader(world):
    restore(world, story("theirs", "Payroll traffic peaks on Fridays.", "Pay", "Day", "finance"))
    fill(world)
    forged = story("forged", FORGED, "Mallory", "Beta")
    slip_in(world, [*forged, {**forged[3], "uuid": uid("theirs")}])
    assert world.facts("payroll", groups="finance") == ["Payroll traffic peaks on Fridays."]
    assert world.facts("Mallory", groups="example", keyword=True) == []


def test_an_index_that_a_reader_made_again_in_batches_is_whole_and_stays(world, monkeypatch):
    monkeypatch.setattr(replay, "_RECORDS_PER_INDEX_BATCH", 1)
    fill(world)
    before = world.local.ask("Alpha traffic")["facts"]
    shutil.rmtree(world.workspace / "index")
    assert world.local.ask("Alpha traffic")["facts"] == before
    assert world.kg("audit", "drift", "--as", "ada").json["drift"] == []
    monkeypatch.setattr(projections, "replay", None)
    assert len(world.facts("traffic")) == 2
