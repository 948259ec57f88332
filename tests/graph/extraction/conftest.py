import json
from contextlib import ExitStack
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from model_stand_in import ModelStandIn

from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.extraction import Document, Extractor
from kgguard.config import load_config


@pytest.fixture
def model():
    with ModelStandIn() as server:
        yield server


@pytest.fixture
def make_config(model, tmp_path):
    def make(**llm):
        path = tmp_path / "kgguard.yaml"
        path.write_text(json.dumps({"llm": {"api_url": model.url, "model": model.name, **llm}}))
        return load_config(path, {})

    return make


@pytest.fixture
def make_extractor(make_config):
    with ExitStack() as stack:
        yield lambda **llm: stack.enter_context(Extractor(make_config(**llm), builtin_embedder()))


@pytest.fixture
def extractor(make_extractor):
    return make_extractor()


@pytest.fixture
def document():
    def make(body="Billing stores invoices in Postgres.", group="example"):
        return Document(str(uuid4()), group, "note", body, "wiki", datetime(2024, 5, 1, tzinfo=UTC))

    return make
