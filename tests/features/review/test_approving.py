"""Whose signatures count, at approval and again at drain."""

from pathlib import Path

import pytest
from kernel.samples import FACT, refused, set_config, settle
from world import ALLOW_ALL

from kgguard import Guard

DEFAULT = (Path(__file__).parents[3] / "policies" / "kgguard.rego").read_text()


@pytest.fixture(params=["default", "allow-all"])
def lax(world, request):
    """What is held in code holds under either policy."""
    if request.param == "allow-all":
        world.activate(ALLOW_ALL)
    return world


def propose(world, by="local", fact=FACT, **options):
    return world.guard(by).propose("example", fact, **options)["proposed"]


def new_key(world, name):
    return Guard.key_new(name, no_passphrase=True, env=world.env)["public_key_file"]


def test_nobody_approves_their_own_proposal_and_then_none_in_the_call_is_signed(lax):
    ids = [propose(lax), propose(lax, "ada", "Mail is slow.")]
    refused(lax, 7, lambda: lax.ada.approve(ids), "self_approval")
    assert [each["approvals"] for each in lax.ada.queue()["pending"]] == [[], []]
    refused(lax, 1, lambda: lax.ada.call("apply", {"id": ids[0]}))


def test_a_quorum_counts_people(lax):
    settle(lax, quorum={"example": 2})
    bo, proposal = lax.enrol("bo", "approver"), propose(lax)
    assert [bo.approve([proposal, proposal])["status"] for _ in range(2)] == ["pending"] * 2
    lax.ada.key_recover("bo", public_key=new_key(lax, "bo2"))
    assert bo.approve(proposal)["proposals"][0]["approvals"] == 1
    assert lax.ada.drain(apply=True)["ingested"] == 0
    assert lax.ada.approve(proposal)["status"] == "approved"
    (landed,) = lax.ada.drain(apply=True)["landed"]
    assert [each["principal"] for each in lax.ada.who(landed["facts"][0])["approvals"]] == [
        "bo",
        "ada",
    ]


def test_an_approver_of_another_group_cannot_tell_a_proposal_from_none(lax):
    bo, proposal = lax.enrol("bo", "approver", groups=["finance"]), propose(lax)
    for decide in (bo.approve, bo.reject):
        assert (decide(proposal)["changed"], decide(proposal)["unknown"]) == (0, [proposal])
        assert lax.entries()[-1]["outcome"] == "deny"
    assert (bo.review(proposal)["proposals"], bo.queue()["pending"]) == ([], [])


@pytest.mark.parametrize("change", ["revoked", "role", "key", "quorum", "strict"])
def test_an_approval_that_no_longer_counts_returns_the_proposal_to_pending(world, change):
    proposal = propose(world)
    world.enrol("bo", "approver", own_key=False).approve(proposal)
    {
        "revoked": lambda: world.ada.principal_revoke("bo"),
        "role": lambda: world.ada.principal_revoke("bo", roles=["approver"]),
        "key": lambda: world.ada.key_recover("bo", no_passphrase=True),
        "quorum": lambda: settle(world, quorum={"example": 2}),
        "strict": lambda: settle(world, profile="strict"),
    }[change]()
    assert "quorum" in world.ada.drain()["planned"][0]["binding"]
    assert [each["code"] for each in world.ada.drain(apply=True)["failed"]] == ["no_quorum"]
    assert world.facts("invoices", by="ada") == []
    assert [each["id"] for each in world.ada.pending()["pending"]] == [proposal]
    world.apply({"proposed": proposal})
    assert world.facts("invoices", by="ada") == [FACT]
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_after_a_quorum_is_lowered_an_approver_can_complete_the_proposal(world):
    settle(world, quorum={"example": 2})
    proposal = propose(world)
    assert world.ada.approve(proposal)["status"] == "pending"
    settle(world, quorum={"example": 1})
    world.apply({"proposed": proposal})
    assert world.facts("invoices") == [FACT]


def test_drain_decides_again_under_the_policy_then_in_force(world):
    world.ada.approve([propose(world), propose(world, fact="Mail is up.", fact_type="source-fact")])
    world.activate(
        DEFAULT + '\nreasons contains "no_beliefs" if input.proposal.fact_type == "belief"'
    )
    assert ["no_beliefs" in row["binding"] for row in world.ada.drain()["planned"]] == [True, False]
    (failed,) = world.ada.drain(apply=True)["failed"]
    assert world.entries()[failed["audit_seq"]]["reasons"] == ["no_beliefs"]
    assert world.facts("invoices mail") == ["Mail is up."]
    world.ada.policy_activate(default=True)
    assert world.ada.drain(apply=True)["ingested"] == 1


