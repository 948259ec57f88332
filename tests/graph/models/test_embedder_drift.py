import pytest

from kgguard._graph.fingerprint import embedder_drift, record_embedder, recorded_embedder
from kgguard._graph.ladybug.layout import graph_path, group_database_path
from kgguard.config import load_config
from kgguard.errors import InvalidInput

BILLING, PAYROLL = "Billing uses PostgreSQL.", "Payroll uses PostgreSQL."


@pytest.fixture(params=["single", "per-group"])
def graph(request, world, configure):
    """The file of the group `example`, in a workspace with a fact in each group."""
    configure(database={"ladybug": {"layout": request.param}})
    world.land(BILLING)
    world.land(PAYROLL, "finance")
    return graph_path(load_config(world.config, {}), "example")


def test_a_record_tells_models_widths_and_tags_apart(tmp_path):
    graph = tmp_path / "g.ladybug"
    assert recorded_embedder(graph) is embedder_drift(graph, model="a", dimensions=8) is None
    record_embedder(graph, model="nomic:v1", dimensions=8)
    assert (tmp_path / "g.ladybug.embedder.json").stat().st_mode & 0o777 == 0o600
    assert recorded_embedder(graph)["model"] == "nomic"
    for model in ("nomic", "nomic:latest", "nomic:v1"):
        assert embedder_drift(graph, model=model, dimensions=8) is None
    for model, width in (("other", 8), ("nomic", 9), ("nomic:v2", 8)):
        assert "kg rebuild --apply" in embedder_drift(graph, model=model, dimensions=width)


def test_another_embedder_is_refused_until_a_rebuild(world, configure, api, remote, graph):
    snapshot = world.folder / "snapshot.jsonl"
    assert world.kg("export", "example", "--output", snapshot).exit == 0
    world.ada.approve(world.local.propose("example", "Search uses Redis.")["proposed"])
    api.width = 256
    configure(embedder={**remote, "dimensions": 256})
    for words in (
        ("workspace", "drain", "--apply"),
        ("ingest", snapshot, "--restore", "--apply"),
        ("ask", "billing"),
        ("nodes", "billing"),
    ):
        before = len(world.entries())
        ran = world.kg(*words)
        assert (ran.exit, ran.refusal["code"]) == (2, "embedder_drift")
        assert "kg rebuild --apply" in ran.refusal["error"]
        assert {each["outcome"] for each in world.entries()[before:]} == {"deny"}
    assert world.facts("billing", keyword=True) == [BILLING]
    assert world.kg("audit", "drift").exit == 0
    assert api.requests == []

    assert world.kg("rebuild", "--apply").exit == 0
    assert recorded_embedder(graph)["model"] == "stand-in"
    assert {BILLING, PAYROLL} <= {text for each in api.requests for text in each["input"]}
    assert world.ada.drain(apply=True)["ingested"] == 1
    assert world.facts("redis")[0] == "Search uses Redis."
    assert world.kg("audit", "drift").exit == 0


def test_a_server_left_on_the_old_embedder_refuses_after_a_rebuild(world, remote, graph):
    server = world.local
    assert server.ask("billing")["facts"]
    with world.config.open("a") as file:
        file.write(f"embedder: {remote}\n")
    assert world.kg("rebuild", "--apply").exit == 0
    with pytest.raises(InvalidInput, match="stand-in"):
        server.ask("billing")


def test_a_rebuild_under_a_dead_embedder_destroys_nothing(world, configure, api, remote, graph):
    before = graph.read_bytes(), recorded_embedder(graph)
    api.always = 401
    configure(embedder=remote)
    assert world.kg("rebuild", "--apply").exit == 1
    assert (graph.read_bytes(), recorded_embedder(graph)) == before


def test_a_graph_whose_record_is_torn_is_embedded_afresh(world, configure, api, remote, graph):
    for record in world.workspace.rglob("*.embedder.json"):
        record.write_text('{"model": ')
    configure(embedder=remote)
    world.land("Search uses Redis.")
    assert BILLING in {text for each in api.requests for text in each["input"]}
    assert recorded_embedder(graph)["model"] == "stand-in"


@pytest.mark.parametrize("group", ["../x", "/etc", "a\0b", "x" * 5000, "\ud800"], ids=ascii)
def test_no_group_names_a_file_outside_the_folder(tmp_path, group):
    path = group_database_path(tmp_path, group)
    assert (path.parent, len(path.stem), path.suffix) == (tmp_path.resolve(), 64, ".ladybug")
