"""Starting the service, and stopping it without cutting a call short."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvicorn

from kgguard._auth.challenges import Challenges
from kgguard._auth.keys import LocalKeyAuthenticator
from kgguard._auth.refusals import Refusals
from kgguard._client import wire
from kgguard._features.evidence.witnessing import heartbeats
from kgguard._kernel.gate import Gate
from kgguard._keys.keyring import Keyring
from kgguard._keys.passphrases import Passphrases
from kgguard._ops import Operations
from kgguard._service.app import BODY_SECONDS, Calls
from kgguard._service.listening import Protocol, listening
from kgguard._service.logins import CHALLENGE_SECONDS
from kgguard._service.separation import exposure
from kgguard._service.visit import Held
from kgguard._settings.service import UNIX
from kgguard._uvicorn import quiet_server, stopping, tls_files
from kgguard.config import Config
from kgguard.errors import InvalidInput
from kgguard.guard import Guard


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
    cert, key = tls_files(tls.certificate, tls.key, "service.tls")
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
        challenges = Challenges(workspace.sources, CHALLENGE_SECONDS)
        held = Held(workspace, Refusals(workspace, "service"), challenges)
        calls = Calls(held)
        operations = Operations(calls, guard, "service", (wire.PATH,))
        patience = BODY_SECONDS + int(config.graph.query_timeout_seconds)
        server = quiet_server(operations, patience, cert, key, config.server.drain_seconds)
        listeners = [stack.enter_context(listening(each)) for each in addresses]
        with stopping(server):
            urls = [url for _, url in listeners]
            ready({"url": urls[0], "listening": urls, "log": log})
            with operations.running(server), heartbeats(gate), held.refusals.summarising():
                try:
                    asyncio.run(_run(server, calls, [each for each, _ in listeners], patience))
                finally:
                    calls.close()


async def _run(
    server: uvicorn.Server, calls: Calls, listeners: list[socket.socket], patience: float
) -> None:
    """Uvicorn would put TLS on every socket, and would close them between a call's requests."""
    config, loop = server.config, asyncio.get_running_loop()
    config.load()
    server.lifespan = config.lifespan_class(config)

    def connection() -> Protocol:
        return Protocol(config, server.server_state, {})

    with server.capture_signals():
        server.servers = [
            await loop.create_server(
                connection,
                sock=each,
                ssl=None if each.family == socket.AF_UNIX else config.ssl,
                backlog=config.backlog,
            )
            for each in listeners
        ]
        await server.main_loop()
        await calls.finish(patience)
        await server.shutdown()
