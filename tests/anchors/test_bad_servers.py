"""Whatever a destination answers, the error is ours, is recorded, and comes in bounded time."""

import socket
import time

import pytest
from anchors.servers import configure, serving, witness_vkey

from kgguard.audit._encoding import b64

THEIR_TEXT = b"\x1b[2Jtheir-own-words"


def drip(request, body):
    request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        request.wfile.write(b"x")
        time.sleep(0.02)


def flood(request, body):
    request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        request.wfile.write(b"x" * 65536)


def not_http(request, body):
    request.wfile.write(THEIR_TEXT + b"\r\n")


ANSWERS = {
    "junk": (lambda *_: (200, THEIR_TEXT), 1),
    "empty": (lambda *_: (200, b""), 1),
    "not-utf-8": (lambda *_: (200, b"\xff\n"), 1),
    "error": (lambda *_: (500, THEIR_TEXT), 1),
    "redirect": (lambda *_: (307, b""), 1),
    "conflict-without-a-size": (lambda *_: (409, THEIR_TEXT), 1),
    "conflict-for-ever": (lambda *_: (409, b"1\n"), 1),
    "hang-up": (lambda *_: None, 1),
    "not-http": (not_http, 1),
    "flood": (flood, 1),
    "drip": (drip, 3),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_bad_answer_is_a_clear_failure_that_echoes_nothing(world, authority, name):
    answer, exit_code = ANSWERS[name]
    seen = set()

    def noting(request, body):
        seen.add((request.path, request.headers["Authorization"]))
        return answer(request, body)

    with serving(noting) as plain:
        url = plain.replace("//", "//user:hunter%402@") + "/in-path?in-query"
        for destination in (
            {"witnesses": [{"url": url, "vkey": witness_vkey("w")}]},
            {"timestamp": {**authority.setting, "url": url}},
        ):
            configure(world, timeout_seconds=0.3 if name == "drip" else 30, **destination)
            ran = world.kg("audit", "witness")
            assert (ran.exit, ran.stdout) == (exit_code, "")
            assert ran.refusal["code"] != "internal"
            assert world.entries()[ran.refusal["audit_seq"]]["outcome"] == "error"
            for private in ("their-own-words", "hunter", "in-path", "in-query"):
                assert private not in ran.stderr
                assert private.encode() not in world.stored_bytes()
    login = f"Basic {b64(b'user:hunter@2')}"
    assert seen == {("/in-path/add-checkpoint?in-query", login), ("/in-path?in-query", login)}


def test_a_witness_that_is_down_is_a_failure_and_not_tampering(world):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        configure(world, witnesses=[{"url": url, "vkey": witness_vkey("w")}])
        ran = world.kg("audit", "witness")
    assert (ran.exit, ran.refusal["code"]) == (1, "unreachable")


KEY = witness_vkey("w")


@pytest.mark.parametrize(
    ("audit", "named"),
    [
        ({"witnesses": [{"url": "file:///hunter", "vkey": KEY}]}, "url"),
        ({"witnesses": [{"url": "http://u:hunter@127.0.0.1:x", "vkey": KEY}]}, "url"),
        ({"witnesses": [{"url": "http://127.0.0.1/a hunter", "vkey": KEY}]}, "url"),
        ({"witnesses": [{"url": "http://127.0.0.1", "vkey": "hunter"}]}, "vkey"),
        ({"witnesses": [{"vkey": KEY}]}, "url"),
        ({"witnesses": [{"url": "http://127.0.0.1", "vkey": KEY} for _ in "ab"]}, "twice"),
        ({"timestamp": {"url": "http://u:hunter@127.0.0.1"}}, "certificate"),
        ({"heartbeat_seconds": -1}, "heartbeat_seconds"),
    ],
)
def test_a_bad_setting_is_refused_by_name(world, audit, named):
    configure(world, **audit)
    ran = world.kg("audit", "verify")
    assert ran.exit == 2
    assert named in ran.refusal["error"].partition("kgguard.yaml")[2]
    assert "hunter" not in ran.stderr
