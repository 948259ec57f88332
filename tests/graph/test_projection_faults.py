"""What both projections promise when processes die, disks fill and files are replaced."""

import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from graph.samples import GROUP, entity, fact, modes
from shared_data import ROOT

from kgguard._graph.damage import ProjectionDamaged
from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.index import SearchIndex
from kgguard._graph.ladybug.graph import LadybugGraph
from kgguard.errors import TimedOut

PRIVATE = {(True, 0o700), (False, 0o600)}
PER_WRITE = 250
PRELUDE = """
import os, resource, signal, sys
from pathlib import Path
from graph.test_projection_faults import KINDS, batch
from kgguard.errors import KgguardError

os.umask(0)
projection = KINDS[sys.argv[1]](Path(sys.argv[2]))
"""
ENDLESS_WRITER = """
for number in range(int(projection.position() or -1) + 1, 10_000):
    projection.write(batch(number), str(number), {})
    print(number, flush=True)
"""
WRITER_WITHOUT_ROOM = """
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
room = max(file.stat().st_size for file in Path(sys.argv[2]).iterdir()) + 8192
resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
try:
    projection.write([record for number in range(1, 30) for record in batch(number)], "29", {})
except KgguardError as error:
    print(error.code, flush=True)
"""


class Index(SearchIndex):
    def __init__(self, folder):
        super().__init__(folder, GROUP, builtin_embedder())

    def facts(self):
        return sorted(hit.uuid for hit in self.search("entity_edge", "holds", 10_000))


class Graph(LadybugGraph):
    def __init__(self, folder, timeout=60):
        super().__init__(folder / "graph.ladybug", timeout=timeout)

    def facts(self):
        return sorted(record.uuid for record in self.records() if record.kind == "entity_edge")


KINDS = {"index": Index, "graph": Graph}
both = pytest.mark.parametrize("kind", KINDS)


def batch(number):
    return [entity("a"), entity("b"), *(fact(f"f{number}-{n}") for n in range(PER_WRITE))]


def facts_through(position):
    return sorted(f"f{number}-{n}" for number in range(int(position) + 1) for n in range(PER_WRITE))


def data_file(folder):
    return max(folder.iterdir(), key=lambda file: file.stat().st_size)


@contextmanager
def child(script, kind, folder):
    command = [sys.executable, "-c", PRELUDE + script, kind, str(folder)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


@both
def test_a_reader_sees_whole_writes_and_a_killed_writer_loses_none(kind, tmp_path):
    folder = tmp_path / "new"
    reader = KINDS[kind](folder)
    for pause in (0.03, 0.11):
        with child(ENDLESS_WRITER, kind, folder) as writer:
            finished = int(writer.stdout.readline())
            seen = len(reader.facts())
            assert seen > finished * PER_WRITE and seen % PER_WRITE == 0
            time.sleep(pause)
        assert modes(folder) == PRIVATE
        assert int(reader.position()) >= finished
        assert set(reader.facts()) >= set(facts_through(reader.position()))
        assert not list(folder.rglob("*.parquet"))
    following = int(reader.position()) + 1
    reader.write(batch(following), str(following), {})
    assert reader.facts() == facts_through(following)


@both
def test_running_out_of_room_is_not_damage_and_the_next_write_heals_it(kind, tmp_path):
    projection = KINDS[kind](tmp_path)
    projection.write(batch(0), "0", {})
    with child(WRITER_WITHOUT_ROOM, kind, tmp_path) as writer:
        assert writer.stdout.readline() == "projection_unavailable\n"
    # The disk may fill before the commit or after it.
    assert set(projection.facts()) >= set(facts_through(projection.position()))
    projection.write([record for number in range(30) for record in batch(number)], "29", {})
    assert projection.facts() == facts_through(29)


@both
@pytest.mark.parametrize("harm", ["garbage", "cut short", "body overwritten"])
def test_a_corrupt_file_is_reported_as_damage_and_can_be_rebuilt(kind, harm, tmp_path):
    projection = KINDS[kind](tmp_path)
    projection.write(batch(0), "0", {})
    file = data_file(tmp_path)
    good = file.read_bytes()
    noise = random.Random(1).randbytes(len(good))
    bad = {"garbage": noise, "cut short": good[:5000], "body overwritten": good[:4096] + noise}
    file.write_bytes(bad[harm])
    with pytest.raises(ProjectionDamaged):
        projection.position()
    projection.clear()
    projection.write(batch(0), "0", {})
    assert projection.facts() == facts_through(0)


@both
def test_an_older_copy_put_in_place_shows_its_own_position(kind, tmp_path):
    projection = KINDS[kind](tmp_path)
    projection.write(batch(0), "0", {})
    file = data_file(tmp_path)
    older = file.read_bytes()
    projection.write(batch(1), "1", {})
    assert projection.facts() == facts_through(1)
    file.write_bytes(older)
    assert (projection.position(), projection.facts()) == ("0", facts_through(0))
    file.unlink()
    assert (projection.position(), projection.facts()) == ("", [])


@both
@pytest.mark.parametrize("umask", [0, 0o277])
def test_files_are_private_whatever_the_umask_and_it_is_put_back(kind, umask, tmp_path):
    before = os.umask(umask)
    try:
        KINDS[kind](tmp_path / "new" / "deeper").write(batch(0), "0", {})
    finally:
        after = os.umask(before)
    assert (modes(tmp_path / "new"), after) == (PRIVATE, umask)


def test_a_graph_writer_gives_up_on_a_reader_that_never_finishes(tmp_path):
    Graph(tmp_path).write(batch(0), "0", {})
    unfinished = Graph(tmp_path).records()
    next(unfinished)
    with pytest.raises(TimedOut):
        Graph(tmp_path, timeout=0.05).write([], "1", {})
    unfinished.close()
    Graph(tmp_path).write([], "1", {})
    assert Graph(tmp_path).position() == "1"
