"""What the log's key cannot do alone."""

import copy
from unittest import mock

import pytest
from store.insider import Insider, own_key, stranger
from store.story import CURRENT, REJECTED, RETIRED, WAITING, answers, verdict

from kgguard._store.invalidations import Invalidations
from kgguard.audit._encoding import canonical
from kgguard.errors import Denied, Tampered


def waiting(story):
    insider = Insider(story)
    return insider, insider.find("proposed", story.waiting["proposed"])


def assert_refused(story, seq, text=WAITING):
    assert verdict(story).seq == seq
    assert text not in story.shown()
    answers(lambda: story.ada.drain(apply=True))
    assert text not in story.shown()


def test_an_insider_who_changes_nothing_leaves_the_same_ledger(story):
    before = story.sql("SELECT * FROM head")
    Insider(story).commit()
    assert story.sql("SELECT * FROM head") == before
    assert story.local.audit_verify()["entries"] == story.size


def test_the_forgeries_here_lack_only_the_approvers_key(story):
    insider, proposal = waiting(story)
    approval = insider.step("approved", proposal, "bo", own_key(story, "bo"))
    insider.step("applied", proposal, "local", approvals=[approval])
    insider.commit()
    assert story.local.audit_verify()["verdict"] == "valid"
    assert WAITING in story.shown()


def test_a_change_set_applied_with_no_approval_is_not_served(story):
    insider, proposal = waiting(story)
    applied = insider.step("applied", proposal, "local")
    insider.commit()
    assert_refused(story, applied["seq"])


@pytest.mark.parametrize("applies", [True, False], ids=["applied", "left_for_the_drain"])
@pytest.mark.parametrize("how", ["unsigned", "log_key", "stranger", "local", "revoked", "reader"])
def test_log_key_cannot_forge_an_approval(story, how, applies):
    insider, proposal = waiting(story)
    name, signer = {
        "unsigned": ("bo", None),
        "log_key": ("bo", insider.signer),
        "stranger": ("bo", stranger()),
        "local": ("local", None),
        "revoked": ("eve", own_key(story, "eve")),
        "reader": ("bot", own_key(story, "bot")),
    }[how]
    approval = insider.step("approved", proposal, name, signer)
    if applies:
        insider.step("applied", proposal, "local", approvals=[approval])
    insider.commit()
    assert_refused(story, approval["seq"])


@pytest.mark.parametrize("author", ["ada", "mal", "local"])
def test_log_key_cannot_enrol_an_approver(story, author):
    insider, proposal = waiting(story)
    mal = stranger()
    key = {"public": mal.public, "made_by": "self", "protection": "none"}
    changes = [
        {"op": "enrol", "principal": "mal", "kind": "human", "name": "mal", "key": key},
        {"op": "grants", "principal": "mal", "grants": {"*": ["approver", "admin"]}},
    ]
    signer = {"ada": insider.signer, "mal": mal, "local": None}[author]
    enrolment = insider.say("administered", author, signer, changes=changes)
    approval = insider.step("approved", proposal, "mal", mal)
    insider.step("applied", proposal, "local", approvals=[approval])
    insider.commit()
    assert_refused(story, enrolment["seq"])


@pytest.mark.parametrize("copied", [True, False], ids=["copied", "cited"])
def test_an_approval_of_one_proposal_does_not_count_for_another(story, copied):
    other = story.local.propose("example", "Alerts page the duty engineer.")["proposed"]
    story.ada.approve(other)
    insider, proposal = waiting(story)
    first, approval = len(insider.entries), insider.find("approved", other)
    if copied:
        approval = insider.replay(approval, basis=[proposal["seq"]])
    insider.step("applied", proposal, "local", approvals=[approval])
    insider.commit()
    assert_refused(story, first)


@pytest.mark.parametrize("made_for", [{"group": "finance"}, {"log": "5" * 32}], ids=str)
def test_an_approval_made_for_another_group_or_log_does_not_count(story, made_for):
    insider, proposal = waiting(story)
    approval = insider.step("approved", proposal, "ada", own_key(story, "ada"), **made_for)
    insider.step("applied", proposal, "local", approvals=[approval])
    insider.commit()
    assert_refused(story, approval["seq"])


def test_a_change_set_cannot_be_swapped_under_its_approval(story):
    story.ada.approve(story.waiting["proposed"])
    story.forget()
    insider, proposal = waiting(story)
    approval = insider.find("approved")
    insider.reword(proposal, "Narwhal", "Forged")
    insider.step("applied", proposal, "local", approvals=[approval])
    insider.commit()
    assert verdict(story, trust=story.trust).seq == approval["seq"]
    shown = story.shown()
    assert CURRENT in shown
    assert "Forged" not in shown


