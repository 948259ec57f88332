"""What the gate lets into the queue, and how it refuses the rest."""

from collections import deque

import pytest
from kernel.samples import FACT, fake_secret, refused, settle

from kgguard import _limits

RUMOUR = "The ledger service is being shut down this year."
NEWER = "Billing stores invoices in CockroachDB."


def reject(world, text, group="example"):
    proposal = world.local.propose(group, text)["proposed"]
    world.ada.reject(proposal, reason="No source.")
    return proposal


def test_refusals_come_in_the_order_7_6_2_4_5_each_with_its_fix(world):
    reject(world, RUMOUR)
    world.enrol("bo", "reader")
    two, late = f"{RUMOUR} Yes.", {"valid_at": "2999-01-01"}
    worst = {**late, "said": fake_secret()}
    steps = [
        (7, "bo", two, worst, "kg principal add"),
        (6, "local", two, worst, "without the value"),
        (2, "local", two, late, "correct the time"),
        (4, "local", two, {}, "kg bundle"),
        (5, "local", RUMOUR, {}, "--supersedes-rejection"),
    ]
    for code, who, fact, options, fix in steps:
        guard = world.guard(who)
        error = refused(
            world, code, lambda g=guard, f=fact, o=options: g.propose("example", f, **o)
        )
        assert fix in str(error)
    refused(world, 6, lambda: world.local.propose("nowhere", fake_secret()))
    assert world.ada.pending()["pending"] == []


def test_malformed_or_oversized_proposals_are_invalid_input(world):
    deep = []
    for _ in range(_limits.NESTING + 1):
        deep = [deep]
    changes = [
        *({"fact": text} for text in ("", " \n", "\u200b", "...", "a\ud800", None, 7, deep)),
        {"fact": "a" * (_limits.FACT_CHARS + 1)},
        {"fact": "a" * (_limits.ARGUMENT_CHARS + 1)},
        {"provenance": "a " * _limits.FIELD_CHARS},
        {"subject": "a" * (_limits.NAME_CHARS + 1)},
        *({"valid_at": when} for when in ("yesterday", "01/02/2024", 5, "0001-01-01T00:00+14:00")),
        {"learned_at": "9999-12-31T23:59:59-14:00"},
        {"fact_type": "rumour"},
        {"operation": "revise"},
        {"operation": "invalidate", "supersedes": "No such fact."},
        {"supersedes_rejection": "proposal-000000000000"},
        *({"group": group} for group in ("", "nowhere", None, ["example"], "*")),
        {"colour": "red"},
    ]
    for change in changes:
        arguments = {"group": "example", "fact": FACT, **change}
        refused(world, 2, lambda a=arguments: world.local.call("propose", a))
    many = [f"Host {n} is up." for n in range(_limits.BUNDLE_FACTS + 1)]
    for facts in (many, [], FACT, iter([FACT])):
        refused(world, 2, lambda f=facts: world.local.bundle("example", f, source="cmdb"))
    assert world.ada.pending()["pending"] == []


def test_the_largest_fact_and_bundle_are_accepted(world):
    longest = ("Billing is " + "very " * _limits.FACT_CHARS)[: _limits.FACT_CHARS - 1] + "."
    assert world.local.propose("example", longest)["status"] == "pending"
    many = [f"Host {n} is up." for n in range(_limits.BUNDLE_FACTS)]
    assert len(world.local.bundle("example", many, source="cmdb")["fact_uuids"]) == len(many)


def test_the_form_of_an_argument_cannot_carry_it_past_the_gate(world):
    hidden = world.land("Payroll runs on Fridays.", "finance")
    bo = world.enrol("bo", "proposer", "reader")
    errors = [
        str(refused(world, 2, lambda u=uuid: bo.retire(b"finance", edges=[u], reason="x")))
        for uuid in (hidden, "00000000-0000-4000-8000-000000000000")
    ]
    assert errors[0] == errors[1]
    refused(world, 7, lambda: bo.ask("payroll", {"finance"}))
    assert world.facts("payroll", groups={"example"}) == []
    refused(world, 6, lambda: world.ada.approve(deque([fake_secret()])))


def test_what_was_approved_is_served_word_for_word(world):
    texts = [
        "Café\u00a0“Zürich” opens at 9 \u202e<b>'; --",
        "Row\x00 one has a NUL",
        "請求は東京です。",
    ]
    for text in texts:
        uuid = world.land(text, subject="Ops \x1b[2J", predicate="!!!", object="x")
        assert world.local.edge(uuid)["fact"] == text
    assert "warnings" not in world.ada.drain(apply=True)


def test_a_bundle_is_refused_whole_and_needs_one_source(world):
    bundle = world.local.bundle
    refused(world, 4, lambda: bundle("example", [FACT, "It is up. It is fast."], source="wiki"))
    refused(world, 6, lambda: bundle("example", [FACT, fake_secret()], source="wiki"))
    refused(world, 2, lambda: bundle("example", [FACT, NEWER]))
    assert bundle("example", [FACT, FACT, NEWER], source="wiki")["facts"] == [FACT, NEWER]


def test_a_rejection_binds_its_own_group_until_it_is_acknowledged(world):
    other, rejection = reject(world, "Cats run the mail room."), reject(world, RUMOUR)
    propose = world.local.propose
    error = refused(world, 5, lambda: propose("example", RUMOUR.upper()))
    assert rejection in str(error) and "No source." in str(error)
    refused(world, 5, lambda: world.local.bundle("example", [FACT, RUMOUR], source="chat"))
    refused(world, 5, lambda: propose("example", RUMOUR, supersedes_rejection=other))
    refused(world, 2, lambda: propose("finance", RUMOUR, supersedes_rejection=rejection))
    assert "flags" not in propose("finance", RUMOUR)
    again = propose("example", RUMOUR, supersedes_rejection=rejection)
    assert again["flags"] == ["near_rejection"]
    world.apply(again)
    assert world.facts("ledger service") == [RUMOUR]


