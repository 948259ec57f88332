"""Documents through the gate, with no model."""

import os
import pty
from threading import Event

import pytest
from features.documents.ingest.notes import ingest, notes, rows_of, stored
from kernel.samples import fake_secret, refused
from world import ALLOW_ALL, DENY_ALL

from kgguard.errors import LogUnwritable

BILLING, SEARCH, MAIL = "Billing uses Postgres.", "Search runs in Riga.", "Mail is kept in Oslo."


def test_a_dry_run_is_recorded_and_lands_nothing(world):
    ran = ingest(world, notes(world, BILLING), "--domain", "finance")
    assert (ran.exit, ran.json["planned"]) == (0, [{"domain": "finance", "name": "note 1"}])
    entry = world.entries()[-1]
    assert (entry["action"], entry["group"], entry["data"]["dry_run"]) == (
        "ingest",
        "finance",
        True,
    )
    assert stored(world) == [] and not list(world.workspace.glob("ingest-*"))


def test_each_sentence_lands_as_a_fact_that_someone_signed_for(world):
    result = ingest(
        world, notes(world, f"{BILLING} {SEARCH}", "42", valid_at="2026-03-14"), "--apply"
    ).json
    assert (result["applied"], result["ingested"]) == (True, 2)
    assert [each["name"] for each in result["no_facts"]] == ["note 2"]
    fact = world.local.ask("Riga")["facts"][0]
    assert (fact["fact"], fact["valid_at"][:10]) == (SEARCH, "2026-03-14")
    assert world.ada.who(fact["uuid"])["independence"] == "single-person"
    receipts = rows_of(world.workspace / "ingest-receipts.jsonl")
    assert [(each["edges"], "name" in each) for each in receipts] == [(2, False), (0, False)]
    assert world.ada.audit_verify()["verdict"] == "valid" and world.ada.drift()["drift"] == []


def test_the_ledger_and_no_file_says_what_has_landed(world):
    ingest(world, notes(world, BILLING), "--apply")
    (world.workspace / "ingest-receipts.jsonl").unlink()
    result = ingest(world, notes(world, BILLING, f"{BILLING} {SEARCH}"), "--apply").json
    assert (result["skipped"], result["ingested"]) == (1, 1)
    assert stored(world) == [BILLING, SEARCH]


def test_reading_again_neither_duplicates_a_fact_nor_revives_one(world):
    ingest(world, notes(world, f"{BILLING} {SEARCH}"), "--apply")
    uuid = world.local.ask("Riga")["facts"][0]["uuid"]
    world.apply(world.local.retire("example", edges=[uuid], reason="It moved."))
    again = notes(world, f"{BILLING} {SEARCH}", f"{MAIL} {SEARCH.upper()}")
    result = ingest(world, again, "--apply", "--no-resume").json
    assert [each["kept_retired"] for each in result["receipts"]] == [[uuid], [uuid]]
    assert stored(world) == [BILLING, MAIL, SEARCH]
    assert "riga" not in str([world.facts("Riga"), world.local.episodes()]).lower()


def test_ids_confirm_no_guess_to_someone_without_the_ledgers_content(make_world):
    one, other = make_world("one"), make_world("other")
    receipts = [ingest(w, notes(w, BILLING), "--apply").json["receipts"][0] for w in (one, other)]
    assert receipts[0]["episode_uuid"] != receipts[1]["episode_uuid"]
    out = one.folder / "out"
    one.ada.receipt(stored(one, field="uuid")[0], output=out / "receipt.json")
    one.ada.audit_export(out / "log.jsonl")
    one.ada.export(output=out / "snapshot.jsonl")
    ((salt,),) = one.sql("SELECT salt FROM content WHERE place = 0")
    assert not [path for path in out.iterdir() if salt.hex() in path.read_text()]


@pytest.mark.parametrize("field", ["name", "body", "provenance", "unused"])
def test_a_record_with_a_secret_is_isolated_and_kept_nowhere(world, field):
    world.activate(ALLOW_ALL)
    secret, file = fake_secret(), notes(world, BILLING)
    bad = notes(world, SEARCH, file="bad.jsonl", **{} if field == "body" else {field: secret})
    text = bad.read_text().replace("Riga.", f"Riga. See {secret}" if field == "body" else "Riga.")
    file.write_text(text + file.read_text())
    ran = ingest(world, file, "--apply", "--max-chars", "25")
    (failed,) = ran.json["failed"]
    assert (ran.exit, failed["code"], failed["key"], stored(world)) == (
        1,
        "secret",
        None,
        [BILLING],
    )
    assert world.entries()[failed["audit_seq"]]["outcome"] == "deny"
    assert rows_of(world.workspace / "ingest-failures.jsonl")[0]["code"] == "secret"
    kept = world.stored_bytes() + ran.stdout.encode()
    assert secret[4:20].encode() not in kept and b"Riga" not in kept


