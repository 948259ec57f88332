import shutil
import time

import pytest
from kernel.samples import FACT, fake_secret, refused, settle
from shared_data import ROOT
from world import ALLOW_ALL, DENY_ALL, program

from kgguard.errors import KgguardError

EXAMPLES = ROOT / "config" / "policies"


def draft(world, extra=None, only=None):
    program("opa")
    folder = world.folder / "draft"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "main.rego").write_text(only or (ROOT / "policies" / "kgguard.rego").read_text())
    if extra:
        (folder / "extra.rego").write_text(f"package kgguard\n\nimport rego.v1\n\n{extra}\n")
    return folder


def denial(attempt):
    with pytest.raises(KgguardError) as caught:
        attempt()
    return caught.value.audit_seq


@pytest.fixture
def busy(world):
    """Allowed calls, and one of each kind of refusal, under two sets of settings."""
    local, scout = world.local, world.enrol("scout", "reader", kind="agent")
    world.land(FACT)
    world.ada.reject(local.propose("example", "The service closes this year.")["proposed"])
    scout.ask("invoices")
    world.seqs = {
        "several": denial(lambda: local.propose("example", "It is up. It is fast.")),
        "similar": denial(lambda: local.propose("example", "The service closes this year.")),
        "secret": denial(lambda: local.propose("example", f"It uses {fake_secret()}.")),
        "invalid": denial(lambda: local.propose("example", FACT, valid_at="soon")),
        "scope": denial(lambda: scout.ask("invoices", "finance")),
        "unknown": denial(lambda: world.ada.ask("invoices", "nowhere")),
        "missing": denial(lambda: scout.edge("absent")),
        "login": denial(lambda: world.guard("nobody").status()),
        "own": denial(
            lambda: world.ada.approve(world.ada.propose("example", "A is B.")["proposed"])
        ),
    }
    settle(world, atomic_proposals=False)
    world.local.propose("example", "It is up. It is fast.")
    return world


def test_replaying_the_active_policy_over_its_own_decisions_changes_none(busy):
    replayed = busy.ada.policy_replay(ROOT / "policies")
    assert replayed["changed"] == []
    assert replayed["replayed"] == sum("input" in entry for entry in busy.entries()[:-2])


def test_replay_shows_what_a_laxer_policy_would_let_through_and_nothing_held_in_code(busy):
    changed = busy.ada.policy_replay(draft(busy, only=ALLOW_ALL))["changed"]
    assert [(each["seq"], each["was"], each["now"]) for each in changed] == [
        (busy.seqs[name], "deny", "allow") for name in ("several", "similar")
    ]


def test_replay_shows_what_a_stricter_policy_would_deny(busy):
    asked = [e for e in busy.entries() if "input" in e and e["outcome"] != "deny"]
    changed = busy.ada.policy_replay(draft(busy, only=DENY_ALL))["changed"]
    assert [each["seq"] for each in changed] == [entry["seq"] for entry in asked]
    agents = 'reasons contains "no_agents" if input.principal.kind == "agent"'
    changed = busy.ada.policy_replay(draft(busy, agents))["changed"]
    assert {(each["principal"], *each["reasons"]) for each in changed} == {("scout", "no_agents")}


def test_replay_uses_the_time_as_it_was_then(busy):
    later = f'reasons contains "late" if input.time > {int(time.time())}'
    earlier = f'reasons contains "early" if input.time <= {int(time.time())}'
    until = busy.entries()[-1]["time"]
    assert busy.ada.policy_replay(draft(busy, later), until=until)["changed"] == []
    assert busy.ada.policy_replay(draft(busy, earlier), until=until)["changed"] != []
    refused(
        busy, 1, lambda: busy.ada.policy_replay(draft(busy), until="2001-01-01"), "empty_period"
    )


