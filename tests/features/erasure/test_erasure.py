import json
import subprocess
import sys

import pytest
from kernel.samples import refused, set_config, settle
from shared_data import ROOT

from kgguard import Guard
from kgguard._features.review import draining
from kgguard.errors import NotFound, Tampered

TEXT = "Zorblax Quuxington is treated for narcolepsy."
TELLING = (b"zorblax", b"quuxington", b"narcolepsy")
OTHER = "Billing stores invoices in PostgreSQL 16."
TIME = "2026-01-01T00:00:00Z"


def erase(world, **what):
    proposed = world.local.erase("example", reason="Request 1042.", **what)
    world.ada.approve(proposed["proposed"])
    drained = world.ada.drain(apply=True)
    assert drained["failed"] == []
    return {**drained, **drained["landed"][-1]}


def left(world):
    """The telling words in any file, read while every guard still has the ledger open."""
    files = [path for path in world.workspace.rglob("*") if path.is_file()]
    script = "import sys; [sys.stdout.buffer.write(open(p, 'rb').read()) for p in sys.argv[1:]]"
    # In another process, since closing a file here would drop SQLite's locks on it.
    raw = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, check=True)
    return [word for word in TELLING if word in raw.stdout.lower()]


def sound(world):
    assert world.ada.audit_verify()["verdict"] == "valid"
    assert world.ada.drift()["drift"] == []


def snapshot(world):
    """Two facts that share an entity and an episode, each of which restates the first."""
    common = {"group_id": "example", "created_at": TIME}
    ends = {"gone": ("person", "clinic"), "kept": ("clinic", "city")}
    texts = {"gone": TEXT, "kept": "The clinic is in Riga."}
    names = {"person": "Zorblax Quuxington", "clinic": "The clinic", "city": "Riga"}
    summaries = {"clinic": "Treats the narcolepsy of Mr Quuxington.", "city": f"Noted: {TEXT}"}
    records = [
        *(
            {"kind": "entity_node", "uuid": k, "name": v, "summary": summaries.get(k, ""), **common}
            for k, v in names.items()
        ),
        {"kind": "episodic_node", "uuid": "note", "name": "note", "valid_at": TIME, **common}
        | {"content": "Zorblax, who has narcolepsy, goes to the clinic in Riga."}
        | {"entity_edges": list(texts)},
        *(
            {"kind": "entity_edge", "uuid": k, "name": "RELATES", "fact": texts[k], **common}
            | {"source_node_uuid": a, "target_node_uuid": b, "episodes": ["note"]}
            for k, (a, b) in ends.items()
        ),
        *(
            {"kind": "episodic_edge", "uuid": f"m-{k}", **common}
            | {"source_node_uuid": "note", "target_node_uuid": k}
            for k in names
        ),
    ]
    header = {"kind": "export", "format_version": 1, "groups": ["example"]}
    path = world.folder / "snapshot.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in (header, *records)))
    return path


def test_no_file_holds_erased_text_and_every_other_proof_still_holds(world):
    local, ada = world.local, world.ada
    other = world.land(OTHER)
    rejected = local.propose("example", f"We hear that {TEXT}", provenance="Zorblax said so")
    ada.reject(rejected["proposed"], reason="Ask Mr Quuxington first.")
    fact = world.land(TEXT, said=TEXT, supersedes_rejection=rejected["proposed"])
    local.propose("example", TEXT.upper(), supersedes_rejection=rejected["proposed"])
    assert TEXT in world.facts(TEXT)
    assert TEXT in world.facts("who has narcolepsy")
    world.facts("where are invoices stored")
    ada.export()
    before, after, trust = (world.folder / name for name in ("a.json", "b.json", "trust.json"))
    ada.receipt(other, output=before)
    ada.receipt(fact, output=world.workspace / "receipt.json")
    ada.trust_root(output=trust)
    assert left(world) == list(TELLING)

    proposed = local.erase("example", edges=[fact], reason="Request 1042.")["proposed"]
    assert TEXT in world.facts("Zorblax"), "nothing goes until it is approved and drained"
    assert TEXT in ada.review(proposed)["proposals"][0]["erases"]
    ada.approve(proposed)
    drained = ada.drain(apply=True)

    assert (drained["failed"], len(drained["deleted_files"])) == ([], 3)
    assert left(world) == []
    sound(world)
    assert world.sql("SELECT 1 FROM content WHERE body = ?", b"where are invoices stored")
    assert (world.facts("treated", history=True), local.pending()["pending"]) == ([], [])
    assert [each["text"] for each in ada.rejected()["rejected"]] == ["[erased]"]
    ada.receipt(other, output=after)
    ada.export(output=world.folder / "after.jsonl")
    for proof in (before, after, world.folder / "after.jsonl"):
        assert Guard.audit_check(proof, trust=trust)["verdict"] == "valid"
        command = [sys.executable, ROOT / "audit" / "verify.py", proof, "--trust", trust]
        assert subprocess.run(command, capture_output=True).returncode == 0


