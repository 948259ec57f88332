"""Interrupt real operations, and check what is left.

    python tests/features/maintenance/crashes.py COUNT SEED [--fault kill|disk|rlimit] [--folder D]

Each worker is forked from a process that has already run every operation, so a kill falls in
the operation and not in Python's start-up. The seed fixes the operations and the chosen
moments; the scheduler still moves a timed kill a little. `disk` fills the file system under
DIR, so it takes only a small one. Prints its figures as JSON, or fails on the first fault.
"""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"
sys.path.insert(0, str(Path(__file__).parents[2]))

import snapshot_files
from world import World

from kgguard._store import pins, sqlite
from kgguard.errors import KgguardError

# Each operation, and the statement that is its effect.
EFFECTS = {
    "propose": "proposed",
    "approve": "approved",
    "drain": "applied",
    "restore": "applied",
    "rotate": "administered",
    "rotate_log": "administered",
}
MOMENTS = ("any time", "any time", "entering commit", "in commit", "leaving commit")
ROUNDS_PER_WORKSPACE = 24
SMALL_DISK = 128 << 20
GO, ACKNOWLEDGED, REFUSED = b"g", b"a", b"r"


class Trial:
    """One workspace, and the facts that it must hold."""

    def __init__(self, folder):
        self.world = World(folder)
        self.facts = ["Billing stores invoices in PostgreSQL."]
        self.world.land(self.facts[0])

    def prepare(self, name, number):
        world, fact = self.world, f"Depot {number} opens at nine."
        if name == "propose":
            return lambda: world.local.propose("example", fact)
        if name.startswith("rotate"):
            return lambda: world.ada.key_rotate(log=name == "rotate_log")
        self.facts.append(fact)
        if name == "restore":
            file = snapshot_files.write(world, snapshot_files.story(fact, fact, f"Depot {number}"))
            return lambda: world.ada.restore(file, apply=True)
        proposal = world.local.propose("example", fact)["proposed"]
        if name == "approve":
            return lambda: world.ada.approve(proposal)
        world.ada.approve(proposal)
        return lambda: world.ada.drain(apply=True)

    def check(self, name, operation, before, acknowledged):
        """Returns whether the interrupted operation had taken effect."""
        world = self.world

        def effects():
            entries = world.entries()
            assert entries[: len(before)] == before, "an earlier entry was lost"
            said = [each.get("statement", {}).get("meaning") for each in entries[len(before) :]]
            return said.count(EFFECTS[name])

        assert world.ada.audit_verify()["verdict"] == "valid"
        landed = effects()
        assert landed in ((1,) if acknowledged else (0, 1)), f"it took effect {landed} times"
        # Someone who saw no answer tries again. A second proposal or rotation would be a new one.
        if not landed:
            operation()
        elif name in ("approve", "drain", "restore"):
            with suppress(KgguardError):
                operation()
        assert effects() == 1, "it did not take effect exactly once"
        drained = world.ada.drain(apply=True)
        assert (drained["failed"], drained.get("warnings")) == ([], None)
        assert world.ada.drift()["drift"] == []
        served = world.facts("depot opens, billing stores invoices", limit=50, keyword=True)
        assert sorted(served) == sorted(self.facts)
        assert world.ada.audit_verify()["verdict"] == "valid"
        return bool(landed)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def at_commit(number, entering, left):
    """Watch the ledger's commits in this process, without changing what they do."""
    connect, remember, commits = sqlite.connect, pins.Pin.remember, []

    def trace(statement):
        if statement == "COMMIT":
            commits.append(statement)
            if len(commits) == number:
                entering()

    def watched(*arguments):
        db = connect(*arguments)
        db.set_trace_callback(trace)
        return db

    def after(*arguments, **options):
        if len(commits) == number:
            left()
        remember(*arguments, **options)

    sqlite.connect, pins.Pin.remember = watched, after


