"""Text that repeats an ended fact is withheld, whether or not the graph links the two."""

import json

import pytest
from snapshot_files import entity, episode, restore, story, uid

FRANKFURT = "The billing service runs in Frankfurt."
SAYING = "As of May, billing service runs in FRANKFURT; ask Bo."
GO = "The billing service is written in Go."


def reads(world):
    local = world.local
    answers = [
        local.nodes("ops billing")["nodes"],
        local.episodes(),
        local.edge(uid("kept")),
        local.brief()["entities"],
        local.subgraph(uid("Ops"))["nodes"],
        local.duplicates(),
    ]
    return json.dumps(answers).lower()


def retire(world, uuid):
    world.apply(world.local.retire("example", edges=uuid, reason="It moved."))


def bodies(world):
    return [each["content"] for each in world.local.episodes()["episodes"]]


@pytest.mark.parametrize(
    "repeating",
    [
        entity("Ops", summary=SAYING),
        entity("Ops", attributes={"notes": [{"first": SAYING}]}),
        {**entity("Ops"), "name": FRANKFURT},
        episode("loose", SAYING),
        episode("loose", json.dumps({"note": "May:\nbilling service runs in Frankfurt"})),
        episode("kept episode", GO, name=SAYING),
        episode("kept episode", GO, source_description=SAYING),
    ],
    ids=["summary", "attribute", "name", "body", "json body", "episode's name", "description"],
)
def test_no_read_repeats_a_retired_fact(world, repeating):
    restore(world, [*story("old", FRANKFURT), *story("kept", GO, "Ops", "Go"), repeating])
    world.local.episodes()
    retire(world, uid("old"))
    assert "frankfurt" not in reads(world) and GO in bodies(world)


def test_what_is_withheld_is_named_and_the_rest_is_served(world):
    others = [entity("Ops", summary=SAYING), entity("Ops team", summary="It is in Frankfurt.")]
    restore(world, [*story("old", FRANKFURT), *others, episode("loose", SAYING)])
    assert SAYING in bodies(world)
    retire(world, uid("old"))
    nodes = {each["name"]: each for each in world.local.nodes("ops")["nodes"]}
    assert nodes["Ops"]["withheld"] == ["summary", "attributes"]
    assert nodes["Ops team"]["summary"] == "It is in Frankfurt."
    assert SAYING not in bodies(world)
    entry = next(each for each in world.entries()[::-1] if each.get("group") == "example")
    assert uid("loose") in entry["data"]["withheld"]


def test_another_groups_ending_withholds_nothing(world):
    restore(world, [episode("loose", SAYING)])
    old = world.land(FRANKFURT, "finance")
    world.apply(world.local.retire("finance", edges=old, reason="It moved."))
    assert SAYING in bodies(world)


def test_words_that_a_current_fact_states_again_are_served(world):
    restore(world, [*story("old", FRANKFURT), episode("loose", SAYING)])
    retire(world, uid("old"))
    world.land(FRANKFURT)
    assert {SAYING, FRANKFURT} <= set(bodies(world))


def test_a_revision_that_extends_the_old_words_covers_only_its_own(world):
    longer = "The billing service runs in Frankfurt and Dublin."
    both = f"{longer} {FRANKFURT}"
    restore(world, [*story("old", FRANKFURT), episode("a", f"Note: {longer}"), episode("b", both)])
    world.land(longer, operation="revise", supersedes=uid("old"))
    assert set(bodies(world)) == {"", longer, f"Note: {longer}"}


def test_a_wording_that_a_document_dropped_withholds_a_summary_but_no_document(world):
    file = world.folder / "notes.md"
    file.write_text(f"{FRANKFURT}\n")
    world.ada.ingest(file, domain="example", apply=True)
    restore(world, [entity("Ops", summary=SAYING)])
    file.write_text(f"# {FRANKFURT[:-1]}\n\n{GO}\n")
    world.ada.ingest(file, domain="example", apply=True)
    assert any(GO in body for body in bodies(world))
    assert world.local.nodes("ops")["nodes"][0]["summary"] == ""