def test_explain_gives_the_rule_the_input_and_the_settings_of_the_time(busy):
    why = busy.ada.policy_explain(busy.seqs["several"])
    assert why["decision"] == {"allow": False, "reasons": ["not_atomic"]}
    assert (why["input"]["findings"]["sentences"], why["activated"]["seq"]) == (2, 0)
    assert why["input"]["settings"]["atomic_proposals"] is True
    (rule,) = (each for each in why["rules"] if each["gives"])
    module, line = rule["at"].split(":")
    lines = (ROOT / "policies" / module).read_text().split("\n")
    assert "\n".join(lines[int(line) - 1 :]).startswith(rule["source"])
    assert rule["source"].endswith("not lenient_import\n}")
    assert {each["rule"]: each["value"] for each in why["rules"]}["in_scope"] is True
    shown = busy.kg("policy", "explain", why["seq"], "-H", "--as", "ada").stdout
    assert "input.findings.sentences > 1" in shown


@pytest.mark.parametrize("name", ["invalid", "login", "own"])
def test_explain_says_when_it_was_not_the_policy_that_refused(busy, name):
    why = busy.ada.policy_explain(busy.seqs[name])
    assert (why["outcome"], why["decided_by"]) == ("deny", "code")


def test_an_auditor_explains_and_replays_only_their_own_groups(busy):
    auditor = busy.enrol("aud", "auditor", groups=["finance"])
    assert auditor.policy_explain(busy.seqs["scope"])["group"] == "finance"
    errors = {str(refused(busy, 1, lambda s=s: auditor.policy_explain(s))) for s in (0, 2, 99_999)}
    assert len(errors) == 1
    changed = auditor.policy_replay(draft(busy, only=DENY_ALL))["changed"]
    assert {each["group"] for each in changed} == {"finance"}


@pytest.mark.parametrize("folder", [None, *sorted(EXAMPLES.iterdir())], ids=lambda p: p and p.name)
def test_the_shipped_policies_pass_their_tests(world, folder):
    program("opa")
    result = world.ada.policy_test(folder)
    assert (result["failed"], result["passed"] >= 3) == ([], True)


def test_a_failing_test_is_named_and_no_tests_is_not_a_pass(world):
    folder = draft(world)
    assert world.kg("policy", "test", folder).exit == 2
    tests = "package t\n\ntest_holds if 1 == 1\n\ntest_does_not if data.kgguard.allow\n"
    (folder / "t_test.rego").write_text(tests)
    ran = world.kg("policy", "test", folder)
    failed = [{"test": "test_does_not", "at": "t_test.rego:5"}]
    assert (ran.exit, ran.json) == (1, {"passed": 1, "failed": failed})


def test_a_test_that_passes_hides_no_other_of_its_name_and_an_error_is_told(world):
    folder = draft(world)
    (folder / "t_test.rego").write_text(
        'package t\n\ntest_it if 1 == 1\n\ntest_it if 1 == 2\n\ntest_yaml if yaml.is_valid("a")\n'
    )
    result = world.ada.policy_test(folder)
    twin, erring = result["failed"]
    assert (result["passed"], twin) == (1, {"test": "test_it", "at": "t_test.rego:5"})
    assert "yaml.is_valid" in erring["error"]


def test_the_two_approver_example_holds_a_fact_until_a_second_person_signs(world):
    program("opa")
    world.ada.policy_activate(EXAMPLES / "two-approvers")
    proposed = world.local.propose("finance", FACT)["proposed"]
    world.ada.approve(proposed)
    assert "needs_two_approvers" in world.ada.drain(apply=True)["failed"][0]["error"]
    world.enrol("bo", "approver", groups=["finance"]).approve(proposed)
    assert world.ada.drain(apply=True)["ingested"] == 1


def test_the_expiring_access_example_denies_once_the_time_has_come(world):
    contractor = world.enrol("contractor", "reader")
    rego = (EXAMPLES / "expiring-access" / "expiring_access.rego").read_text()
    for ends, allowed in ((time.time() + 3600, True), (time.time() - 1, False)):
        extra = rego.split("import rego.v1")[1].replace("1798761600}", f"{int(ends)}}}")
        world.ada.policy_activate(draft(world, extra))
        assert contractor.status() if allowed else refused(world, 7, contractor.status)


def test_the_personal_data_example_refuses_an_address_but_not_a_search_for_one(world):
    program("opa")
    world.ada.policy_activate(EXAMPLES / "no-personal-data")
    refused(world, 7, lambda: world.local.propose("example", "Write to jo.doe@mail.org for it."))
    world.land(FACT)
    assert world.local.ask("jo.doe@mail.org")["groups"]
