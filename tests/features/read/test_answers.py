"""What an agent is told with each fact, how much of it fits, and when it is told `unknown`."""

import json
import re

import pytest
from kernel.samples import FACT, refused, settle
from snapshot_files import restore, story, uid

from kgguard.cli._app import build


def test_a_fact_carries_its_approvers_its_entry_and_what_is_derived(world):
    uuid = world.land(FACT)
    searched = world.local.call("search_memory_facts", {"query": "invoices"})["facts"][0]
    for fact in (searched, world.kg("ask", "invoices").json["facts"][0], world.local.edge(uuid)):
        assert fact["approvers"] == ["ada"] and "rule" not in fact
        assert fact["entry"] == world.local.who(uuid)["applied_by"]["seq"]
        assert (fact["stated"], fact["derived"]) == (["fact"], ["name", "entities"])


def test_a_rule_and_a_trusted_logs_approvers_are_named_as_such(world, make_world):
    settle(world, auto_approve=[{"fact_type": "source-fact", "require": "said"}])
    bo = world.enrol("bo", "approver")
    ruled = world.local.propose("example", FACT, fact_type="source-fact", said="It does.")
    signed = world.local.propose("example", "Mail runs in Riga.")
    bo.approve(signed["proposed"])
    world.ada.drain(apply=True)
    other = make_world("other")
    world.ada.trust_root(output=world.folder / "trust.json")
    log = other.ada.trust_add(world.folder / "trust.json")["trusted"]
    other.ada.restore(world.ada.export("example")["output"], apply=True)
    for here, origin in ((world, None), (other, {"log": log, "import_approvers": ["ada"]})):
        first, second = (here.local.edge(each["fact_uuids"][0]) for each in (ruled, signed))
        assert (first["approvers"], first["rule"]) == ([], "rule:source-fact/said")
        assert (second["approvers"], second.get("origin")) == (["bo"], origin)


@pytest.fixture
def many(world):
    texts = (f"Billing runs job {n} in Łódź {chr(0x200B) * n}." for n in range(70))
    restore(world, [r for n, t in enumerate(texts) for r in story(n, t, target=f"Job {n}")])
    return world


@pytest.mark.parametrize(
    ("words", "key", "default"),
    [
        (["ask", "billing", "example", "--limit", "70"], "facts", 10_000),
        (["nodes", "job", "example", "--limit", "70"], "nodes", 10_000),
        (["episodes", "example", "--limit", "70"], "episodes", 40_000),
        (["timeline", "Billing", "--group", "example"], "facts", 40_000),
        (["subgraph", "Billing", "--group", "example"], "edges", 40_000),
        (["brief", "example", "--limit", "70"], "facts", 40_000),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_budget_is_exact_and_the_entry_lists_what_is_left(many, words, key, default):
    def run(most):
        ran = many.kg(*words, *(["--max-chars", most] if most else []))
        listed = set(many.entries()[-1]["ids"])
        assert listed == set(re.findall(r'"uuid": "([^"]+)"', ran.stdout))
        return ran.json, len(ran.stdout.rstrip("\n"))

    whole, length = run(2_000_000)
    assert len(whole[key]) == 70 and "omitted" not in whole
    assert run(length)[0] == whole
    assert run(None) == run(default)
    cut, length = run(8_000)
    assert length <= 8_000 and cut[key] == whole[key][: 70 - cut["omitted"]]
    assert run(length)[0] == cut
    assert run(length - 1)[0]["omitted"] == cut["omitted"] + 1


def test_a_budget_past_the_cap_or_too_small_for_any_answer_is_refused(many):
    assert "2000000" in str(refused(many, 2, lambda: many.local.ask("job", max_chars=2_000_001)))
    refused(many, 2, lambda: many.local.ask("job", max_chars=20), "over_budget")
    asked = {"uuid": uid(1), "max_chars": 200}
    refused(many, 2, lambda: many.local.call("get_entity_edge", asked), "over_budget")
    assert many.ada.exposure(uid(1))["reads"] == []


def test_the_tools_keep_to_their_budgets(many):
    found = many.local.call("search_memory_facts", {"query": "billing", "max_facts": 70})
    assert len(json.dumps(found, ensure_ascii=False)) <= 10_000
    assert found["retrieval"]["returned"] == len(found["facts"]) == 70 - found["omitted"] > 9
    episodes = {"episode_uuids": [uid(f"{n} episode") for n in range(70)]}
    found = many.local.call("get_episode_entities", episodes)
    assert found["omitted"] and len(json.dumps(found, ensure_ascii=False)) <= 40_000


@pytest.mark.parametrize("keyword", [True, False])
def test_with_no_good_evidence_the_answer_is_unknown(world, keyword):
    def ask(query):
        found = world.local.ask(query, keyword=keyword)
        return found["answer"], bool(found["facts"])

    assert ask("invoices") == ("unknown", False)
    world.land(FACT)
    assert ask("where are invoices stored") == ("found", True)
    assert ask("who won the world cup") == ("unknown", False)
    weak = "which 16 teams reached the knockout round of the football world cup"
    assert ask(weak) == ("unknown", True)
    assert world.kg("ask", weak, "-H").stdout.startswith("Unknown")


def test_the_agents_instructions_name_only_commands_and_flags_that_exist(world):
    text, commands = world.kg("agents-md", KGGUARD_CONFIG="/no/such/file").stdout, build().commands
    named = set(re.findall(r"`kg ([a-z-]+)", text))
    flags = {flag for name in named for each in commands[name].params for flag in each.opts}
    assert len(named) > 4 and set(re.findall(r"--[a-z-]+", text)) <= flags
