import secrets

import numpy as np
import pytest

from kgguard._graph.embedder import builtin_embedder, normalised, probe
from kgguard._graph.embedding import configured_embedder
from kgguard.config import load_config
from kgguard.errors import Failed, InvalidInput


@pytest.fixture
def embedder(world, configure, remote):
    configure(embedder={**remote, "api_key": "the-key"})
    return configured_embedder(load_config(world.config, {}))


def test_vectors_keep_the_order_of_their_texts_across_batches(api, embedder):
    texts = [f"fact number {n}" if n % 50 else "" for n in range(150)]
    expected = normalised(builtin_embedder().embed(texts)[:, : api.width].copy())
    np.testing.assert_allclose(embedder.embed(texts), expected, atol=1e-6)
    assert [len(each["input"]) for each in api.requests] == [64, 64, 19]
    assert api.requests[0]["headers"]["Authorization"] == "Bearer the-key"
    assert (api.requests[0]["path"], api.requests[0]["model"]) == ("/v1/embeddings", "stand-in")


def test_long_and_ill_formed_texts_are_sent_within_the_limits_of_the_api(api, embedder):
    assert embedder.embed(["é" * 9000] * 9 + ["\ud800"]).any(axis=1).all()
    assert max(len(text.encode()) for each in api.requests for text in each["input"]) == 8000
    assert len(api.requests) == 2


def test_a_passing_fault_is_retried(api, embedder):
    api.script = [429, "cut"]
    assert probe(embedder) == api.width
    assert len(api.requests) == 3


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (401, 1), (404, 1), (307, 1)])
def test_retries_end_and_a_redirect_is_not_followed(api, embedder, status, attempts):
    api.always = status
    with pytest.raises(Failed, match=f"HTTP {status}"):
        probe(embedder)
    assert [each["path"] for each in api.requests] == ["/v1/embeddings"] * attempts


def test_a_reply_that_is_not_one_sound_vector_for_each_text_is_refused(api, embedder):
    def vector(number, index=0):
        return b'{"index": %d, "embedding": [%s]}' % (index, b",".join([number] * api.width))

    lists = [b"", vector(b"NaN"), vector(b"1e300"), vector(b'"1"'), vector(b"null")]
    lists += [vector(b"[1]"), vector(b"1", index=5), vector(b"1") + b"," + vector(b"1")]
    sound = b'{"data": [%s]}' % vector(b"1")
    replies = [b"<html>", b"[]", b"[" * 99_999, sound + b" " * 400_000]
    for api.always in replies + [b'{"data": [%s]}' % each for each in lists]:
        with pytest.raises(Failed, match="the embedder sent"):
            probe(embedder)
    api.always = sound
    assert probe(embedder) == api.width


def test_a_wrong_width_stops_a_drain_before_anything_is_committed(world, api, embedder):
    api.width = 32
    world.ada.approve(world.local.propose("example", "Billing uses PostgreSQL.")["proposed"])
    with pytest.raises(InvalidInput, match=r"32 dimensions, but embedder\.dimensions is 64"):
        world.ada.drain(apply=True)
    assert len(world.ada.drain()["planned"]) == 1


@pytest.mark.parametrize("fault", [401, 500, "cut", b"no"])
def test_no_credential_reaches_an_error_or_a_file(world, configure, api, remote, fault):
    secret = secrets.token_hex(12)
    url = api.url.replace("//", f"//me:{secret}@") + f"?key={secret}"
    configure(embedder={**remote, "api_url": url, "api_key": secret})
    api.answer = lambda path, request, answer=api.answer: answer(path.split("?")[0], request)
    world.land("Billing uses PostgreSQL.")
    api.always = fault
    ran = world.kg("ask", "billing")
    assert (ran.exit, world.entries()[-1]["outcome"]) == (1, "error")
    assert secret not in ran.stderr
    assert secret.encode() not in world.stored_bytes()


def test_the_gate_decides_without_the_remote_model(world, api, embedder):
    api.always = 500
    proposed = world.local.propose("example", "Billing stores invoices in MySQL.")
    world.ada.reject(proposed["proposed"], reason="wrong")
    assert world.kg("propose", "example", "Billing stores its invoices in MySQL.").exit == 5
    assert world.kg("propose", "example", "The office opens at nine.").exit == 0
    assert api.requests == []


def test_a_search_embeds_its_query_once_and_a_secret_never(world, api, embedder):
    world.land("Billing uses PostgreSQL.")
    world.land("Payroll uses PostgreSQL.", "finance")
    api.requests.clear()
    assert len(world.facts("PostgreSQL")) == 2
    assert len(world.facts("PostgreSQL", keyword=True)) == 2
    assert world.kg("ask", "ghp_" + secrets.token_hex(18)).exit == 6
    assert [each["input"] for each in api.requests] == [["PostgreSQL"]]


@pytest.mark.parametrize(
    ("section", "settings", "named"),
    [
        ("embedder", {"provider": "openai"}, "embedder.api_url"),
        ("embedder", {"api_url": "localhost:11434"}, "http or https"),
        ("embedder", {"provider": "onnx", "api_url": "http://127.0.0.1"}, "remove one"),
        ("embedder", {"path": "model"}, "provider: onnx"),
        ("embedder", {"provider": "builtin", "dimensions": 384}, "set it to 256"),
        ("reranker", {"provider": "openai", "api_key": "k"}, "reranker.api_url"),
        ("reranker", {"provider": "gemini", "api_key": "k"}, "reranker.api_url"),
    ],
)
def test_settings_that_disagree_are_refused(world, configure, section, settings, named):
    configure(**{section: settings})
    ran = world.kg("workspace", "drain", "--apply")
    assert ran.exit == 2
    assert named in ran.refusal["error"]
