import hashlib
import shutil

import pytest

from kgguard._graph.ladybug.graph import LadybugGraph

FACTS = {"example": "Billing uses PostgreSQL.", "finance": "Payroll uses PostgreSQL."}
PER_GROUP = {"ladybug": {"layout": "per-group"}}


def file_of(world, group):
    return world.workspace / "groups" / f"{hashlib.sha256(group.encode()).hexdigest()}.ladybug"


@pytest.fixture
def split(world, configure):
    configure(database=PER_GROUP)
    for group, fact in FACTS.items():
        assert not file_of(world, group).exists()
        world.land(fact, group)
    return world


def test_each_file_holds_one_group_and_names_its_embedder(split):
    for group in FACTS:
        file = file_of(split, group)
        assert {row.group_id for row in LadybugGraph(file, timeout=30).records()} == {group}
        assert file.with_suffix(".ladybug.embedder.json").exists()
    assert not (split.workspace / "graph.ladybug").exists()


def test_one_read_covers_several_groups_and_follows_the_graph(split):
    found = split.local.ask("PostgreSQL")["facts"]
    assert {each["group_id"]: each["fact"] for each in found} == FACTS
    for each in found:
        near = {"query": "PostgreSQL", "center_node_uuid": each["source_node_uuid"]}
        assert split.local.call("search_memory_facts", near)["facts"][0]["uuid"] == each["uuid"]


def test_rows_in_the_wrong_groups_file_are_drift_that_a_rebuild_cures(split):
    shutil.copy(file_of(split, "finance"), file_of(split, "example"))
    ran = split.kg("audit", "drift")
    problems = {(each["problem"], each["group"]) for each in ran.json["drift"]}
    assert (ran.exit, problems) == (8, {("missing", "example"), ("unaccounted", "finance")})
    assert split.kg("rebuild", "--apply").exit == split.kg("audit", "drift").exit == 0


def test_a_rebuild_moves_a_workspace_to_the_other_layout(world, configure):
    world.land(FACTS["example"])
    configure(database=PER_GROUP)
    assert world.kg("rebuild", "--apply").exit == world.kg("audit", "drift").exit == 0
    assert file_of(world, "example").exists()
    assert world.facts("billing") == [FACTS["example"]]
