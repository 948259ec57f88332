"""Citations, and what context means for the gate's other checks and for erasure."""

import pytest
from features.documents.ingest.notes import ingest, notes
from features.documents.library import Library, counts
from kernel.samples import fake_secret, refused, set_config
from model_stand_in import ModelStandIn

MAIL, SEARCH = "Mail is kept in Oslo.", "Search runs in Riga."
HEADING = "Rules that hold for every production system which the payments team runs or owns"
CARD = "Quillon Vexmarsh holds the vault card."


def test_a_citation_reaches_every_reader_as_it_was_signed(docs, world, cron):
    queued = docs.write(a=f"# Ops\n\n## Mail\n\nIt is old.\n{MAIL}").ingest(
        cron, link="https://w.example/"
    )
    source = {
        "document": "a.md",
        "collection": "docs",
        "version": 1,
        "section": "Ops › Mail",
        "quote": MAIL,
        "line": 6,
        "link": "https://w.example/a.md",
    }
    (shown,) = world.ada.review(queued["proposed"])["proposals"]
    assert source in [each.get("source") for each in shown["records"]]
    world.apply(queued)
    fact = world.local.call("search_memory_facts", {"query": "Oslo"})["facts"][0]
    uuid = fact["uuid"]
    readings = [fact, world.local.edge(uuid), world.ada.who(uuid), world.ada.receipt(uuid)]
    assert [e["source"] for e in (*readings, docs.current()[fact["fact"]])] == [source] * 5
    assert "from a.md, version 1, line 6" in world.kg("ask", "Oslo", "-H").stdout


def test_a_proposed_facts_source_and_link_reach_the_reader(world):
    cited = world.land(MAIL, source="wiki", link="https://w.example/mail")
    source = {"system": "wiki", "link": "https://w.example/mail"}
    assert world.local.edge(cited)["source"] == world.ada.receipt(cited)["source"] == source
    assert world.local.edge(world.land(SEARCH))["source"] == {}


def test_a_fact_with_its_context_is_one_fact_under_the_strict_profile(make_world):
    world = make_world(profile="strict")
    bo = world.enrol("bo", "approver")
    text = "Ann holds the card. She returns it.\n\n| A | B |\n|-|-|\n| Chat | Old. Shuts down. |"
    result = Library(world).write(a=text).ingest()
    assert (result["failed"], result["flags"], result["added"]) == ([], [], 3)
    bo.approve(result["proposed"])
    assert world.ada.drain(apply=True)["failed"] == []


@pytest.mark.parametrize("context", [f"# {HEADING}\n\n- ", f"{HEADING}:\n\n- "])
def test_a_shared_context_makes_no_duplicate_and_no_repeat_of_a_rejection(
    docs, world, cron, context
):
    docs.write(a=f"{context}{MAIL}").ingest()
    (text,) = docs.current()
    rejected = world.local.propose("example", text.replace(MAIL, "Logs expire."))["proposed"]
    world.ada.reject(rejected)
    result = docs.write(a=f"{context}{MAIL}\n- {SEARCH}\n- Logs expire.").ingest(cron)
    assert [(each["code"], each["line"]) for each in result["failed"]] == [
        ("resembles_rejection", 5)
    ]
    (shown,) = world.ada.review(result["proposed"])["proposals"]
    assert (result["added"], shown["duplicates"], shown["contradictions"]) == (1, [], [])


def test_a_heading_hides_neither_a_rejection_nor_a_contradiction(docs, world, cron):
    world.ada.reject(world.local.propose("example", SEARCH)["proposed"])
    world.land("Tokens last 12 hours.")
    text = f"# {HEADING}\n\n{SEARCH} It is fast.\n\nTokens last 8 hours."
    result = docs.write(a=text).ingest(cron)
    assert (result["added"], len(result["failed"]), len(result["not_read"])) == (1, 1, 2)
    (shown,) = world.ada.review(result["proposed"])["proposals"]
    assert [each["fact"] for each in shown["contradictions"]] == ["Tokens last 12 hours."]
    assert "Riga" not in str(shown["records"])


def test_a_later_rejection_does_not_undo_an_approved_fact(docs, world):
    docs.write(a=MAIL).ingest()
    world.ada.reject(world.local.propose("example", MAIL)["proposed"], reason="We have it.")
    assert counts(docs.write(a=f"{MAIL} {SEARCH}").ingest()) == (1, 0, 0, 1)


SECRET = fake_secret()
KEY = [
    "-----BEGIN RSA PRIVATE KEY-----",
    *[SECRET[4:] + "Ab+/"] * 3,
    "-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize(
    "holding",
    [
        f"The key is {SECRET}. It is rotated.",
        f"## Key {SECRET}\n\nRotate it.\n\n# Ops",
        f"Use {SECRET} for:\n\n- deploys",
        f"```\nexport KEY={SECRET}\n```",
        f"| A | B |\n|-|-|\n| Bot | {SECRET} |",
        f"Deploys are signed.[^1]\n\n[^1]: With {SECRET}.",
        "\n\n".join(KEY),
    ],
)
def test_a_secret_costs_its_own_sentence_and_is_kept_nowhere(docs, world, holding):
    docs.write(a=f"# Ops\n\n{MAIL}\n\n{holding}\n\n{SEARCH}")
    ran = world.kg("ingest", docs.folder, "--apply", "--as", "ada")
    failed = ran.json["failed"][0]
    assert (ran.exit, failed["code"]) == (1, "secret") and failed["line"] in (5, 7)
    assert world.entries()[failed["audit_seq"]]["outcome"] == "deny"
    assert failed["line"] in [each["line"] for each in ran.json["not_read"]]
    assert set(docs.current()) == {f"Ops › {MAIL}", f"Ops › {SEARCH}"}
    shown = ran.stdout + world.kg("ingest", docs.folder, "-H", "--as", "ada").stdout
    assert SECRET[4:20].encode() not in world.stored_bytes() + shown.encode()