@pytest.mark.parametrize("how", ["short", "counted_twice", "forged_policy", "old_roster"])
def test_log_key_cannot_lower_the_quorum(story, how):
    insider = Insider(story)
    first = insider.entries[0]
    old = first["statement"]["changes"][1]
    new = copy.deepcopy(old)
    new["policy"]["settings"]["quorum"]["example"] = 2
    ada = own_key(story, "ada")
    raised = insider.say("administered", "ada", ada, changes=[new], content=first["content"])
    insider.content[raised["seq"]] = insider.content[0]
    insider.commit()
    story.guard("bo").approve(story.waiting["proposed"])
    size = story.local.audit_verify()["entries"]

    insider, proposal = waiting(story)
    approvals = [insider.find("approved")]
    if how == "counted_twice":
        approvals *= 2
    elif how == "forged_policy":
        insider.say("administered", "ada", insider.signer, changes=[old])
    elif how == "old_roster":
        insider.append(control=raised["control"], policy=raised["policy"])
    insider.step("applied", proposal, "local", approvals=approvals)
    insider.commit()
    assert_refused(story, size)


@pytest.mark.parametrize("running", [True, False], ids=["running", "restarted"])
def test_log_key_cannot_pass_over_a_revocation(story, running):
    with pytest.raises(Denied):
        story.guard("eve").status()
    if not running:
        story.close()
    insider = Insider(story)
    entry = insider.append(control=insider.entries[story.revocation]["control"])
    insider.commit()
    with pytest.raises(Tampered):
        story.guard("eve").status()
    assert verdict(story).seq == entry["seq"]


def test_log_key_cannot_cut_a_revocation_that_was_seen(story):
    insider = Insider(story)
    insider.cut(story.revocation)
    while len(insider.entries) <= story.size:
        insider.append()
    insider.commit()
    with pytest.raises(Tampered):
        story.guard("eve").status()
    assert verdict(story).seq <= story.revocation
    story.forget()
    assert verdict(story, trust=story.trust, since=story.kept).seq <= story.revocation


def test_an_old_control_entry_cannot_be_replayed(story):
    insider = Insider(story)
    controls = [e for e in insider.entries if "changes" in e.get("statement", {})]
    enrolment = next(e for e in controls if e["statement"]["changes"][0].get("principal") == "eve")
    entry = insider.replay(enrolment)
    insider.commit()
    with pytest.raises(Tampered):
        story.guard("eve").status()
    assert verdict(story).seq == entry["seq"]


def test_an_application_cannot_be_replayed(story):
    story.apply(story.waiting)
    insider = Insider(story)
    entry = insider.replay(insider.find("applied"))
    insider.commit()
    assert verdict(story).seq == entry["seq"]


def test_rewriting_an_entry_breaks_the_next_signed_statement(story):
    story.forget()
    insider = Insider(story)
    insider.entries[story.revocation - 1]["via"] = "mcp"
    insider.commit()
    assert verdict(story, trust=story.trust).seq <= story.revocation - 1


@pytest.mark.parametrize("running", [True, False], ids=["running", "restarted"])
def test_log_key_cannot_switch_a_retired_fact_back_on(story, running):
    assert RETIRED not in story.shown()
    if not running:
        story.close()
    insider = Insider(story)
    insider.ignored.add(insider.find("applied", story.retirement["proposed"])["seq"])
    entry = insider.append()
    insider.commit()
    assert verdict(story).seq == entry["seq"]
    assert RETIRED not in story.shown()


def test_log_key_cannot_get_a_rejected_proposal_drained(story):
    insider = Insider(story)
    insider.ignored.add(insider.find("rejected")["seq"])
    entry = insider.append()
    insider.commit()
    assert_refused(story, entry["seq"], REJECTED)


def test_log_key_cannot_put_off_a_retirement_by_redating_its_entry(story):
    story.apply(story.local.retire("example", reason="Moved", edges=[story.current]))
    story.forget()
    insider = Insider(story)
    insider.find("applied")["time"] = "2999-01-01T00:00:00.000000Z"
    insider.commit()
    assert CURRENT not in story.shown()


def test_an_entry_that_two_parsers_could_read_differently_is_tampered(story):
    class TwoFaced(Insider):
        def encode(self, entry):
            doubled = b'{"principal":"ada",' if entry["seq"] == story.size else b"{"
            return doubled + canonical(entry)[1:]

    insider = TwoFaced(story)
    insider.append()
    insider.commit()
    assert verdict(story).seq == story.size


def test_an_entry_that_claims_an_approval_must_hold_its_statement(story):
    insider = Insider(story)
    claim = {"principal": "bo", "auth": "key", "action": "approve", "operation": "approve"}
    insider.append(**claim, group="example", ids=[story.waiting["proposed"]], signature="signed")
    insider.commit()
    assert verdict(story).seq == story.size


def test_log_key_cannot_bring_back_an_older_version_by_replaying_its_import(story):
    story.restate("Run by the Ibex team.")
    older = Insider(story).find("applied")
    story.restate("Run by the Tapir team.")
    insider = Insider(story)
    entry = insider.replay(older)
    with mock.patch.object(Invalidations, "get", return_value=None):
        insider.commit()
    assert verdict(story).seq == entry["seq"]
    assert "Ibex" not in story.shown()