def test_summaries_and_shared_episodes_lose_it_and_a_restore_does_not_bring_it_back(world):
    path = snapshot(world)
    world.ada.restore(path, apply=True)
    erase(world, edges=["gone"])
    assert left(world) == []
    assert world.facts("clinic") == ["The clinic is in Riga."]
    assert [each["name"] for each in world.local.edge("kept")["episodes"]] == ["note"]
    assert world.ada.restore(path, apply=True)["kept_erased"] == ["gone"]
    assert left(world) == []
    assert world.ada.rebuild(apply=True)["wrong_tables"] == []
    sound(world)


def test_a_revised_facts_words_go_from_the_proposal_that_replaced_it(world):
    fact = world.land(TEXT)
    world.land("The patient has recovered.", operation="revise", supersedes=TEXT)
    erase(world, edges=[fact])
    assert left(world) == []
    assert world.facts("patient") == ["The patient has recovered."]
    sound(world)


def test_one_fact_of_a_bundle_goes_and_its_siblings_stay(world):
    bundle = world.local.bundle("example", [TEXT, OTHER], said=f"{TEXT} {OTHER}")
    world.apply(bundle)
    erase(world, edges=bundle["fact_uuids"][:1])
    assert left(world) == []
    assert world.local.who(bundle["fact_uuids"][1])["fact"] == OTHER
    assert world.local.retire("example", proposal=bundle["proposed"], reason="Moved.")["edges"] == [
        bundle["fact_uuids"][1]
    ]
    sound(world)


def test_a_longer_fact_that_quotes_it_is_named_and_not_erased(world):
    short = world.land("Backups run nightly.")
    longer = world.land("Backups run nightly at two in Riga.")
    proposed = world.local.erase("example", edges=[short], reason="Wrong.")
    assert (proposed["edges"], proposed["still_quoted_in"]) == ([short], [longer])
    world.apply(proposed)
    assert world.facts("backups") == ["Backups run nightly at two in Riga."]
    assert [e["content"] for e in world.local.episodes()["episodes"]] == world.facts("backups")


def test_the_same_words_in_another_group_are_that_groups_own(world):
    fact = world.land(TEXT)
    world.land(TEXT, "finance")
    erase(world, edges=[fact])
    assert world.facts("Zorblax", groups=["finance"]) == [TEXT]
    sound(world)


@pytest.mark.parametrize("fate", ["pending", "approved", "rejected", "applied"])
def test_a_proposal_is_erased_whatever_became_of_it(world, fate):
    proposal = world.local.propose("example", TEXT, provenance="Zorblax's file")["proposed"]
    erasure = (
        None if fate == "applied" else world.local.erase("example", proposal=proposal, reason="R.")
    )
    if fate == "rejected":
        world.ada.reject(proposal, reason="Narcolepsy is private.")
    if fate == "applied":
        world.apply({"proposed": proposal})
        erase(world, proposal=proposal)
    else:
        world.ada.approve([erasure["proposed"], *([proposal] if fate == "approved" else [])])
        drained = world.ada.drain(apply=True)
        if fate == "approved":
            # It was ahead in the queue, and so became a fact that nobody agreed to erase.
            assert [each["code"] for each in drained["failed"]] == ["conflict"]
            world.ada.reject(erasure["proposed"])
            erase(world, proposal=proposal)
    assert left(world) == []
    assert world.ada.approve(proposal)["unknown"] == [proposal]
    sound(world)