def test_markup_hides_no_secret(world):
    secret = fake_secret()
    (world.folder / "a.md").write_text(
        f"It is {secret[:2]}**{secret[2]}**{secret[3:]} now.".replace("**", "<b>")
    )
    assert ingest(world, world.folder / "a.md").json["failed"][0]["code"] == "secret"


def test_a_record_that_repeats_a_rejection_is_refused_with_its_body(world):
    world.ada.reject(world.local.propose("example", SEARCH)["proposed"], reason="Wrong.")
    file = notes(world, BILLING, f"{MAIL} {SEARCH}", "DNS is served by Unbound.")
    ran = ingest(world, file, "--apply", "--fail-fast")
    assert (ran.exit, ran.json["failed"][0]["code"]) == (1, "resembles_rejection")
    assert stored(world, "episodic_node", "content") == [BILLING]
    assert ingest(world, file, "--apply").json["ingested"] == 1


def test_a_malformed_line_stops_everything_unless_it_may_be_skipped(world):
    file = notes(world, BILLING)
    file.write_text(file.read_text() + '{"name": "torn')
    ran = ingest(world, file, "--apply")
    assert (ran.exit, stored(world)) == (2, []) and "notes.jsonl, line 2" in ran.refusal["error"]
    ran = ingest(world, file, "--apply", "--skip-invalid")
    assert (ran.exit, len(ran.json["invalid"]), stored(world)) == (0, 1, [BILLING])


def test_an_operator_who_cannot_sign_queues_one_proposal_once(world, monkeypatch):
    monkeypatch.setattr("kgguard._features.documents.run._FACTS_PER_BATCH", 1)
    world.enrol("cron", "operator", kind="agent")
    file = notes(world, BILLING, SEARCH)
    ran = ingest(world, file, "--apply", by="cron")
    assert (ran.exit, ran.json["applied"], stored(world)) == (0, False, [])
    assert ingest(world, file, "--apply", "--no-resume", by="cron").json["skipped"] == 2
    world.apply(ran.json)
    assert stored(world) == [BILLING, SEARCH]


def test_a_record_cannot_reach_a_group_that_its_caller_cannot(world):
    cron = world.enrol("cron", "operator", kind="agent")
    refused(world, 7, lambda: cron.ingest(notes(world, MAIL, domain="finance"), apply=True))
    file = notes(world, MAIL, domain="nowhere")
    assert "line 1: domain" in str(refused(world, 2, lambda: world.ada.ingest(file, apply=True)))
    assert b"nowhere" not in world.stored_bytes()


@pytest.mark.parametrize("staged", [False, True])
def test_nothing_is_written_under_a_denial_or_without_a_log(world, staged):
    file, output = notes(world, BILLING), world.folder / "staged.jsonl"
    options = {"review_output": output} if staged else {"apply": True}
    refused(world, 7, lambda: world.local.ingest(file, **options), "no_role")
    world.activate(DENY_ALL)
    refused(world, 7, lambda: world.ada.ingest(file, **options), "denied")
    world.ada.policy_activate(default=True)
    world.close()
    (world.workspace / "log.key").unlink()
    with pytest.raises(LogUnwritable):
        world.ada.ingest(file, **options)
    assert world.sql("SELECT * FROM proposals") == [] and not output.exists()


def test_a_stop_lands_what_was_read_and_the_next_run_goes_on(world):
    file, stop = notes(world, BILLING, SEARCH), Event()
    result = world.ada.ingest(file, apply=True, stop=stop, progress=lambda n, _: n and stop.set())
    assert (result["interrupted"], stored(world)) == (True, [BILLING])
    assert world.ada.ingest(file, apply=True)["ingested"] == 1


def test_many_records_share_a_commit(world):
    file = notes(world, *(f"Service S{n} runs on Host H{n}." for n in range(200)))
    result = world.ada.ingest(file, apply=True)
    assert (result["ingested"], len(result["proposals"])) == (200, 1)


def test_progress_is_drawn_at_a_terminal_only(world):
    assert ingest(world, notes(world, BILLING), "--apply").stderr == ""
    screen, terminal = pty.openpty()
    words = ("ingest", notes(world, SEARCH), "--apply", "--as", "ada")
    assert world.spawn(*words, stderr=terminal).wait(120) == 0
    drawn = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"##] 1/1" in drawn


@pytest.mark.parametrize(
    "flags",
    [
        "--group example",
        "--review-decisions d",
        "--restore --review-output r",
        "--restore --approved-output a",
        "--apply --review-output r",
        "--max-chars -1",
        "--input-format xml",
    ],
)
def test_flags_that_do_not_fit_are_refused_on_the_record(world, flags):
    ran = ingest(world, notes(world, BILLING), *flags.split())
    assert ran.exit == 2 and world.entries()[ran.refusal["audit_seq"]]["outcome"] == "deny"