def test_rejecting_a_duplicate_does_not_block_the_approved_copy(world):
    first, second = (world.local.propose("example", FACT) for _ in range(2))
    world.ada.reject(second["proposed"], reason="Duplicate.")
    world.apply(first)
    assert world.facts("invoices") == [FACT]


@pytest.mark.parametrize("allowed", [True, False])
def test_a_correction_of_a_rejection_passes_only_with_allow_corrections(world, allowed):
    settle(world, allow_corrections=allowed)
    reject(world, "The nightly backups of the billing database are kept for 35 days.")
    fixed = "The nightly backups of the billing database are kept for 90 days."
    if allowed:
        assert world.local.propose("example", fixed)["flags"] == ["corrects_rejection"]
    else:
        refused(world, 5, lambda: world.local.propose("example", fixed))


def test_require_source_needs_both_a_source_and_a_link(world):
    uuid = world.land(FACT)
    settle(world, require_source=True)
    local = world.local
    for given in ({}, {"source": "wiki"}, {"link": "https://wiki.example/a", "source": " "}):
        refused(
            world, 2, lambda g=given: local.propose("example", "Up. Fast.", **g), "source_required"
        )
    refused(world, 2, lambda: local.retire("example", edges=uuid, reason="x"), "source_required")
    world.land(NEWER, source="wiki", link="https://wiki.example/a")


@pytest.mark.parametrize("named_by", ["uuid", "proposal", "words"])
def test_a_revision_ends_the_old_fact_only_once_it_is_drained(world, named_by):
    old = world.local.propose("example", FACT)
    world.apply(old)
    uuid = old["fact_uuids"][0]
    name = {"uuid": uuid, "proposal": old["proposed"], "words": FACT.lower()[:-1]}[named_by]
    new = world.local.propose("example", NEWER, operation="revise", supersedes=name)
    assert (new["edges"], world.facts("invoices")) == ([uuid], [FACT])
    world.apply(new)
    assert world.facts("invoices") == [NEWER]
    assert set(world.facts("invoices", history=True)) == {FACT, NEWER}
    assert world.ada.who(uuid)["ended"]["superseded_by"] == new["fact_uuids"][0]


def test_a_revision_that_matches_nothing_says_so(world):
    made = world.local.propose("example", NEWER, operation="revise", supersedes="Old words.")
    assert made["flags"] == ["ends_no_fact"] and made["warnings"]


def test_a_proposer_who_may_not_read_cannot_test_guesses_by_revising(world):
    world.land(FACT)
    bo = world.enrol("bo", "proposer")
    assert "edges" not in bo.propose("example", NEWER, operation="revise", supersedes=FACT)


def test_invalidate_and_retire_end_facts_and_add_none(world):
    uuid = world.land(FACT)
    bundle = world.local.bundle("example", ["Invoices are PDFs.", "Invoices are kept."], said="Bo")
    retire = world.local.retire
    refused(world, 2, lambda: retire("example", proposal=bundle["proposed"], reason="Early."))
    world.apply(bundle)
    refused(world, 2, lambda: retire("finance", edges=uuid, reason="x"), "no_such_fact")
    refused(world, 2, lambda: retire("example", reason="x"))
    refused(world, 2, lambda: retire("example", edges=uuid, reason=" "))
    refused(world, 2, lambda: retire("example", edges=uuid, proposal="p", reason="x"))
    world.apply(world.local.propose("example", "Gone.", operation="invalidate", supersedes=uuid))
    world.apply(retire("example", proposal=bundle["proposed"], reason="Stale."))
    assert world.facts("invoices gone stale") == []
    refused(world, 2, lambda: retire("example", edges=uuid, reason="Again."), "no_such_fact")


def test_of_two_changes_to_one_fact_the_second_conflicts_and_holds_up_no_other(world):
    uuid, local = world.land(FACT), world.local
    made = [
        local.retire("example", edges=uuid, reason="Moved."),
        local.propose("example", NEWER, operation="revise", supersedes=uuid),
        local.propose("example", "Invoices are PDFs."),
    ]
    ids = [each["proposed"] for each in made]
    world.ada.approve(ids)
    drained = world.ada.drain(apply=True)
    assert [(each["id"], each["code"]) for each in drained["failed"]] == [(ids[1], "conflict")]
    assert world.facts("invoices") == ["Invoices are PDFs."]
    world.ada.reject(ids[1])
    assert world.ada.drain(apply=True)["failed"] == []


def test_proposals_that_wait_together_share_their_entities(world):
    made = [world.local.propose("example", text, subject="Billing") for text in (FACT, NEWER)]
    for each in made:
        world.apply(each)
    assert len({world.local.edge(m["fact_uuids"][0])["source_node_uuid"] for m in made}) == 1


def test_a_check_keeps_no_text_and_records_every_row(world):
    bo = world.enrol("bo", "proposer")
    rows = [{"group": group, "fact": FACT} for group in ("example", "finance", "nowhere", [1])]
    results = bo.policy_check(proposals=rows)["results"]
    assert [each["exit"] for each in results] == [0, 7, 7, 2]
    assert results[1] == results[2]
    counted = {e.get("group"): e["data"]["exits"] for e in world.entries()[-2:]}
    assert counted == {"example": {"0": 1}, None: {"7": 2, "2": 1}}
    assert b"PostgreSQL" not in world.stored_bytes()
