import base64
import logging
import secrets
import traceback

import pytest

from kgguard._graph.extraction import TransientModelError, endpoint
from kgguard._graph.extraction.failures import for_status
from kgguard._settings.sections import Llm
from kgguard.errors import Failed, InvalidInput, TimedOut

FAULTS = {
    "rate_limit": (TransientModelError, "model_rate_limited"),
    "server_error": (TransientModelError, "model_unavailable"),
    "drop": (TransientModelError, "model_unreachable"),
    "truncate": (TransientModelError, "model_truncated"),
    **dict.fromkeys(
        ("bad_json", "wrong_shape", "empty", "html", "flood"),
        (TransientModelError, "model_malformed"),
    ),
    "bad_key": (Failed, "model_auth"),
    "no_quota": (Failed, "model_quota"),
    "unknown_model": (Failed, "model_not_found"),
    "bad_request": (Failed, "model_bad_request"),
    "too_long": (Failed, "model_prompt_too_long"),
    "redirect": (Failed, "model_redirect"),
    "refuse": (Failed, "model_declined"),
}


@pytest.mark.parametrize("api_mode", ["chat", "responses"])
def test_each_fault_is_named_tried_once_and_quotes_nothing(
    make_extractor, document, model, api_mode, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    key, password = secrets.token_hex(12), secrets.token_hex(12)
    url = model.url.replace("//", f"//user:{password}@")
    extractor = make_extractor(api_mode=api_mode, api_key=key, api_url=url)
    given = document("Wombat uses Postgres.")
    for fault, expected in FAULTS.items():
        model.requests.clear()
        model.fail(fault)
        with pytest.raises(Failed) as caught:
            extractor.extract(given)
        assert (type(caught.value), caught.value.code, len(model.requests)) == (*expected, 1), fault
        shown = "".join(traceback.format_exception(caught.value)) + caplog.text
        assert [each for each in (key, password, "Wombat") if each in shown] == [], fault
    assert len(extractor.extract(given)) == 6
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("fault", ["hang", "drip"])
def test_a_model_that_never_finishes_times_out(make_extractor, document, model, fault):
    model.fail(fault)
    with pytest.raises(TimedOut, match=r"llm\.timeout_seconds"):
        make_extractor(timeout_seconds=0.3).extract(document())


@pytest.mark.filterwarnings("error")
def test_one_failure_drops_the_other_requests(extractor, document, model):
    model.fail("rate_limit", task="EdgeTimestamps", when="Host2 ")
    model.fail("hang", task="EdgeTimestamps", times=None)
    model.retry_after = "7"
    with pytest.raises(TransientModelError) as caught:
        extractor.extract(document(" ".join(f"Host{n} runs App{n}." for n in range(30))))
    assert caught.value.retry_after == 7
    assert sum(request.task == "EdgeTimestamps" for request in model.requests) <= 4


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        *[(junk, None) for junk in (None, "soon", "nan")],
        *[(past, 0) for past in ("-3", "Wed, 21 Oct 2015 07:28:00 GMT")],
        *[(far, 300) for far in ("inf", "Fri, 01 Jan 9000 00:00:00 GMT")],
    ],
)
def test_a_requested_wait_is_bounded(header, seconds):
    assert for_status(429, b"", header).retry_after == seconds


@pytest.mark.parametrize("output", ["json_schema", "json_object"])
@pytest.mark.parametrize(
    ("api_mode", "path", "ceiling"),
    [
        ("auto", "/v1/chat/completions", "max_tokens"),
        ("responses", "/v1/responses", "max_output_tokens"),
    ],
)
def test_every_request_obeys_the_controls(
    make_extractor, document, model, api_mode, path, ceiling, output
):
    model.api_key = secrets.token_hex(8)
    model.fail("fenced")
    extractor = make_extractor(
        api_mode=api_mode,
        structured_output_mode=output,
        max_tokens=321,
        temperature=0,
        api_key=f"{model.api_key}\n",
    )
    assert len(extractor.extract(document())) == 6
    for request in model.requests:
        body = request.body
        assert (request.path, body[ceiling], body["temperature"]) == (path, 321, 0)
        assert (body.get("response_format") or body["text"]["format"])["type"] == output
        assert body.get("store", False) is False


@pytest.mark.parametrize("required", [True, False])
def test_date_keys_are_required_unless_that_is_turned_off(
    make_extractor, document, model, required
):
    make_extractor(require_all_schema_properties=required).extract(document())
    (edge,) = [r.schema["$defs"]["Edge"] for r in model.requests if r.task == "ExtractedEdges"]
    assert ("valid_at" in edge["required"]) is required
    assert {"type": "null"} in edge["properties"]["valid_at"]["anyOf"]


@pytest.mark.parametrize(
    ("host", "api_mode", "route", "ceiling"),
    [
        ("api.openai.com", "auto", "responses", "max_output_tokens"),
        ("api.openai.com", "chat", "chat/completions", "max_completion_tokens"),
        ("api.openai.com.example", "auto", "chat/completions", "max_tokens"),
    ],
)
def test_the_host_picks_the_dialect(host, api_mode, route, ceiling):
    llm = Llm(api_url=f"https://{host}/v1", api_mode=api_mode, max_tokens=9)
    chosen, body = endpoint._request(llm, [{"role": "user", "content": ""}], {"title": "T"})
    assert (chosen, body[ceiling]) == (route, 9)


def test_with_no_key_or_temperature_neither_is_sent(extractor, document, model):
    extractor.extract(document())
    sent = {name for request in model.requests for name in (*request.headers, *request.body)}
    assert "model" in sent
    assert not sent & {"authorization", "temperature"}


def test_a_url_keeps_its_query_and_its_password_becomes_a_header(make_extractor, document, model):
    make_extractor(api_url=model.url.replace("//", "//u:p%40@") + "/?v=1").extract(document())
    request = model.requests[0]
    assert request.path == "/v1/chat/completions?v=1"
    assert request.headers["authorization"] == f"Basic {base64.b64encode(b'u:p@').decode()}"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("api_url", url) for url in ("", "wombat:11434", "http://u:wombat@", "http://[wombat")],
        ("api_url", "http://wombat.invalid:99999"),
        ("model", ""),
        ("api_key", "wombat\nX: y"),
    ],
)
def test_an_unusable_setting_is_named_before_any_request(make_extractor, key, value):
    with pytest.raises(InvalidInput, match=f"llm.{key}") as caught:
        make_extractor(**{key: value})
    assert "wombat" not in str(caught.value)
