"""Where the console listens, and how it starts and stops."""

import errno
import ipaddress
import re
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from kgguard._server.server import Server, binding, check_tls, tcp_listener
from kgguard.console._api import Console, Json
from kgguard.console._app import App
from kgguard.console._sessions import Sessions
from kgguard.errors import InvalidInput
from kgguard.guard import Guard

# WebAuthn takes a name, never an address.
_ORIGIN = re.compile(r"https://(?:[a-z0-9-]+\.)*[a-z][a-z0-9-]*(?::[1-9][0-9]{0,4})?")
_GRACE_SECONDS = 10


def is_localhost(host: str) -> bool:
    """Whether a browser reaches this host as `localhost`. The rest of 127.0.0.0/8 needs TLS."""
    try:
        return ipaddress.ip_address(host) in map(ipaddress.ip_address, ("127.0.0.1", "::1"))
    except ValueError:
        return host == "localhost"


def _tls_origin(host: str, cert: Path | None, key: Path | None, origin: str | None) -> str | None:
    """The checked origin, or None for plain HTTP on loopback."""
    if is_localhost(host) and not (cert or key or origin):
        return None
    if not (cert and key and origin):
        raise InvalidInput(
            "beyond localhost the console needs TLS and a passkey login; give all of --tls-cert, "
            "--tls-key and --origin, or none of them and no --host",
            code="needs_tls",
        )
    origin = origin.lower().removesuffix("/").removesuffix(":443")
    if not _ORIGIN.fullmatch(origin):
        raise InvalidInput(
            "--origin must be https, a host's name and at most a port, such as "
            "https://kg.example.com:8443; passkeys do not work with an IP address"
        )
    check_tls(cert, key, "--tls-cert and --tls-key")
    return origin


def _listen(stack: ExitStack, host: str, port: int) -> list[socket.socket]:
    with binding(f"on port {port}", "check --host, or give another --port, or 0 for a free one"):
        if not is_localhost(host):
            return [stack.enter_context(tcp_listener(host, port))]
        first = stack.enter_context(tcp_listener("127.0.0.1", port))
        # A browser tries both addresses of localhost. Whoever held the other would get the link.
        try:
            return [first, stack.enter_context(tcp_listener("::1", first.getsockname()[1]))]
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise
            return [first]


def serve_console(
    guard: Guard,
    ready: Callable[[Json], object],
    *,
    host: str = "localhost",
    port: int = 0,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    origin: str | None = None,
    idle_minutes: float = 15,
) -> None:
    """Serve until SIGTERM or SIGINT. `ready` is given the URL.

    On loopback that is a one-time link, whose session acts as `guard`. Its `via` is "console".
    """
    if not 0 < idle_minutes <= 720:
        raise InvalidInput("--idle-minutes must be above 0, and at most 720")
    origin = _tls_origin(host, tls_cert, tls_key, origin)
    guard.authenticate()
    with ExitStack() as stack:
        listeners = _listen(stack, host, port)
        sessions = Sessions(idle_minutes * 60)
        origin = origin or f"http://localhost:{listeners[0].getsockname()[1]}".removesuffix(":80")
        url = f"{origin}/open/{sessions.new_link()}" if is_localhost(host) else f"{origin}/"
        app = App(Console(guard, origin, sessions))
        server = Server(app, _GRACE_SECONDS, tls_cert, tls_key)
        with server.stopping_cleanly(), app.refusals.summarising():
            ready({"url": url})
            server.run(listeners)