def test_a_query_is_erased_by_its_entry_in_each_group_that_was_searched(world):
    world.facts("is Zorblax ill")
    seq = next(
        e["seq"] for e in world.entries() if (e["operation"], e.get("group")) == ("ask", "example")
    )
    refused(
        world, 2, lambda: world.local.erase("finance", entry=seq, reason="R."), "nothing_to_erase"
    )
    erase(world, entry=seq)
    assert left(world) == []
    refused(
        world, 2, lambda: world.local.erase("example", entry=seq, reason="R."), "nothing_to_erase"
    )
    sound(world)


def test_the_drain_names_who_already_has_it_and_exposure_still_answers(world):
    fact = world.land(TEXT)
    world.enrol("scout", "reader", kind="agent").call("search_memory_facts", {"query": "Zorblax"})
    world.ada.export(output=world.folder / "kept.jsonl")
    world.ada.backup(world.workspace / "backup.db")
    done = erase(world, edges=[fact])
    assert (done["erased"], done["readers"]) == ([fact], ["scout"])
    assert [each["through"] for each in done["exports"]] == ["export", "backup"]
    assert done["files_to_delete"] == [str(world.workspace / "backup.db")]
    world.ada.export(output=world.folder / "later.jsonl")
    seen = world.ada.exposure(fact)
    assert (seen["erased"], [e["through"] for e in seen["reads"]]) == (
        True,
        ["fact", "export", "backup"],
    )
    with pytest.raises(NotFound, match="approved by ada"):
        world.local.who(fact)
    outsider = world.enrol("fin", "reader", groups=["finance"])
    assert refused(world, 1, lambda: outsider.edge(fact)).code == "not_found"


def test_an_erasure_needs_another_persons_approval_and_a_reason_that_does_not_repeat_it(world):
    fact = world.land(TEXT)
    refused(world, 2, lambda: world.ada.erase("example", edges=[fact], reason=f"Remove: {TEXT}"))
    refused(world, 2, lambda: world.ada.erase("example", reason="R."))
    refused(world, 2, lambda: world.ada.erase("finance", edges=[fact], reason="R."))
    settle(world, auto_approve=[{"fact_type": "action-record", "require": "source-link"}])
    proposed = world.ada.erase("example", edges=[fact], reason="R.", source="desk", link="r/1")
    refused(world, 7, lambda: world.ada.approve(proposed["proposed"]), "self_approval")
    assert (world.ada.drain(apply=True)["ingested"], world.facts("Zorblax")) == (0, [TEXT])


@pytest.mark.parametrize("whole_group", [True, False])
def test_a_hold_blocks_an_erasure_when_proposed_and_when_drained(world, whole_group):
    fact, other = world.land(TEXT), world.land(OTHER)
    hold = {"reason": "Matter 17.", "edge": None if whole_group else fact}
    waiting = world.local.erase("example", edges=[fact], reason="R.")["proposed"]
    world.ada.approve(waiting)
    world.ada.hold_add("example", **hold)
    assert [(h["edge"], h["reason"]) for h in world.ada.hold_list()["holds"]] == [
        (hold["edge"], "Matter 17.")
    ]
    refused(world, 7, lambda: world.local.erase("example", edges=[fact], reason="R."), "legal_hold")
    assert [each["code"] for each in world.ada.drain(apply=True)["failed"]] == ["legal_hold"]
    assert world.facts("Zorblax") == [TEXT]
    if not whole_group:
        assert world.local.erase("example", edges=[other], reason="R.")["edges"] == [other]
    world.ada.hold_release("example", **hold)
    refused(world, 1, lambda: world.ada.hold_release("example", **hold))
    assert world.ada.drain(apply=True)["ingested"] == 1
    assert left(world) == []
    sound(world)