def test_drain_runs_the_detectors_again(world):
    settle(world, atomic_proposals=False)
    world.ada.approve(propose(world, fact="It is up. It is fast."))
    settle(world, atomic_proposals=True)
    assert [each["code"] for each in world.ada.drain(apply=True)["failed"]] == ["not_atomic"]


def test_a_decided_proposal_stays_decided(world):
    applied, rejected = propose(world), propose(world, fact="Mail is slow.")
    world.ada.approve([applied, rejected])
    world.ada.reject(rejected)
    assert world.ada.drain()["ingested"] == 0 and world.facts("invoices") == []
    assert [world.ada.drain(apply=True)["ingested"] for _ in range(2)] == [1, 0]
    for decide in (world.ada.approve, world.ada.reject):
        assert decide([applied, rejected])["unknown"] == [applied, rejected]
    assert world.facts("invoices mail") == [FACT]


def test_only_what_was_shown_is_signed(world):
    first, second = propose(world), propose(world, fact="Mail is slow.")
    digest = world.ada.review(first)["proposals"][0]["digest"]
    for shown in ({second: digest}, {first: digest}, {}):
        refused(world, 2, lambda s=shown: world.ada.approve(second, shown=s), "changed")
    assert world.ada.approve(first, shown={first: digest})["changed"] == 1


@pytest.mark.parametrize(
    ("proposer", "own_key", "expected"),
    [("ada", True, "two-person"), ("local", True, "unverified"), ("ada", False, "unverified")],
)
def test_who_claims_no_more_independence_than_the_signatures_show(
    world, proposer, own_key, expected
):
    world.enrol("bo", "approver", own_key=own_key).approve(propose(world, proposer))
    who = world.local.who(world.ada.drain(apply=True)["landed"][0]["facts"][0])
    people = (who["proposer"], *who["approvals"], who["applied_by"])
    assert [each["principal"] for each in people] == [proposer, "bo", "ada"]
    assert who["independence"] == expected


def test_the_strict_profile_refuses_local_and_admin_made_keys(make_world):
    world = make_world(profile="strict")
    world.activate(ALLOW_ALL)
    refused(world, 7, lambda: propose(world), "no_role")
    refused(world, 7, lambda: world.facts("invoices"), "no_role")
    bo, proposal = world.enrol("bo", "approver", own_key=False), propose(world, "ada")
    refused(world, 7, lambda: bo.approve(proposal), "admin_made_key")
    world.ada.key_recover("bo", public_key=new_key(world, "bo2"))
    assert bo.approve(proposal)["status"] == "approved"


def test_yaml_edits_change_no_decision_until_they_are_activated(world):
    set_config(world, "workspace", atomic_proposals=False, require_source=True, quorum={"hr": 2})
    set_config(world, "graph", groups=["example", "finance", "hr"])
    refused(world, 4, lambda: propose(world, fact="It is up. It is fast."))
    refused(world, 2, lambda: world.ada.propose("hr", FACT), "unknown_group")
    world.land(FACT)
    waiting = ["atomic_proposals", "quorum", "require_source"]
    assert world.ada.policy_show()["not_activated"] == waiting
    assert sorted(world.ada.policy_activate()["changed"]) == waiting
    sourced = {"source": "wiki", "link": "https://wiki.example"}
    assert world.ada.propose("hr", "It is up. It is fast.", **sourced)["flags"]
    refused(world, 7, lambda: world.local.propose("hr", FACT, **sourced))


def test_an_admin_who_renames_every_group_is_not_locked_out(world):
    set_config(world, "graph", groups=["hr"])
    refused(world, 7, lambda: world.local.policy_activate())
    assert world.ada.policy_activate()["settings"]["quorum"] == {"hr": 1}
    assert world.ada.propose("hr", FACT)["status"] == "pending"


def test_a_rego_edit_changes_nothing_until_it_is_activated(world):
    world.activate(DEFAULT)
    set_config(world, "policy", dir="rego")
    (world.folder / "rego" / "more.rego").write_text('package kgguard\nreasons contains "closed"')
    propose(world)
    world.ada.policy_activate()
    refused(world, 7, lambda: propose(world))


def test_the_policy_is_asked_about_the_call_and_then_about_the_change_set(world):
    world.activate(DEFAULT + '\nreasons contains "too_many" if input.proposal.facts > 1')
    refused(world, 2, lambda: propose(world, fact=""))
    assert "proposal" not in world.entries()[-1]["input"]
    refused(world, 7, lambda: world.local.bundle("example", [FACT, "Mail is up."], source="a"))
    assert world.entries()[-1]["input"]["proposal"]["facts"] == 2
