"""Duplicates are reported on the record, and merged only by approved proposals."""

import pytest
from kernel.samples import refused, settle
from snapshot_files import entity, restore, story, uid

SPLIT = [
    *story("a", "ACME Corp sells anvils.", "ACME Corp", "Anvils"),
    *story("b", "ACME Corp is based in Reno.", "ACME Corp", "Reno"),
    *story("c", "Wile buys  from acme corp.", "Wile", "acme corp."),
    entity("The Acme Corp", "finance"),
]


@pytest.fixture
def split(world):
    restore(world, SPLIT)
    return world


def apply_all(world, result):
    world.ada.approve(result["proposed"])
    assert world.ada.drain(apply=True)["failed"] == []


def test_names_cluster_within_a_group_and_the_entry_lists_what_was_shown(split):
    found = split.kg("duplicates").json
    [cluster] = found["clusters"]
    assert (found["entities"], found["duplicates"], cluster["name"]) == (6, 2, "acme corp")
    members = [uid("ACME Corp"), uid("acme corp.")]
    assert [each["uuid"] for each in cluster["members"]] == members
    ids = {e["group"]: e.get("ids") or [] for e in split.entries()[-2:]}
    assert ids == {"example": members, "finance": []}
    assert "2x acme corp" in split.kg("duplicates", "-H").stdout
    assert split.enrol("bo", "reader", groups=["finance"]).duplicates()["entities"] == 1


def test_an_entity_merge_waits_for_approval_and_keeps_the_words_and_dates(split):
    old = split.local.edge(uid("c"))
    result = split.kg("duplicates", "--propose").json
    assert split.local.edge(uid("c")) == old
    again = split.local.duplicates(propose=True)
    assert again["proposed"] == [] and "waiting" in again["clusters"][0]["skipped"]
    apply_all(split, result)
    new = split.local.edge(split.local.edge(uid("c"))["superseded_by"])
    for key in ("fact", "name", "valid_at", "invalid_at", "source_node_uuid"):
        assert new[key] == old[key]
    assert new["target_node_uuid"] == uid("ACME Corp")
    assert old["episodes"][0] in new["episodes"]
    assert split.facts("Wile buys").count(old["fact"]) == 1
    assert split.local.duplicates()["clusters"] == []
    assert split.ada.audit_verify()["verdict"] == "valid"
    assert split.ada.drift()["drift"] == []


def test_repeated_facts_retire_in_favour_of_the_oldest(world):
    texts = ("Billing uses Redis.", "Billing uses Redis", "Billing uses Redis!")
    first, *copies = (world.land(text, subject="Billing", object="Redis") for text in texts)
    world.land("Billing uses Redis 7.", subject="Billing", object="Redis")
    result = world.local.duplicates(facts=True, propose=True)
    assert (result["facts"], result["duplicates"]) == (4, 3)
    apply_all(world, result)
    assert [world.local.edge(each)["superseded_by"] for each in copies] == [first, first]
    assert sorted(world.facts("redis")) == ["Billing uses Redis 7.", texts[0]]
    assert world.local.duplicates(facts=True)["clusters"] == []
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_clusters_that_share_a_fact_merge_one_after_the_other(world):
    kept = [*story("a", "Ann knows Bob.", "Ann", "Bob"), *story("b", "Bob pays Ann.", "Bob", "Ann")]
    restore(world, [*kept, *story("c", "Ann likes Bob.", "ann!", "bob!")])
    assert len(world.local.duplicates(limit=1)["clusters"]) == 1
    for _ in range(2):
        result = world.local.duplicates(propose=True)
        assert len(result["proposed"]) == 1
        apply_all(world, result)
    [moved] = [f for f in world.local.ask("likes")["facts"] if "likes" in f["fact"]]
    assert (moved["source_node_uuid"], moved["target_node_uuid"]) == (uid("Ann"), uid("Bob"))


def test_proposing_merges_needs_both_roles_in_the_group(split):
    for role in ("reader", "proposer"):
        guard = split.enrol(f"the-{role}", role)
        refused(split, 7, lambda g=guard: g.duplicates(propose=True), "no_role")
    split.ada.principal_add("the-proposer", roles=["reader"], groups=["finance"])
    for groups in ((), "example", "finance"):
        attempt = split.guard("the-proposer").duplicates
        refused(split, 7, lambda a=attempt, g=groups: a(g, propose=True), "no_role")
    assert split.ada.pending()["pending"] == []


def test_the_policy_decides_on_each_merge(split):
    settle(split, require_source=True)
    ran = split.kg("duplicates", "--propose")
    assert (ran.exit, ran.json["proposed"]) == (1, [])
    assert split.entries()[-1]["reasons"] == ["source_required"]
    sourced = ("--source", "wiki", "--link", "https://wiki.example/acme")
    assert len(split.kg("duplicates", "--propose", *sourced).json["proposed"]) == 1


def test_a_summary_that_may_state_a_retired_fact_is_not_shown(world):
    restore(world, [*SPLIT, entity("ACME Corp", summary="It sells anvils.")])
    assert "anvils" in str(world.local.duplicates())
    world.apply(world.local.retire("example", edges=[uid("a")], reason="No longer."))
    assert world.local.duplicates()["duplicates"] == 2
    assert "anvils" not in str(world.local.duplicates())
