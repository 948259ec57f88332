import contextlib
import hashlib
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from graph.samples import GROUP, entity, fact

from kgguard._graph.damage import ProjectionDamaged
from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.index import SearchIndex
from kgguard._graph.index.tables import quantise, sign_bits

SECRET = "Quokkaberry xylophonist"
FILLER = [fact(f"f{n}", f"Server {n} runs job {n * 7}.") for n in range(300)]


@pytest.fixture
def index(tmp_path):
    return SearchIndex(tmp_path / "index", GROUP, builtin_embedder())


@pytest.fixture
def file(tmp_path):
    return tmp_path / "index" / f"{hashlib.sha256(GROUP.encode()).hexdigest()}.db"


def found(index, query):
    return [hit.uuid for hit in index.search("entity_edge", query, 10)]


def test_nothing_is_created_before_a_write(index, tmp_path):
    index.clear()
    assert (index.position(), found(index, "a word"), list(tmp_path.iterdir())) == ("", [], [])


def test_a_write_without_records_moves_the_position(index):
    index.write([], "7:abc")
    assert (index.position(), found(index, "a word")) == ("7:abc", [])


def test_an_open_reader_follows_writes_deletion_and_rebuilds(index, file):
    reader = SearchIndex(file.parent, GROUP, builtin_embedder())
    for number, word in enumerate(["walrus", "compiler", "tulip"]):
        index.write([fact(word, word)], str(number))
        assert (reader.position(), found(reader, word)) == (str(number), [word])
    index.clear()
    index.write([fact("new", "walrus")], "9")
    assert (reader.position(), found(reader, "walrus")) == ("9", ["new"])
    file.unlink()
    assert (reader.position(), found(reader, "walrus")) == ("", [])


def test_threads_read_whole_writes_while_another_handle_writes(index, file):
    reader = SearchIndex(file.parent, GROUP, builtin_embedder())
    with ThreadPoolExecutor(4) as pool:
        reads = []
        for n in range(15):
            reads += [pool.submit(reader.search, "entity_edge", "pair", 99) for _ in range(20)]
            index.write([fact(f"a{n}", "pair"), fact(f"b{n}", "pair")], str(n))
        assert {len(read.result()) % 2 for read in reads} == {0}
    assert len(reader.search("entity_edge", "pair", 99)) == 30


def test_another_embedders_index_counts_as_absent_and_is_replaced(index, file):
    index.write([fact("old", "walrus")], "1")
    embedder = SimpleNamespace(
        name="narrow",
        dimensions=70,
        fusion=builtin_embedder().fusion,
        embed=lambda texts: builtin_embedder().embed(texts)[:, :70],
    )
    other = SearchIndex(file.parent, GROUP, embedder)
    assert (other.position(), found(other, "walrus")) == ("", [])
    other.write([fact("new", "walrus")], "2")
    assert (found(other, "walrus"), index.position()) == (["new"], "")


def test_filling_it_again_without_a_record_leaves_no_byte_of_the_text_or_its_vector(index, file):
    secrets = [entity("a", SECRET), fact("s", SECRET)]
    index.write([*FILLER[:100], *secrets], "1")
    index.write([*secrets, *FILLER[100:]], "2")
    vector = quantise(builtin_embedder().embed([SECRET]))
    traces = [b"uokkaberr", b"ylophonist", vector.tobytes()[:32], sign_bits(vector).tobytes()]
    assert all(trace in file.read_bytes() for trace in traces)
    index.clear()
    index.write(FILLER, "2")
    assert list(file.parent.iterdir()) == [file]
    assert not any(trace in file.read_bytes() for trace in traces)
    assert (found(index, SECRET), found(index, "server 12")[0]) == ([], "f12")
    assert index.position() == "2"


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE stamp",
        "DELETE FROM stamp",
        "DELETE FROM fact_blocks",
        "UPDATE fact_blocks SET data = zeroblob(length(data))",
        "UPDATE fact_rows SET vector = x'00'",
        "UPDATE fact_rows SET vector = NULL",
        "UPDATE fact_rows SET uuid = CAST(uuid AS BLOB)",
        "DELETE FROM fact_rows WHERE slot = 12",
        "INSERT INTO fact_words (rowid, words) VALUES (9999, '12')",
    ],
)
def test_an_edited_table_is_reported_as_damage(index, file, statement):
    index.write(FILLER, "1")
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute(statement)
    with pytest.raises(ProjectionDamaged):
        found(index, "server 12")


def test_corrupt_bytes_give_answers_or_damage_and_clearing_cures_them(index, file):
    index.write(FILLER, "1")
    good, dice, reported = file.read_bytes(), random.Random(1), 0
    for _ in range(60):
        bad, at = bytearray(good), dice.randrange(len(good) // 4096) * 4096 + dice.choice([0, 3900])
        bad[at : at + 150] = dice.randbytes(150)
        file.write_bytes(bad)
        try:
            found(index, "server 12")
            index.write(FILLER[:2], "2")
        except ProjectionDamaged:
            reported += 1
    assert reported > 5
    index.clear()
    index.write(FILLER, "3")
    assert found(index, "server 12")[0] == "f12"
