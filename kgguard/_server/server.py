"""The web server under each of kgguard's servers: its sockets, TLS, body limits and clean stop."""

import logging
import os
import signal
import socket
import ssl
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from types import FrameType

import anyio
import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp

from kgguard.errors import Failed, InvalidInput

BODY_SECONDS = 30
_BACKLOG = 1024


@contextmanager
def binding(where: str, fix: str) -> Iterator[None]:
    """Turn a failure to bind a socket into the error `cannot_listen`."""
    try:
        yield
    except (OSError, ValueError) as error:
        # Python adds the address to the system's reason, in brackets.
        why = (getattr(error, "strerror", None) or "it is not usable").partition(" (")[0].lower()
        raise Failed(f"cannot listen {where}: {why}; {fix}", code="cannot_listen") from None


def tcp_listener(host: str, port: int) -> socket.socket:
    """A socket that listens on the host's first address. Port 0 picks a free port."""
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    # Otherwise each reply's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def unix_listener(path: Path) -> Iterator[socket.socket]:
    """A socket at `path`, removed afterwards. It replaces a socket only if nobody listens there."""
    _remove_if_dead(path)
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(os.fspath(path))
            # The folder's permissions say who may connect.
            path.chmod(0o666)
            listener.listen(_BACKLOG)
            yield listener
    finally:
        with suppress(OSError):
            _remove_if_dead(path)


def _remove_if_dead(path: Path) -> None:
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if stat.S_ISSOCK(path.lstat().st_mode):
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()


def check_tls(cert: Path | None, key: Path | None, setting: str) -> None:
    """Refuse a certificate that cannot be used. Uvicorn would fail later, with a traceback."""
    if cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, lambda: b"")
        except OSError:
            raise InvalidInput(
                f"{setting} must name a readable PEM certificate and its unencrypted key"
            ) from None


class BodyTooLarge(Exception):
    """`start` is what had arrived when the body passed its limit."""

    def __init__(self, start: bytes) -> None:
        self.start = start


async def read_body(
    request: Request, limit: int, seconds: float, count: Callable[[int], None] = lambda _: None
) -> bytes:
    """The whole body. Raises `BodyTooLarge`, `TimeoutError` or Starlette's `ClientDisconnect`.

    `count` is given each change in the number of bytes buffered, and may raise to refuse more.
    """
    body = bytearray()
    try:
        with anyio.fail_after(seconds):
            async for chunk in request.stream():
                if len(body) + len(chunk) > limit:
                    raise BodyTooLarge(bytes(body + chunk))
                body += chunk
                count(len(chunk))
        return bytes(body)
    finally:
        count(-len(body))


@contextmanager
def on_signals(stop: Callable[[], None], *signals: signal.Signals) -> Iterator[None]:
    """Call `stop` on these signals. Off the main thread it does nothing, as Python requires."""
    main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, lambda *_: stop()) for each in signals if main}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


class Server(uvicorn.Server):
    """Uvicorn, with no log of its own. Calls in flight get `grace_seconds` to finish.

    After SIGTERM it serves for `drain_seconds` more, so that a load balancer can see it leaving.
    """

    def __init__(
        self,
        app: ASGIApp,
        grace_seconds: int,
        tls_cert: Path | None,
        tls_key: Path | None,
        drain_seconds: float = 0,
    ) -> None:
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
            timeout_graceful_shutdown=grace_seconds,
        )
        super().__init__(config)
        self._drain_seconds = drain_seconds
        self._exit_at: float | None = None

    @property
    def is_stopping(self) -> bool:
        """True from the first signal, even while it drains."""
        return self.should_exit or self._exit_at is not None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """The first SIGTERM starts the drain. Any other signal stops the server at once."""
        if sig == signal.SIGTERM and self._drain_seconds and self._exit_at is None:
            self._exit_at = time.monotonic() + self._drain_seconds
        else:
            super().handle_exit(sig, frame)

    async def on_tick(self, counter: int) -> bool:
        """Stop once the drain is over."""
        if self._exit_at is not None and time.monotonic() >= self._exit_at:
            self.should_exit = True
        return await super().on_tick(counter)

    def stopping_cleanly(self) -> AbstractContextManager[None]:
        """Uvicorn raises a signal again once it has stopped, which would lose the last entries."""
        return on_signals(lambda: setattr(self, "should_exit", True), signal.SIGTERM, signal.SIGINT)
