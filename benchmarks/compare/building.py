"""The workspaces that take long to build. Each is built in a process of its own, under a cap."""

import fcntl
import json
import multiprocessing
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

from support.memory import peak_mb
from support.qed import DATA, Qed
from support.workspace import GROUP, Workspace, searched

from compare.figures import Wrong, require
from compare.peers import GRAPHITI_LOCAL
from compare.processes import output
from kgguard.errors import CarriesSecret, InvalidInput, NotAtomic

CAP_MB = 6_000
REJECTED = "rejected.json"
_AT_ONCE = 2
_COMMIT = 2_000
# In each stretch of a log, one entry in a hundred is a signed proposal, approval or application.
_STRETCH = 30_000
_ENTRIES_PER_PROPOSAL = 300


def facts(space: Workspace, count: int) -> None:
    snapshot = Qed().snapshot(space.folder / "snapshot.jsonl", count)
    with space.init().guard("ada") as ada:
        restored = ada.restore(snapshot, apply=True)["restored"]["entity_edge"]
    require(restored == count, f"kgguard restored {restored} of {count} facts")
    snapshot.unlink()


def entries(space: Workspace, count: int) -> None:
    """Searches, each with its query and ten facts' IDs, and some facts proposed and applied."""
    qed, chance, held = Qed(), random.Random(0), min(count, 1_000)
    facts(space, held)
    ids, questions = [qed.uuid(n) for n in range(held)], cycle(qed.questions)
    pattern = space.search_draft()
    with space.guard() as guard:
        for start in range(0, count, _STRETCH):
            end = min(start + _STRETCH, count)
            numbers = range(start, end, _ENTRIES_PER_PROPOSAL)
            space.land(*(f"Queue {n} is drained by worker {n + 1}." for n in numbers))
            for done in range(space.last_entry()["seq"] + 2, end, _COMMIT):
                asked = islice(questions, min(_COMMIT, end - done))
                drafts = [searched(pattern, each.text, chance.sample(ids, 10)) for each in asked]
                guard._workspace.ledger.record(drafts, None)


def rejections(space: Workspace, count: int) -> None:
    """Real sentences that both sides would queue. They are left in a file, for the peer."""
    prose = (DATA / "prose.txt").read_text(encoding="utf-8").splitlines()
    texts = list(dict.fromkeys([*Qed().facts, *prose]))
    # The data holds too few, so they come again as hearsay.
    candidates = json.dumps([*texts, *(f"A visitor wrote that {text}" for text in texts)])
    sift = GRAPHITI_LOCAL.inside("graphiti_local_queue.py", "sift")
    queued: dict[str, str] = {}
    with space.init().guard() as local, space.guard("ada") as ada:
        for text in json.loads(output(sift, GRAPHITI_LOCAL.env, candidates)):
            with suppress(CarriesSecret, InvalidInput, NotAtomic):
                queued[local.propose(GROUP, text)["proposed"]] = text
            if len(queued) == count:
                break
        require(len(queued) == count, f"the data holds only {len(queued)} plain sentences")
        ids = list(queued)
        for start in range(0, count, 500):
            ada.reject(ids[start : start + 500], reason="No source.")
    (space.folder / REJECTED).write_text(json.dumps(list(queued.values())))


Recipe = tuple[Callable[[Workspace, int], None], int]


def place(keep: Path, recipe: Recipe) -> Workspace:
    return Workspace(keep / f"{recipe[0].__name__}-{recipe[1]}")


def build_all(keep: Path, recipes: Iterable[Recipe]) -> None:
    largest_first = sorted(set(recipes), key=lambda each: -each[1])
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(lambda recipe: _build(place(keep, recipe), recipe), largest_first))


def _build(space: Workspace, recipe: Recipe) -> None:
    name, done = space.folder.name, space.folder / "built"
    with space.folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if done.exists():
            return
        shutil.rmtree(space.folder, ignore_errors=True)
        space.folder.mkdir()
        spawning, start = multiprocessing.get_context("spawn"), time.monotonic()
        builder = spawning.Process(target=recipe[0], args=(space, recipe[1]))
        builder.start()
        # Ladybug reserves terabytes of addresses, so a limit on those cannot be the cap.
        while builder.is_alive():
            if peak_mb(builder.pid or 0) > CAP_MB:
                builder.kill()
                raise Wrong(f"building {name} took over {CAP_MB} MB")
            builder.join(0.2)
        require(builder.exitcode == 0, f"{name} could not be built")
        done.touch()
        print(f"built {name} in {time.monotonic() - start:.0f} s", file=sys.stderr)