def test_a_secret_in_a_files_name_or_in_a_comment_is_kept_nowhere(docs, world):
    result = docs.write(
        a=f"{MAIL} <!-- {SECRET} -->", **{SECRET: SEARCH, f"{SECRET}.png": "x"}
    ).ingest()
    assert [each["code"] for each in result["failed"]] == ["secret"] and set(docs.current()) == {
        MAIL
    }
    assert SECRET[4:20].encode() not in world.stored_bytes() + str(result).encode()


def erase(world, uuid):
    proposal = world.local.erase("example", edges=[uuid], reason="Asked for.")
    (shown,) = world.ada.review(proposal["proposed"])["proposals"]
    world.apply(proposal)
    return shown["erases"]


def test_erasure_takes_each_copy_in_a_context_and_no_edit_brings_it_back(docs, world, cron):
    body = f"{CARD} He is off until March.\n\n{MAIL}"
    docs.write(a=f"# Old\n\n{body}", b=f"| A | B |\n|-|-|\n| Vault | Locked. {CARD} |").ingest()
    docs.write(a=f"# New\n\n{body}").ingest()
    waiting = docs.write(a=f"# Newer\n\n{body}").ingest(cron)
    assert len(erase(world, docs.current()[f"New › {CARD}"]["uuid"])) == 7
    assert set(docs.current()) == {f"New › {MAIL}"}
    assert world.ada.review(waiting["proposed"])["proposals"] == []
    result = docs.write(a=f"# Newest\n\n{body} {SEARCH}").ingest()
    assert (result["failed"], result["documents"][0]["version"]) == ([], 3)
    assert set(docs.current()) == {f"Newest › {MAIL}", f"Newest › {SEARCH}"}
    assert [each["line"] for each in result["not_read"] if each["file"] == "a.md"] == [3, 3]
    assert docs.is_sound()
    kept = world.stored_bytes().lower()
    assert b"vexmarsh" not in kept and b"until march" not in kept


def test_what_only_leaned_on_an_erased_sentence_returns_without_it(docs, world):
    docs.write(
        a=f"{MAIL}\n\nCall Quillon Vexmarsh in these cases.\n\n- The vault is open."
    ).ingest()
    erase(world, docs.current()["Call Quillon Vexmarsh in these cases."]["uuid"])
    docs.write(a=f"{MAIL}\n\nCall security when:\n\n- The vault is open.").ingest()
    assert set(docs.current()) == {MAIL, "Call security when: The vault is open."}


def test_an_erased_sentence_does_not_block_an_edited_record(docs, world):
    ingest(world, notes(world, f"{CARD} {MAIL}"), "--apply")
    erase(world, docs.current()[CARD]["uuid"])
    ran = ingest(world, notes(world, f"{CARD} {SEARCH}"), "--apply")
    assert (ran.exit, len(ran.json["not_read"]), set(docs.current())) == (0, 1, {MAIL, SEARCH})
    assert b"Vexmarsh" not in world.stored_bytes()


def test_retention_of_an_old_wording_spares_the_sentence_that_is_still_stated(docs, world):
    set_config(world, "retention", example={"ended_days": 0})
    docs.write(a=f"# Old\n\n{MAIL} {SEARCH}").ingest()
    docs.write(a=f"# New\n\n{MAIL}").ingest()
    world.apply(world.local.retention(apply=True)["groups"][0])
    assert set(docs.current()) == {f"New › {MAIL}"} and b"Riga" not in world.stored_bytes()


@pytest.mark.parametrize("column", ["Group", "group_id", "DOMAIN"])
def test_a_column_that_names_a_group_is_never_ignored(docs, world, column):
    docs.write(**{"a.csv": f"Name,BODY,{column}\nn,{MAIL},finance\n"}).ingest()
    assert [each["group_id"] for each in world.ada.ask("Oslo")["facts"]] == ["finance"]
    docs.write(**{"b.csv": f"Service,Owner,{column}\nPay,Ann,finance\n"})
    assert "b.csv" in str(refused(world, 2, docs.ingest, "group_column"))
    assert docs.ingest(domain="finance")["added"] == 1


def test_a_models_facts_are_cited_and_follow_edits(docs, world):
    with ModelStandIn() as model:
        set_config(world, "llm", api_url=model.url, model=model.name)
        docs.write(
            a=f"# Rejected\n\nBilling uses Postgres.\n\n<!-- Aside. -->\n\n{SEARCH}"
        ).ingest()
        before = docs.current()
        assert (
            before[f"Rejected › {SEARCH}"]["source"].items() >= {"line": 7, "drafted": True}.items()
        )
        assert not [each for each in model.requests if "Aside" in each.prompt]
        result = docs.write(a=f"# Rejected\n\nBilling uses Redis.\n\n{SEARCH}").ingest()
    assert counts(result) == (0, 1, 0, 1)
    assert docs.current()[f"Rejected › {SEARCH}"] == before[f"Rejected › {SEARCH}"]
