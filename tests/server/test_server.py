"""The listeners and the body reader that every server uses."""

import socket

import anyio
import pytest
from starlette.requests import ClientDisconnect, Request

from kgguard._server.server import BodyTooLarge, binding, read_body, tcp_listener, unix_listener
from kgguard.errors import Failed

MORE = {"type": "http.request", "body": b"abcd", "more_body": True}
LAST = {"type": "http.request", "body": b"ef"}


def read(messages, limit, count):
    async def receive():
        return messages.pop(0) if messages else await anyio.sleep_forever()

    return anyio.run(read_body, Request({"type": "http"}, receive), limit, 0.2, count)


def test_a_body_may_fill_its_limit():
    changes = []
    assert read([MORE, LAST], 6, changes.append) == b"abcdef"
    assert (changes[:2], sum(changes)) == ([4, 2], 0)


@pytest.mark.parametrize(
    ("rest", "error"),
    [([LAST], BodyTooLarge), ([], TimeoutError), ([{"type": "http.disconnect"}], ClientDisconnect)],
)
def test_a_body_that_is_too_large_late_or_cut_short_is_refused_and_counted_out(rest, error):
    changes = []
    with pytest.raises(error):
        read([MORE, *rest], 5, changes.append)
    assert changes == [4, -4]


def test_a_port_in_use_is_a_clear_error():
    with (
        tcp_listener("127.0.0.1", 0) as first,
        pytest.raises(Failed) as caught,
        binding("here", "give another"),
    ):
        tcp_listener(*first.getsockname())
    assert str(caught.value) == "cannot listen here: address already in use; give another"
    assert caught.value.code == "cannot_listen"


def test_a_unix_listener_replaces_only_a_dead_socket(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    with unix_listener(path):
        with pytest.raises(OSError, match="in use"), unix_listener(path):
            pass
        assert path.is_socket()
    assert not path.exists()
    path.write_text("kept")
    with pytest.raises(OSError, match="in use"), unix_listener(path):
        pass
    assert path.read_text() == "kept"
