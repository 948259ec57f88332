"""`kg setup`, and the library helpers that work outside the gate."""

import asyncio
import re
from datetime import UTC, datetime

import ladybug as engine
import pytest
from kernel.samples import FACT, fake_secret, set_config
from shared_data import shared

from kgguard import ladybug
from kgguard.errors import TimedOut


def keyword_search(driver, query, config):
    """With no clients, any call to a model would fail."""
    from graphiti_core.graphiti_types import GraphitiClients
    from graphiti_core.search.search import search
    from graphiti_core.search.search_filters import SearchFilters
    from graphiti_core.tracer import NoOpTracer

    models = dict.fromkeys(("llm_client", "embedder", "cross_encoder"))
    clients = GraphitiClients.model_construct(driver=driver, tracer=NoOpTracer(), **models)
    return asyncio.run(search(clients, query, None, config, SearchFilters()))


def test_every_helper_of_graphiti_locals_manual_is_here_under_its_name():
    names = re.findall(r"^kg_mcp\.\w+\.(\w+)\(", shared("compat/reference.md").read_text(), re.M)
    assert len(names) == 9
    assert [n for n in names if n not in ladybug.__all__ or not callable(getattr(ladybug, n))] == []


def test_the_manuals_example_finds_a_fact_once_its_imports_are_renamed(world, monkeypatch):
    set_config(world, "database", ladybug={"layout": "per-group", "directory": "memory"})
    world.land(FACT)
    world.land("Search runs in Riga.")
    monkeypatch.chdir(world.folder)
    manual = shared("compat/reference.md").read_text()
    example = re.search(r"^from kg_mcp.*?^# Graphiti", manual, re.S | re.M)[0]
    names = {"user_id": "example"}
    exec(re.sub(r"kg_mcp\.\w+", "kgguard.ladybug", example), names)
    found = keyword_search(names["driver"], "invoices", names["keyword_edge_search_config"](10))
    assert [edge.fact for edge in found.edges] == [FACT]
    found = keyword_search(names["driver"], "billing", ladybug.keyword_node_search_config(1))
    assert [node.name for node in found.nodes] == ["Billing"]


def test_neither_the_status_nor_setup_installs_an_extension(world, monkeypatch):
    sent, execute = [], engine.Connection.execute
    monkeypatch.setattr(
        engine.Connection, "execute", lambda c, q, *a: sent.append(q) or execute(c, q, *a)
    )
    status = ladybug.extension_status()
    assert (status["ok"], status["missing"], status["fix"]) == (True, [], None)
    assert sorted(status["installed"] + status["not_installed"]) == ["FTS", "VECTOR"]
    assert status["engine_version"] == engine.__version__
    assert ladybug.setup_database(world.folder / "new.ladybug")
    assert len(sent) > 10 and "INSTALL" not in str(sent).upper()


def test_setup_is_a_dry_run_until_applied_and_keeps_what_a_locked_driver_wrote(world):
    path = world.folder / "new" / "memory.ladybug"
    assert world.kg("setup", "--database", path).json["applied"] is False
    assert not path.parent.exists()
    assert world.kg("setup", "--database", path, "--apply").json["created"] is True
    assert path.stat().st_mode & 0o077 == 0
    with ladybug.ladybug_path_lock(path, 5):
        driver = ladybug.build_ladybug_driver(path)
        from graphiti_core.nodes import EntityNode

        node = EntityNode(name="Anvil", group_id="g", created_at=datetime.now(UTC))
        asyncio.run(node.save(driver))
        asyncio.run(driver.close())
    assert world.kg("setup", "--database", path, "--apply").json["created"] is False
    reader = ladybug.build_ladybug_driver(path, read_only=True)
    assert asyncio.run(EntityNode.get_by_uuid(reader, node.uuid)).name == "Anvil"


def test_setup_refuses_bad_input_and_harms_no_file(world):
    notes, secret = world.folder / "notes.txt", fake_secret()
    notes.write_text("Mine." * 2000)
    for words, code in (
        ([notes], 2),
        ([world.folder], 2),
        ([world.folder / "a", "--lock-timeout", "nan"], 2),
        ([notes / "a"], 1),
        ([world.folder / secret], 6),
    ):
        ran = world.kg("setup", "--apply", "--database", *words)
        assert (ran.exit, ran.stdout) == (code, "") and ran.refusal["code"] != "internal"
        assert secret not in ran.stderr
    assert notes.read_text() == "Mine." * 2000


def test_the_lock_keeps_out_kgguards_own_writers(world):
    path = world.workspace / "graph.ladybug"
    assert ladybug.setup_database(path)
    world.land(FACT)
    set_config(world, "graph", writer_lock_timeout_seconds=0.2, query_timeout_seconds=0.2)
    world.ada.approve(world.local.propose("example", "Search runs in Riga.")["proposed"])
    before = path.read_bytes()
    with ladybug.ladybug_path_lock(path, 5):
        assert "behind the ledger" in world.ada.drain(apply=True)["warnings"][0]
        assert world.kg("setup", "--database", path, "--apply", "--lock-timeout", 0).exit == 3
        with pytest.raises(TimedOut), ladybug.ladybug_path_lock(path, 0):
            pass
        assert path.read_bytes() == before
    set_config(world, "graph", writer_lock_timeout_seconds=30, query_timeout_seconds=30)
    assert "warnings" not in world.ada.drain(apply=True)
    assert world.ada.drift()["drift"] == []