def test_retention_proposes_what_is_due_once_and_spares_what_is_held_or_current(world):
    due, held, current = world.land(TEXT), world.land("Mail is sent from Riga."), world.land(OTHER)
    world.apply(
        world.local.retire("example", edges=[due, held], reason="Done.", valid_at="2020-01-01")
    )
    refused(world, 2, world.local.retention, "no_retention")
    set_config(world, "retention", example={"ended_days": 30})
    assert world.local.retention()["groups"][0]["due"] == [], "back-dating does not shorten it"
    set_config(world, "retention", example={"ended_days": 0})
    world.ada.hold_add("example", edge=held, reason="Matter 17.")
    (dry,) = world.local.retention()["groups"]
    assert (dry["due"], dry["held"], dry["proposed"]) == ([due], [held], None)
    first, second = (world.local.retention(apply=True)["groups"][0] for _ in range(2))
    assert first["proposed"] == second["proposed"] is not None
    assert left(world) == list(TELLING)
    world.apply(first)
    assert left(world) == []
    assert [world.local.edge(each)["uuid"] for each in (held, current)] == [held, current]
    sound(world)


def test_retention_takes_old_queries_unless_the_group_is_on_hold(world):
    world.facts("is Zorblax ill", groups=["example"])
    set_config(world, "retention", example={"query_days": 0})
    world.ada.hold_add("example", reason="Matter 17.")
    assert world.local.retention(apply=True)["groups"][0]["proposed"] is None
    world.ada.hold_release("example", reason="Closed.")
    world.apply(world.local.retention(apply=True)["groups"][0])
    assert left(world) == []


def test_the_next_drain_finishes_an_erasure_that_was_cut_short(world, monkeypatch):
    fact = world.land(TEXT)
    with monkeypatch.context() as patch:
        patch.setattr(draining, "project", lambda site: {})
        erase(world, edges=[fact])
    assert left(world) != []
    assert world.facts("treated", keyword=True) == []
    world.ada.drain(apply=True)
    assert left(world) == []


def test_blanking_text_without_an_approved_erasure_is_tampering(world):
    from hashlib import sha256

    bundle = world.local.bundle("example", [TEXT, OTHER], source="wiki")
    world.ada.approve(bundle["proposed"])
    query = "SELECT place, salt, body FROM content WHERE id = ?"
    ((place, salt, body),) = world.sql(query, bundle["fact_uuids"][0])
    world.sql(
        "UPDATE content SET salt = NULL, body = ? WHERE place = ?",
        sha256(salt + body).digest(),
        place,
    )
    assert [each["code"] for each in world.ada.drain(apply=True)["failed"]] == ["tampered"]
    with pytest.raises(Tampered, match="no erasure names it") as caught:
        world.ada.audit_verify()
    assert caught.value.seq == bundle["audit_seq"]


def test_erased_text_put_back_from_a_backup_is_not_served_and_is_caught(world):
    fact = world.land(TEXT)
    rows = {t: world.sql(f"SELECT * FROM {t}") for t in ("content", "records")}
    erase(world, edges=[fact])
    for table, some in rows.items():
        for row in some:
            world.sql(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
    with pytest.raises(Tampered, match="a record that it erased"):
        world.local.edge(fact)
    with pytest.raises(Tampered, match="not erased"):
        world.ada.audit_verify()


def test_going_back_to_a_backup_does_not_lift_a_hold(world):
    fact = world.land(TEXT)
    world.ada.backup(world.folder / "backup.db")
    world.ada.hold_add("example", reason="Matter 17.")
    world.ada.go_back(world.folder / "backup.db", reason="A disk failed.", apply=True)
    refused(world, 7, lambda: world.local.erase("example", edges=[fact], reason="R."), "legal_hold")
