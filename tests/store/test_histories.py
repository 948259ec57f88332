"""Whatever is done through the gate leaves a log that verifies and holds no user text."""

import random
from contextlib import suppress

import pytest
from store import story as told

from kgguard._store.indexes import entry_index
from kgguard.errors import KgguardError, Tampered

GROUPS = ("example", "finance")


def act(world, dice, proposals, facts):
    guard = world.guard(dice.choice(["ada", "ada", "ada", "bo", "local"]))
    group, word = dice.choice(GROUPS), "".join(dice.choices("aeioukmnt", k=7))
    proposal = dice.choice(proposals[-3:] or ["none"])
    home, fact = dice.choice(facts or [(group, "none")])

    def note(made):
        proposals.append(made["proposed"])
        facts.extend((made["domain"], uuid) for uuid in made.get("fact_uuids", ()))

    def land():
        note(world.local.propose(group, f"Queue {word} is full."))
        world.ada.approve(proposals[-1])
        world.ada.drain(apply=True)

    revision = {"operation": "revise", "supersedes": fact}
    choices = [
        (4, lambda: note(world.local.propose(group, f"Service {word} is live."))),
        (1, lambda: note(world.local.propose(home, f"Host {word} took over.", **revision))),
        (2, lambda: note(world.local.retire(home, reason="Gone", edges=[fact]))),
        (6, lambda: guard.approve(proposal)),
        (1, lambda: guard.reject(proposal, reason="No")),
        (2, lambda: guard.drain(apply=True)),
        (2, land),
        (2, lambda: guard.ask(word)),
        (1, lambda: guard.edge(fact)),
        (1, lambda: guard.call(word)),
        (1, lambda: world.ada.principal_add("bo", roles=["approver"], groups=[group])),
        (1, lambda: world.ada.principal_revoke("bo", roles=["approver"], groups=[group])),
        (1, world.close),
    ]
    weights, actions = zip(*choices, strict=True)
    dice.choices(actions, weights)[0]()


@pytest.mark.parametrize("seed", range(3))
def test_any_history_verifies_and_its_index_agrees_with_a_scan(world, monkeypatch, seed):
    monkeypatch.setattr(entry_index, "BLOCK", 16)
    world.enrol("bo", "approver", "reader")
    dice, proposals, facts = random.Random(seed), [], []
    for step in range(80):
        try:
            act(world, dice, proposals, facts)
        except KgguardError as refusal:
            assert not isinstance(refusal, Tampered)
            assert refusal.code != "internal"
            assert refusal.audit_seq is not None
        if step % 10 == 9:
            assert world.ada.audit_verify()["entries"] == len(world.entries())
    assert world.sql("SELECT 1 FROM proposals WHERE status = 'applied'")
    assert world.sql("SELECT 1 FROM entry_index")
    for _ in range(20):
        entries = world.entries()
        like = dice.choice(entries)
        same = {k: like[k] for k in ("principal", "action", "outcome") if dice.random() < 0.4}
        groups = dice.choice([(), GROUPS[:1], GROUPS])
        since, until = sorted(each["time"] for each in dice.sample(entries, 2))
        times = dice.choice([{}, {"since": since}, {"since": since, "until": until}])
        found = world.ada.audit_log(groups, limit=0, **same, **times)["entries"]
        assert [each["seq"] for each in found] == [
            each["seq"]
            for each in entries
            if same.items() <= each.items()
            and (not groups or each.get("group") in groups)
            and times.get("since", "") <= each["time"] < times.get("until", "9")
        ]


def test_no_entry_holds_user_text(story):
    word, ada = "okapi", story.ada
    sourced = dict.fromkeys(
        ["provenance", "source", "said", "subject", "predicate", "object"], word
    )
    proposed = story.local.propose("example", f"The {word} is shy.", **sourced)["proposed"]
    ada.reject(proposed, reason=word)
    calls = [
        lambda: story.local.propose("example", f"The {word} is shy."),
        lambda: story.local.propose(word, f"One {word}. Two {word}s eat."),
        lambda: ada.bundle("example", [f"An {word} eats leaves."], link=f"https://{word}.example"),
        lambda: ada.retire("example", reason=word, edges=[story.current]),
        lambda: ada.retire("example", reason=word, edges=[word]),
        lambda: ada.retire("example", reason=word, proposal=word),
        lambda: ada.ask(word),
        lambda: ada.ask(word, [word]),
        lambda: ada.call("ask", {"query": f"{word}\ud800", "limit": 2**70, word: word}),
        lambda: ada.edge(word),
        lambda: ada.who(word),
        lambda: ada.approve(word),
        lambda: ada.reject(word, reason=word),
        lambda: ada.review(word),
        lambda: ada.audit_log(principal=word, action=word),
        lambda: ada.export(output=story.folder / word),
        lambda: ada.restore(story.folder / word),
        lambda: ada.principal_revoke(word),
        lambda: ada.call(word, {word: word}),
        lambda: ada.call("search_nodes", {"query": word, "center_node_uuid": word}),
        lambda: ada.call("get_episode_entities", {"episode_uuids": [word]}),
        lambda: ada.refuse(word, [word], word),
        lambda: story.guard(word).status(),
    ]
    for call in calls:
        before = len(story.entries())
        with suppress(KgguardError):
            call()
        assert len(story.entries()) > before
    texts = [told.CURRENT, told.RETIRED, told.REJECTED, told.NEW_SUMMARY, "Hearsay", "invoices"]
    for entry in story.entries():
        assert [text for text in (word, *texts) if text.lower() in str(entry).lower()] == [], entry
