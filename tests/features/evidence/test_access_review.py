import pytest
from kernel.samples import FACT, refused

from kgguard._store.indexes import entry_index, served_index
from kgguard.errors import Tampered


@pytest.fixture
def team(world):
    world.scout = world.enrol("scout", "reader", "proposer", kind="agent")
    world.bo = world.enrol("bo", "approver", groups=["example", "finance"])
    world.fact = world.land(FACT)
    return world


def test_exposure_lists_each_route_by_which_the_text_was_given_and_no_other(team):
    scout, fact = team.scout, team.fact
    other = team.land("Mail is sent from Riga.")
    episode = scout.edge(other)["episodes"][0]["uuid"]
    scout.call("get_episode_entities", {"episode_uuids": [episode]})
    scout.ask("Riga", keyword=True)
    scout.status()
    assert team.ada.exposure(fact)["reads"] == []
    scout.call("search_memory_facts", {"query": "invoices"})
    scout.call("get_entity_edge", {"uuid": fact})
    scout.call("get_episodes")
    scout.who(fact)
    scout.receipt(fact)
    team.ada.export("finance")
    team.ada.export("example")
    team.ada.audit_export(team.folder / "log.jsonl")
    team.apply(scout.retire("example", edges=[fact], reason="Moved."))
    scout.call("get_episodes")
    scout.ask("invoices")
    scout.ask("invoices", history=True)
    assert [(e["operation"], e["through"]) for e in team.ada.exposure(fact)["reads"]] == [
        ("search_memory_facts", "fact"),
        ("get_entity_edge", "fact"),
        ("get_episodes", "episode"),
        ("who", "fact"),
        ("receipt", "fact"),
        ("export", "export"),
        ("ask", "fact"),
    ]
    assert "search_memory_facts" in team.kg("audit", "exposure", fact, "-H", "--as", "ada").stdout


def test_exposure_shows_who_saw_it_as_a_proposal_apart(team):
    proposed = team.scout.propose("example", "Mail is sent from Riga.")
    team.bo.queue()
    team.apply(proposed)
    seen = team.ada.exposure(proposed["fact_uuids"][0])
    assert (seen["reads"], [each["principal"] for each in seen["reviews"]]) == ([], ["bo"])


def test_exposure_is_the_same_across_index_blocks_and_a_hidden_row_is_caught(
    make_world, monkeypatch
):
    monkeypatch.setattr(entry_index, "BLOCK", 4)
    monkeypatch.setattr(served_index, "SPAN_BITS", 3)
    world = make_world()
    fact = world.land(FACT)
    for _ in range(21):
        world.local.edge(fact)
    wanted = [entry["seq"] for entry in world.entries() if fact in entry.get("ids", ())]
    assert [each["seq"] for each in world.ada.exposure(fact)["reads"]] == wanted
    world.sql("DELETE FROM served_index WHERE seq = ?", wanted[3])
    with pytest.raises(Tampered, match="served_index"):
        world.ada.audit_verify()
    assert world.ada.rebuild(apply=True)["wrong_tables"] == ["served_index"]
    assert len(world.ada.exposure(fact)["reads"]) == 21
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_usage_and_denials_count_what_happened(team):
    for _ in range(3):
        team.scout.ask("invoices")
    for _ in range(2):
        refused(team, 7, lambda: team.scout.ask("invoices", "finance"))
    refused(team, 4, lambda: team.scout.propose("example", "It is up. It is fast."))
    refused(team, 1, lambda: team.scout.edge("absent"))
    (row,) = team.ada.usage(principal="scout")["usage"]
    counts = [row[key] for key in ("allowed", "denied", "errors", "records_served")]
    assert (counts, row["operations"]) == ([3, 3, 1, 3], {"ask": 5, "propose": 1, "edge": 1})
    denials = [(e["reason"], e["count"], e["principals"]) for e in team.ada.denials()["denials"]]
    assert denials == [("no_role", 2, {"scout": 2}), ("not_atomic", 1, {"scout": 1})]
    for name in ("usage", "denials", "unused"):
        assert "scout" in team.kg("audit", name, "-H", "--as", "ada").stdout


def test_unused_grants_are_those_that_no_allowed_call_needed(team):
    team.bo.approve(team.ada.propose("finance", FACT)["proposed"])
    team.scout.ask("invoices")
    team.scout.key_rotate()
    refused(team, 4, lambda: team.scout.propose("example", "It is up. It is fast."))
    unused = {(e["principal"], e["group"], e["role"]) for e in team.ada.unused_grants()["unused"]}
    assert {each for each in unused if each[0] in ("bo", "scout")} == {
        ("bo", "example", "approver"),
        ("scout", "example", "proposer"),
    }
    assert ("ada", "finance", "admin") not in unused


def test_signed_lists_every_signature_under_each_key_and_what_still_rests_on_them(team):
    texts = ("Mail is sent from Riga.", "Search runs in Cork.", "DNS is slow.", "Logs are kept.")
    kept, retired, waiting, rejected = (team.scout.propose("example", text) for text in texts)
    team.bo.approve([kept["proposed"], retired["proposed"]])
    team.ada.drain(apply=True)
    team.apply(team.scout.retire("example", proposal=retired["proposed"], reason="Moved."))
    team.bo.key_rotate(no_passphrase=True)
    team.bo.approve(waiting["proposed"])
    team.bo.reject(rejected["proposed"])
    team.ada.principal_revoke("bo")
    found = team.ada.signed("bo")
    assert [(each["meaning"], each.get("status")) for each in found["signed"]] == [
        ("approved", "applied"),
        ("approved", "applied"),
        ("administered", None),
        ("approved", "approved"),
        ("rejected", "rejected"),
    ]
    assert (found["current_facts"], found["signed"][0]["facts"]) == (1, kept["fact_uuids"])
    assert len({each["key"] for each in found["signed"]}) == 2
    assert "1 current fact" in team.kg("audit", "signed", "bo", "-H", "--as", "ada").stdout


def test_an_auditor_reviews_only_their_groups(team):
    team.scout.ask("invoices")
    auditor = team.enrol("aud", "auditor", groups=["finance"])
    team.ada.ask("invoices", "finance")
    used = {each["principal"]: each["operations"] for each in auditor.usage()["usage"]}
    assert used == {"ada": {"drain": 1, "ask": 1}}
    assert {each["group"] for each in auditor.unused_grants()["unused"]} == {"finance"}
    assert auditor.signed("ada")["signed"] == []
    for ask, pair in ((auditor.exposure, (team.fact, "absent")), (auditor.signed, ("scout", "x"))):
        assert len({str(refused(team, 1, lambda a=ask, v=v: a(v))) for v in pair}) == 1


@pytest.mark.parametrize("question", ["usage", "denials", "unused_grants"])
def test_an_empty_period_or_a_bad_date_is_not_an_empty_success(team, question):
    ask = getattr(team.ada, question)
    refused(team, 1, lambda: ask(until="2001-01-01"), "empty_period")
    refused(team, 2, lambda: ask(since="last week"))
    refused(team, 2, lambda: ask(since="2026-02-01", until="2026-01-01"))
