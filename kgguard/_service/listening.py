"""The service's sockets, and who the kernel says is at the other end of one."""

import asyncio
import os
import socket
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from kgguard._service.app import BODY_SECONDS, PEER
from kgguard._settings.service import UNIX
from kgguard._uvicorn import bind
from kgguard.errors import Failed

_BACKLOG = 1024


def _peer_uid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        # LOCAL_PEERCRED's struct xucred, which also has the user ID as its second field.
        credentials = connection.getsockopt(0, 1, 76)
    return int(struct.unpack_from("iI", credentials)[1])


class Protocol(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        connection, app = transport.get_extra_info("socket"), self.app
        uid = _peer_uid(connection) if connection.family == socket.AF_UNIX else None

        async def with_peer(scope: Scope, receive: Receive, send: Send) -> None:
            await app({**scope, PEER: uid}, receive, send)

        self.app = with_peer
        self._watch = self.loop.call_later(BODY_SECONDS, self._drop_if_idle, None)

    def _drop_if_idle(self, last: object) -> None:
        """Uvicorn would wait for ever for a request's headers, or for a reply to be read."""
        if self.cycle is last:
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(2 * BODY_SECONDS, self._drop_if_idle, self.cycle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)


@contextmanager
def listening(address: str) -> Iterator[tuple[socket.socket, str]]:
    """The socket, and its address with any port that was picked."""
    path = Path(address.removeprefix(UNIX)) if address.startswith(UNIX) else None
    try:
        if path:
            listener = _at(path)
        else:
            parts = urlsplit(address)
            listener = bind(
                parts.hostname or "", 443 if parts.port is None else parts.port, _BACKLOG
            )
            if parts.port == 0:
                address = f"{address.rpartition(':')[0]}:{listener.getsockname()[1]}"
    except (OSError, ValueError) as error:
        why = (getattr(error, "strerror", None) or "it is not usable").lower()
        raise Failed(
            f"cannot listen at {address}: {why}; stop what is there, make its folder, or change "
            "service.listen",
            code="cannot_listen",
        ) from None
    try:
        with listener:
            yield listener, address
    finally:
        if path:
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


def _at(path: Path) -> socket.socket:
    _remove_if_dead(path)
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(os.fspath(path))
        # Who may connect is for its folder to say.
        path.chmod(0o666)
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener
