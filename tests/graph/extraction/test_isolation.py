import os
import signal
import subprocess
import sys
import time

import pytest
from model_stand_in import ModelStandIn
from signals import either_way

from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.extraction import Extractor

PROGRAM = """
import logging, os, sys
from datetime import datetime
from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.extraction import Document, Extractor
from kgguard.config import load_config
import kgguard.ladybug

assert "graphiti_core" not in sys.modules
before = dict(os.environ)
with Extractor(load_config(), builtin_embedder()) as extractor:
    extractor.extract(Document("d", "g", "n", "Billing uses Postgres.", "", datetime.now()))
assert dict(os.environ) == before | {"GRAPHITI_TELEMETRY_ENABLED": "false"}
assert not logging.root.handlers and "posthog" not in sys.modules
"""


def start(folder, **env):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        cwd=folder,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_environment_neither_steers_extraction_nor_is_changed(make_config, model, tmp_path):
    make_config()
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    # Graphiti logs a warning that quotes an end date which it cannot read.
    edge = {"source_entity_name": "A", "target_entity_name": "B", "relation_type": "R"}
    model.answers["ExtractedEdges"] = {"edges": [{**edge, "fact": "F", "invalid_at": "wombat"}]}
    with ModelStandIn() as decoy:
        names = ("OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_ORG_ID", "http_proxy", "ALL_PROXY")
        env = dict.fromkeys(names, decoy.url) | {"no_proxy": "", "NO_PROXY": ""}
        child = start(tmp_path, OPENAI_LOG="debug", **env)
        assert (child.communicate(timeout=120)[0], child.returncode) == ("", 0)
    assert decoy.requests == []
    assert model.requests
    assert decoy.url not in repr(model.requests)


def test_staging_is_private_and_is_removed_after_an_error(make_config, document, tmp_path):
    with pytest.raises(KeyError), Extractor(make_config(), builtin_embedder()) as extractor:
        extractor.extract(document())
        made = list((tmp_path / "workspace").rglob("*"))
        assert any(path.is_file() for path in made)
        assert [path for path in made if path.stat().st_mode & 0o077] == []
        raise KeyError
    assert [path.name for path in (tmp_path / "workspace").rglob("*")] == ["tmp"]


@either_way
@pytest.mark.parametrize(("stop", "left"), [(signal.SIGINT, 0), (signal.SIGKILL, 1)])
def test_a_stopped_run_is_cleaned_up_and_a_live_one_is_not(
    make_extractor, document, model, tmp_path, stop, left, send
):
    live = make_extractor()
    live.extract(document())
    parent = tmp_path / "workspace/tmp"
    (kept,) = parent.iterdir()
    model.requests.clear()
    model.fail("hang")
    with start(tmp_path) as child:
        while not model.requests and child.poll() is None:
            time.sleep(0.02)
        send(child, stop)
        try:
            child.communicate(timeout=60)
        finally:
            child.kill()
    assert child.returncode == -stop
    assert len(set(parent.iterdir()) - {kept}) == left
    with make_extractor() as later:
        later.extract(document())
    assert list(parent.iterdir()) == [kept]
