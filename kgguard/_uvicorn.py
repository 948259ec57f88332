"""The web server under each of kgguard's servers: its socket, TLS, settings and clean stop."""

import logging
import signal
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from kgguard.errors import InvalidInput


def bind(host: str, port: int, backlog: int | None = None) -> socket.socket:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    listener = socket.create_server(address, family=family, backlog=backlog)
    # Otherwise each reply's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def tls_files(cert: Path | None, key: Path | None, section: str) -> tuple[Path | None, Path | None]:
    """The same pair, once it is known to work. Uvicorn would fail later, with a traceback."""
    if cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, lambda: b"")
        except OSError:
            raise InvalidInput(
                f"{section} must name a readable PEM certificate and its unencrypted key"
            ) from None
    return cert, key


class _Draining(uvicorn.Server):
    """It serves on for a while after SIGTERM, so that a load balancer can see that it is going."""

    drain_seconds = 0.0
    leaves_at: float | None = None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGTERM and self.drain_seconds and self.leaves_at is None:
            self.leaves_at = time.monotonic() + self.drain_seconds
        else:
            super().handle_exit(sig, frame)

    async def on_tick(self, counter: int) -> bool:
        if self.leaves_at is not None and time.monotonic() >= self.leaves_at:
            self.should_exit = True
        return await super().on_tick(counter)


def is_stopping(server: uvicorn.Server) -> bool:
    return server.should_exit or (isinstance(server, _Draining) and server.leaves_at is not None)


def quiet_server(
    app: ASGIApp,
    stopping_seconds: int,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    drain_seconds: float = 0,
) -> uvicorn.Server:
    # Uvicorn would log a line for each bad request, from anyone.
    logging.getLogger("uvicorn").setLevel(logging.CRITICAL + 1)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
        timeout_graceful_shutdown=stopping_seconds,
    )
    server = _Draining(config)
    server.drain_seconds = drain_seconds
    return server


@contextmanager
def stopping(server: uvicorn.Server) -> Iterator[None]:
    """Uvicorn raises a signal again once it has stopped, which would lose the last entries."""

    def stop(*_: object) -> None:
        server.should_exit = True

    main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, stop) for each in (signal.SIGTERM, signal.SIGINT) if main}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
