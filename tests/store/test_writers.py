"""Many writers at once, and a ledger or a key that goes away."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from kgguard import Guard
from kgguard._files import file_lock
from kgguard._store.append import Draft
from kgguard._store.sql import stream
from kgguard.errors import InvalidInput, LogUnwritable, Tampered

_PROPOSER = """
import sys
from kgguard import Guard
with Guard() as guard:
    guard.status()
    print(flush=True)
    sys.stdin.read()
    for number in range(10):
        print(guard.propose("example", f"Worker {sys.argv[1]} runs job {number}.")["proposed"])
"""


def start_together(world, count):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = {**os.environ, **world.env}
    workers = [
        subprocess.Popen([sys.executable, "-c", _PROPOSER, str(number)], env=env, **pipes)
        for number in range(count)
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()
    return workers


def acknowledged(workers):
    ids = []
    for worker in workers:
        with worker:
            ids += worker.stdout.read().split()
    assert [worker.returncode for worker in workers] == [0] * len(workers)
    return ids


def test_eight_processes_proposing_at_once_lose_nothing(world):
    ids = acknowledged(start_together(world, 8))
    assert len(set(ids)) == 80
    assert sorted(each["id"] for each in world.ada.pending()["pending"]) == sorted(ids)
    assert world.ada.audit_verify()["entries"] == len(world.entries())


def test_a_server_a_drain_and_proposers_share_one_ledger(world):
    facts = [f"Ledger shard {number} is green." for number in range(6)]
    ids = [world.local.propose("example", fact)["proposed"] for fact in facts]
    world.ada.approve(ids)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with world.spawn("serve", **pipes) as server, ThreadPoolExecutor() as pool:

        def send(method, **more):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **more}), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"] if "id" in more else None

        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send("initialize", id=0, params={"protocolVersion": "2025-06-18", **client})
        send("notifications/initialized")
        arguments = {"query": "ledger shard", "group_ids": ["example"]}
        search = {"name": "search_memory_facts", "arguments": arguments}
        results = [send("tools/call", id=1, params=search)]
        workers = start_together(world, 2)
        drain, over = pool.submit(world.ada.drain, apply=True), False
        while not over:
            over = drain.done()
            results.append(send("tools/call", id=len(results) + 1, params=search))
        queued = acknowledged(workers)
    assert (drain.result()["ingested"], drain.result()["failed"]) == (6, [])
    assert [result for result in results if result.get("isError")] == []
    assert all(fact in json.dumps(results[-1]) for fact in facts)
    assert sum(e["operation"] == "search_memory_facts" for e in world.entries()) == len(results)
    assert sorted(each["id"] for each in world.ada.pending()["pending"]) == sorted(queued)
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_many_threads_each_get_their_own_entry(world):
    guard = world.local
    with ThreadPoolExecutor(16) as pool:
        made = list(pool.map(lambda n: guard.propose("example", f"Job {n} is done."), range(96)))
    entries = world.entries()
    for each in made:
        assert entries[each["audit_seq"]]["statement"]["proposal"] == each["proposed"]
    assert guard.audit_verify()["entries"] == 97


@pytest.mark.parametrize("one_is_refused", [False, True])
def test_waiting_threads_share_a_commit_and_one_refusal_harms_no_other(world, one_is_refused):
    site = world.local._workspace
    world.local.status()
    size = len(world.entries())

    def record(padding):
        fields = {"principal": "local", "auth": "none", "via": "library", "action": "read"}
        return site.ledger.record([Draft(**fields, operation="ask", data={"x": padding})], None)

    with (
        mock.patch.object(site.log_key, "sign", wraps=site.log_key.sign) as sign,
        ThreadPoolExecutor(9) as pool,
    ):
        with site.ledger._writing:
            waiting = [pool.submit(record, "") for _ in range(8)]
            large = [pool.submit(record, "x" * 70_000)] if one_is_refused else []
            while len(site.ledger._group_commit.waiting) < 8 + len(large):
                time.sleep(0.001)
        assert sorted(each.result()[0].seq for each in waiting) == list(range(size, size + 8))
    assert all(isinstance(each.exception(), InvalidInput) for each in large)
    assert one_is_refused or sign.call_count == 1
    assert world.local.audit_verify()["entries"] == size + 8


def test_a_proposal_is_applied_once_however_many_drains_race(world):
    ids = [world.local.propose("example", f"Job {n} is done.")["proposed"] for n in range(4)]
    world.ada.approve(ids)

    def drain(_):
        with Guard(principal="ada", env=world.env) as guard:
            return guard.drain(apply=True)["ingested"]

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(drain, range(3))) == 4
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_a_writer_that_cannot_get_the_lock_answers_nothing(world):
    ledger = world.local._workspace.ledger
    ledger.storage._timeout = 0.01
    with file_lock(world.workspace / "audit.lock", 1), pytest.raises(LogUnwritable):
        world.local.status()
    assert len(world.entries()) == 1


@pytest.mark.parametrize("how", ["deleted", "replaced", "folder_moved"])
def test_a_running_guard_answers_nothing_once_its_ledger_is_gone(story, how):
    spare = shutil.copyfile(story.ledger, story.folder / "spare.db")
    story.local.status()
    if how == "deleted":
        story.ledger.unlink()
    elif how == "replaced":
        spare.replace(story.ledger)
    else:
        story.workspace.rename(story.folder / "elsewhere")
    for call in (story.local.status, lambda: story.local.propose("example", "Cron is off.")):
        with pytest.raises((LogUnwritable, Tampered)):
            call()
    assert story.ledger.exists() == (how == "replaced")


def test_a_running_guard_answers_nothing_once_its_write_ahead_log_is_gone(story):
    story.local.status()
    for suffix in ("-wal", "-shm"):
        (story.workspace / f"audit.db{suffix}").unlink()
    with pytest.raises((LogUnwritable, Tampered)):
        story.local.status()


def test_a_running_guard_notices_its_entries_being_cut(story):
    story.local.status()
    story.sql("DELETE FROM entries WHERE seq >= ?", story.size)
    with pytest.raises(Tampered):
        story.local.status()


def test_an_encrypted_log_key_signs_only_with_its_passphrase(tmp_path):
    env = {"KGGUARD_HOME": str(tmp_path / "home"), "KGGUARD_CONFIG": str(tmp_path / "kg.yaml")}
    right = {**env, "KGGUARD_LOG_PASSPHRASE": os.urandom(8).hex()}
    Guard.init(admin="ada", groups=["example"], no_passphrase=True, env=right)
    for wrong in (env, {**env, "KGGUARD_LOG_PASSPHRASE": "another"}):
        with Guard(env=wrong) as guard:
            with pytest.raises(LogUnwritable, match="KGGUARD_LOG_PASSPHRASE"):
                guard.status()
            assert guard.audit_verify()["entries"] == 1
    with Guard(env=right) as guard:
        guard.status()
        assert guard.audit_verify()["entries"] == 2


@pytest.mark.parametrize("how", ["missing", "garbage", "another"])
def test_without_the_logs_key_nothing_is_answered(story, how):
    key = story.workspace / "log.key"
    key.unlink()
    if how != "missing":
        other = next((story.home / "keys").glob("*.key")).read_bytes()
        key.write_bytes(other if how == "another" else b"garbage")
    with pytest.raises(LogUnwritable):
        story.local.status()
    assert story.local.audit_verify()["entries"] == story.size


@pytest.mark.parametrize("rows", [stream, lambda db, query: db.execute(query)])
def test_a_reading_left_unfinished_does_not_hold_later_calls_in_the_past(story, rows):
    guard = story.local
    with guard._workspace.ledger.view() as view:
        # As an exception's traceback would keep it.
        unfinished = rows(view.db, "SELECT seq FROM entries")
        next(unfinished)
    for _ in range(3):
        guard.status()
    assert guard.audit_verify()["verdict"] == "valid"
