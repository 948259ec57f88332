import pytest

from kgguard._addresses import is_loopback


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.8.9.10", "::1", "0:0:0:0:0:0:0:1"])
def test_this_machine_is_loopback(host):
    assert is_loopback(host)


@pytest.mark.parametrize(
    "host", ["", "::", "192.0.2.1", "localhost.example", "127.0.0.1.example", "127.1", "[::1]"]
)
def test_a_host_that_only_looks_like_it_is_not(host):
    assert not is_loopback(host)