def in_worker(operation, arm, kill_after=None):
    """Returns what the worker said, and whether it was killed."""
    reading, writing = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            arm(lambda: os.write(writing, GO))
            try:
                operation()
                os.write(writing, ACKNOWLEDGED)
            except KgguardError as error:
                if error.code == "internal":
                    raise
                os.write(writing, REFUSED)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb", 0) as pipe:
        if kill_after is not None:
            pipe.read(1)
            time.sleep(kill_after)
            os.kill(pid, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
        said = pipe.read()
    return said[-1:], os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGKILL


def kill(operation, name, chance, seconds):
    moment = chance.choice(MOMENTS)
    # A drain commits its own entry, and then the application.
    commit = chance.choice((1, 2, 2)) if name == "drain" else 1
    arm, delay = {
        "any time": (lambda go: go(), chance.uniform(0, seconds)),
        "entering commit": (lambda go: at_commit(commit, die, int), None),
        "in commit": (lambda go: at_commit(commit, go, int), chance.uniform(0, 0.001)),
        "leaving commit": (lambda go: at_commit(commit, int, die), None),
    }[moment]
    said, killed = in_worker(operation, arm, delay)
    assert said == ACKNOWLEDGED or (killed and said != REFUSED), "the worker failed by itself"
    return moment, said == ACKNOWLEDGED


def starve(operation, folder, chance, fault):
    """Leave so little room that the operation runs out of it at some step or other."""
    room = chance.choice((0, 1, 8, 9, 12, 16, 20, 24, 32, 48, 96, 256)) * 4096
    filler = folder / "filler"

    def arm(go):
        if fault == "rlimit":
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    if fault == "disk":
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(folder).free - room)
    said, _ = in_worker(operation, arm)
    filler.unlink(missing_ok=True)
    assert said in (ACKNOWLEDGED, REFUSED), f"a crash or a traceback, with {room} bytes free"
    return fault, said == ACKNOWLEDGED


def warm_up(folder):
    """Loads every module, and returns how long each operation takes in a worker."""
    trial, seconds = Trial(folder), {}
    for number, name in enumerate(EFFECTS):
        trial.prepare(name, number)()
        trial.world.ada.drain(apply=True)
        operation = trial.prepare(name, number + len(EFFECTS))
        trial.world.close()
        started = time.monotonic()
        assert in_worker(operation, lambda go: None)[0] == ACKNOWLEDGED
        seconds[name] = time.monotonic() - started
    return seconds


def run(count, seed, fault, folder):
    """Goes on until `count` operations were cut short. Those that finished are checked too."""
    chance = random.Random(seed)
    seconds = warm_up(folder / "warm") if fault == "kill" else {}
    outcomes, moments, operations = Counter(), Counter(), Counter()
    number = 0
    while operations.total() < count:
        if number % ROUNDS_PER_WORKSPACE == 0:
            shutil.rmtree(folder / "trial", ignore_errors=True)
            trial = Trial(folder / "trial")
        name = list(EFFECTS)[operations.total() % len(EFFECTS)]
        operation = trial.prepare(name, number)
        # No SQLite connection may cross a fork.
        trial.world.close()
        before = trial.world.entries()
        try:
            if fault == "kill":
                moment, acknowledged = kill(operation, name, chance, seconds[name])
            else:
                moment, acknowledged = starve(operation, folder, chance, fault)
            landed = trial.check(name, operation, before, acknowledged)
        except Exception as error:
            error.add_note(f"seed {seed}, round {number}, {name}")
            raise
        trial.world.close()
        number += 1
        if acknowledged:
            outcomes["acknowledged"] += 1
            continue
        outcomes["after_commit" if landed else "before_commit"] += 1
        moments[moment] += 1
        operations[name] += 1
    return {"interrupted": count, **outcomes, "moments": moments, "operations": operations}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("seed", type=int)
    parser.add_argument("--fault", choices=("kill", "disk", "rlimit"), default="kill")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        if options.fault == "disk" and shutil.disk_usage(folder).total > SMALL_DISK:
            parser.error("--fault disk fills the file system; give --folder on a small tmpfs")
        print(json.dumps(run(options.count, options.seed, options.fault, Path(folder))))


if __name__ == "__main__":
    main()
