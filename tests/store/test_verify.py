"""What `verify` says of a ledger that was edited, cut, rolled back, replaced or lost."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from store.insider import Insider
from store.story import verdict

from kgguard._store import sqlite
from kgguard._store.verify import verify
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Tampered, Unverifiable

_OPEN_A_GAP = (
    "UPDATE entries SET seq = -seq - 1 WHERE seq >= {n}",
    "UPDATE entries SET seq = -seq WHERE seq < 0",
)
DAMAGE = {
    "edited": (
        "UPDATE entries SET body = CAST(replace(CAST(body AS TEXT), '\"library\"', '\"mcp\"') "
        "|| iif(instr(body, 'library'), '', ' ') AS {type}) WHERE seq = {n}",
    ),
    "removed": ("DELETE FROM entries WHERE seq = {n}",),
    "removed_and_renumbered": (
        "DELETE FROM entries WHERE seq = {n}",
        "UPDATE entries SET seq = seq - 1 WHERE seq > {n}",
    ),
    "inserted": (
        *_OPEN_A_GAP,
        "INSERT INTO entries SELECT {n}, body FROM entries WHERE seq = iif({n}, {n} - 1, 2)",
    ),
    "reordered": (
        "UPDATE entries SET seq = -seq - 1 WHERE seq IN ({n}, {n} + 1)",
        "UPDATE entries SET seq = 2 * {n} + 2 + seq WHERE seq < 0",
    ),
}


@pytest.mark.parametrize("stored_as", ["BLOB", "TEXT"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_entry_is_tampered_with_its_place(story, damage, stored_as):
    story.sql(f"UPDATE entries SET body = CAST(body AS {stored_as})")
    root = TrustRoot.parse(story.trust.read_text())
    with closing(sqlite.connect(story.ledger, 5)) as db:
        verify(db, root, [])
        for seq in range(story.size):
            db.execute("BEGIN")
            for query in DAMAGE[damage]:
                db.execute(query.format(n=seq, type=stored_as))
            with pytest.raises(Tampered) as caught:
                verify(db, root, [])
            assert caught.value.seq == seq
            db.rollback()


def test_the_command_gives_each_verdict_its_exit(story):
    ran = story.kg("audit", "verify")
    assert (ran.exit, ran.json["verdict"], ran.json["entries"]) == (0, "valid", story.size)
    story.sql("DELETE FROM entries WHERE seq = 7")
    ran = story.kg("audit", "verify")
    assert (ran.exit, ran.json["verdict"], ran.json["first_bad_seq"]) == (8, "tampered", 7)
    story.forget()
    ran = story.kg("audit", "verify")
    assert (ran.exit, ran.json["verdict"]) == (9, "unverifiable")


def test_a_ledger_cannot_vouch_for_itself(story):
    story.forget()
    story.local.status()
    for options in ({}, {"since": story.kept}):
        with pytest.raises(Unverifiable):
            story.local.audit_verify(**options)
    assert story.local.audit_verify(trust=story.trust)["verdict"] == "valid"


def test_a_cut_tail_is_tampered_even_with_no_kept_checkpoint(story):
    story.forget()
    story.sql("DELETE FROM entries WHERE seq >= ?", story.size - 3)
    assert verdict(story, trust=story.trust).seq == story.size - 3


def test_a_tail_cut_and_signed_again_is_tampered_against_a_pin_or_a_kept_checkpoint(story):
    insider = Insider(story)
    insider.cut(story.size - 3)
    insider.commit()
    assert verdict(story).seq == story.size - 3
    story.forget()
    assert verdict(story, trust=story.trust, since=story.kept).seq == story.size - 3


def test_a_rollback_is_tampered_and_no_call_builds_on_it(story):
    old = story.ledger.read_bytes()
    story.ada.checkpoint(output=story.folder / "newer.txt")
    story.close()
    story.ledger.write_bytes(old)
    with pytest.raises(Tampered):
        story.local.status()
    assert verdict(story).seq == story.size
    story.forget()
    for _ in range(3):
        story.local.status()
    verdict(story, trust=story.trust, since=story.folder / "newer.txt")


@pytest.mark.parametrize("last_seen", ["kept", "lost", "torn"])
def test_a_wholly_replaced_ledger_is_tampered_and_answers_nothing(story, world, last_seen):
    world.close()
    for name in ("audit.db", "log.key"):
        shutil.copyfile(world.workspace / name, story.workspace / name)
    (seen,) = story.home.glob("pins/*/checkpoint")
    if last_seen == "lost":
        seen.unlink()
    elif last_seen == "torn":
        seen.write_bytes(seen.read_bytes()[:50])
    if last_seen == "torn":
        assert verdict(story).code == "pin_damaged"
    # Not even pinning it again lets the other ledger pass.
    pin = last_seen == "torn"
    assert verdict(story, pin=pin).seq == 0
    assert verdict(story, trust=story.trust, since=story.kept, pin=pin).seq == 0
    with pytest.raises(Tampered):
        story.local.status()


RUINS = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "garbage": lambda path: path.write_bytes(b"not a database" * 999),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(1 << 18, b"\0")),
}


@pytest.mark.parametrize("ruin", RUINS)
def test_a_missing_or_garbage_ledger_is_tampered_to_whoever_knew_it(story, ruin):
    RUINS[ruin](story.ledger)
    assert verdict(story).seq == 0
    ran = story.kg("status")
    assert (ran.exit in (1, 8), ran.stdout, ran.refusal["audit_seq"]) == (True, "", None)
    story.forget()
    assert verdict(story, trust=story.trust, since=story.kept).seq == 0
    with pytest.raises(Unverifiable):
        story.local.audit_verify()


@pytest.mark.parametrize("option", ["trust", "since"])
@pytest.mark.parametrize(
    "data", [b"", b"{}", b"\xff\xfe", b"[" * 50_000, b"a\n1\nAAAA\n\n"], ids=len
)
def test_unreadable_evidence_is_unverifiable(story, option, data):
    (story.folder / "bad").write_bytes(data)
    with pytest.raises(Unverifiable):
        story.local.audit_verify(**{option: story.folder / "bad"})


def test_a_kept_checkpoint_that_names_another_log_proves_nothing(story):
    log = json.loads(story.trust.read_text())["log"]
    story.kept.write_text(story.kept.read_text().replace(log, "5" * 32))
    with pytest.raises((Tampered, Unverifiable)):
        story.local.audit_verify(since=story.kept)


def test_a_ledger_that_ends_before_a_rotation_in_the_trust_root_is_tampered(story):
    root = json.loads(story.trust.read_text())
    root["keys"].append({**root["keys"][0], "seq": story.size + 5})
    story.trust.write_text(json.dumps(root))
    verdict(story, trust=story.trust)


def test_verify_changes_no_byte_of_the_ledger_and_needs_no_key(story):
    (story.workspace / "log.key").unlink()
    shutil.rmtree(story.home / "keys")
    before = story.ledger.read_bytes()
    assert story.kg("audit", "verify").exit == 0
    assert story.ledger.read_bytes() == before
    assert [path for path in story.workspace.glob("audit.db-wal") if path.stat().st_size] == []


# Everything is imported first, since the other user may not be able to read this Python.
_AS_NOBODY = """
import os, sys
from kgguard import Guard
def check(config, home):
    return Guard(config, env={"KGGUARD_HOME": home}).audit_verify(trust=os.path.join(
        os.path.dirname(config), "trust.json"))["entries"]
check(sys.argv[1], sys.argv[2])
if os.getuid() == 0:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
print(check(sys.argv[3], sys.argv[4]))
"""


@pytest.mark.parametrize("live", [False, True], ids=["closed", "entries_still_in_the_wal"])
def test_another_user_can_verify_a_read_only_folder(story, tmp_path, live):
    if live:
        story.local.status()
    with tempfile.TemporaryDirectory() as top:
        copy = Path(top) / "copy"
        subprocess.run(["cp", "-R", story.folder, copy], check=True)
        for path in [Path(top), *Path(top).rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        before = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
        words = [story.config, tmp_path / "home", copy / "kgguard.yaml", Path(top) / "home"]
        ran = subprocess.run(
            [sys.executable, "-c", _AS_NOBODY, *words], capture_output=True, text=True
        )
        assert ran.stdout == f"{len(story.entries())}\n", ran.stderr
        assert {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()} == before
