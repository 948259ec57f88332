"""Starting the service, and stopping it without cutting a call short."""

import asyncio
import os
import socket
import struct
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from kgguard._auth.keys import LocalKeyAuthenticator
from kgguard._client import wire
from kgguard._features.evidence.witnesses import heartbeats
from kgguard._kernel.gate import Gate
from kgguard._keys.keyring import Keyring
from kgguard._keys.passphrases import Passphrases
from kgguard._server.monitor import Monitor
from kgguard._server.server import (
    BODY_SECONDS,
    Server,
    binding,
    check_tls,
    tcp_listener,
    unix_listener,
)
from kgguard._service.app import PEER, Calls
from kgguard._service.call import Service
from kgguard._service.separation import exposure
from kgguard._settings.sections import UNIX
from kgguard.config import Config
from kgguard.errors import InvalidInput
from kgguard.guard import Guard


def _peer_uid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        # LOCAL_PEERCRED's struct xucred, which also has the user ID as its second field.
        credentials = connection.getsockopt(0, 1, 76)
    return int(struct.unpack_from("iI", credentials)[1])


class _Connection(H11Protocol):
    """It tells the application the peer's user ID, and drops a connection that stays idle."""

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


def _listen(stack: ExitStack, address: str) -> tuple[socket.socket, str]:
    """The socket, and its address with any port that was picked."""
    with binding(f"at {address}", "stop what is there, make its folder, or change service.listen"):
        if address.startswith(UNIX):
            return stack.enter_context(unix_listener(Path(address.removeprefix(UNIX)))), address
        parts = urlsplit(address)
        port = 443 if parts.port is None else parts.port
        listener = stack.enter_context(tcp_listener(parts.hostname or "", port))
    picked = f"{address.rpartition(':')[0]}:{listener.getsockname()[1]}"
    return listener, address if port else picked


def _addresses(config: Config) -> tuple[str, ...]:
    settings = config.service
    addresses = settings.listen or ((settings.url,) if settings.url else ())
    if not addresses:
        raise InvalidInput(
            "the service has nowhere to listen; set service.listen to unix:/path/to/socket or "
            "https://host:port"
        )
    if settings.tls.certificate is None and not all(each.startswith(UNIX) for each in addresses):
        raise InvalidInput("https needs service.tls.certificate and service.tls.key; set both")
    return addresses


def serve(
    config: Config, env: Mapping[str, str], ready: Callable[[dict[str, Any]], object]
) -> None:
    """Serve, with heartbeats, until SIGTERM or SIGINT. `ready` is given the addresses."""
    addresses, tls = _addresses(config), config.service.tls
    check_tls(tls.certificate, tls.key, "service.tls")
    own = config.model_copy(update={"service": config.service.model_copy(update={"url": None})})
    with Guard(own, env=dict(env)) as guard, ExitStack() as stack:
        workspace = guard._workspace
        workspace.require_supported()
        if why := exposure(own, workspace.home):
            raise InvalidInput(f"the service will not start, since {why}", code="not_private")
        # Whatever keys this user has, no call can come upon them.
        workspace.keyring, workspace.passphrases = Keyring(Path(os.devnull)), Passphrases({}, None)
        with workspace.ledger.view() as view:
            log = view.roster.log
        gate = Gate(workspace, LocalKeyAuthenticator(workspace, None, "service", False))
        calls = Calls(service := Service(workspace))
        monitor = Monitor(calls, guard, "service", (wire.PATH,), tls)
        listeners = [_listen(stack, each) for each in addresses]
        with monitor.server.stopping_cleanly():
            urls = [url for _, url in listeners]
            ready({"url": urls[0], "listening": urls, "log": log})
            with monitor.running(), heartbeats(gate), service.refusals.summarising():
                try:
                    asyncio.run(_run(monitor.server, calls, [each for each, _ in listeners]))
                finally:
                    calls.close()


async def _run(server: Server, calls: Calls, listeners: list[socket.socket]) -> None:
    """Uvicorn would put TLS on every socket, and would close them between a call's requests."""
    config, loop = server.config, asyncio.get_running_loop()
    config.load()
    server.lifespan = config.lifespan_class(config)

    with server.capture_signals():
        server.servers = [
            await loop.create_server(
                lambda: _Connection(config, server.server_state, {}),
                sock=each,
                ssl=None if each.family == socket.AF_UNIX else config.ssl,
                backlog=config.backlog,
            )
            for each in listeners
        ]
        await server.main_loop()
        await calls.finish(config.timeout_graceful_shutdown or 0)
        await server.shutdown()
