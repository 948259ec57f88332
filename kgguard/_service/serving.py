"""The service's one route, its sockets, and a stop that cuts no call short."""

import asyncio
import os
import socket
import struct
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from kgguard._auth.keys import LocalKeyAuthenticator
from kgguard._client import wire
from kgguard._client.wire import Message
from kgguard._features.evidence.witnesses import heartbeats
from kgguard._kernel.caller import Caller
from kgguard._kernel.gate import Gate
from kgguard._keys.keyring import Keyring
from kgguard._keys.passphrases import Passphrases
from kgguard._server.monitor import Monitor, note
from kgguard._server.server import (
    BODY_SECONDS,
    BodyTooLarge,
    Server,
    binding,
    check_tls,
    read_body,
    tcp_listener,
    unix_listener,
)
from kgguard._service.auth import peer_name
from kgguard._service.call import Service, run_call
from kgguard._service.conversation import CLIENT_SECONDS, Conversation
from kgguard._service.separation import exposure
from kgguard._settings.sections import UNIX
from kgguard.audit._entry import INVALID_NAME
from kgguard.config import Config
from kgguard.errors import Failed, InvalidInput, KgguardError
from kgguard.guard import Guard

_PEER = "kgguard.peer_uid"
_WORKERS = 64
_MOST_CALLS = 512
_MOST_BUFFERED = 16 * wire.REQUEST_BYTES


class _Refused(Exception):
    def __init__(self, status: int, error: KgguardError) -> None:
        self.status, self.error = status, error


def _malformed(status: int, why: str, code: str = "malformed") -> _Refused:
    error = InvalidInput(f"{why}; call the service with `kg` or `Guard`", code=code)
    return _Refused(status, error)


def _busy() -> _Refused:
    why = "the service is busy or stopping, and did nothing; try again"
    return _Refused(503, Failed(why, code="unreachable"))


class _Open(NamedTuple):
    conversation: Conversation
    work: "asyncio.Future[None]"


class Calls:
    """The ASGI application. Each open call has a worker thread, and a ticket that finds it."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._workers = ThreadPoolExecutor(_WORKERS, "kgguard-call")
        self._open: dict[str, _Open] = {}
        self._buffered = 0
        self._closing = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        uid, status, data = scope.get(_PEER), 200, b""
        try:
            reply, data = await self._reply(Request(scope, receive), uid)
        except ClientDisconnect:
            await Response(status_code=400)(scope, receive, send)
            return
        except _Refused as refused:
            status, reply = refused.status, {"error": await self._recorded(refused.error, uid)}
        error = wire.error_from(reply["error"]) if "error" in reply else None
        note(scope, error, **reply.pop("noted", {}))
        headers = {"Cache-Control": "no-store"} | ({} if status == 200 else {"Connection": "close"})
        response = Response(wire.frame(reply, data), status, headers, wire.MEDIA_TYPE)
        await response(scope, receive, send)

    async def _recorded(self, error: KgguardError, uid: int | None) -> wire.Json:
        caller = Caller(INVALID_NAME, "failed", os_user=peer_name(uid))
        try:
            await asyncio.to_thread(self._service.refusals.refuse, error, caller)
        except KgguardError:
            # It is counted, and will be recorded when it can be.
            error.audit_seq = None
        return wire.error_fields(error)

    async def _body(self, request: Request) -> bytes:
        if (request.method, request.scope["path"]) != ("POST", wire.PATH):
            raise _malformed(404, "there is no such route")
        if request.headers.get("content-type") != wire.MEDIA_TYPE:
            raise _malformed(415, "the body is of another type")
        too_large = _malformed(413, f"the body passes {wire.REQUEST_BYTES:,} bytes", "too_large")
        if int(request.headers.get("content-length", 0)) > wire.REQUEST_BYTES:
            raise too_large
        try:
            return await read_body(request, wire.REQUEST_BYTES, BODY_SECONDS, self._count)
        except BodyTooLarge:
            raise too_large from None
        except TimeoutError:
            raise _malformed(408, f"the body took over {BODY_SECONDS} s") from None

    def _count(self, added: int) -> None:
        self._buffered += added
        if added > 0 and self._buffered > _MOST_BUFFERED:
            raise _busy()

    async def _reply(self, request: Request, uid: int | None) -> Message:
        body = await self._body(request)
        try:
            message, data = wire.unframe(body)
            if "ticket" in message:
                conversation = self._resumed(str(message["ticket"]), uid)
                conversation.receive(message, data)
            else:
                conversation = Conversation(message, data, uid)
                self._start(conversation)
        except ValueError:
            raise _malformed(400, "the body is not a call") from None
        reply = await conversation.next_reply()
        if "ask" not in reply[0]:
            self._forget(conversation.ticket)
        return reply

    def _resumed(self, ticket: str, uid: int | None) -> Conversation:
        found = self._open.get(ticket)
        if found is None or found.conversation.uid != uid:
            why = (
                "the service no longer knows this call, since it restarted or waited too long; "
                "`kg audit log` shows whether it was made"
            )
            raise _Refused(410, Failed(why, code="call_lost"))
        return found.conversation

    def _start(self, conversation: Conversation) -> None:
        self._sweep()
        if self._closing or len(self._open) >= _MOST_CALLS:
            raise _busy()
        loop = asyncio.get_running_loop()
        work = loop.run_in_executor(self._workers, run_call, self._service, conversation)
        self._open[conversation.ticket] = _Open(conversation, work)
        self._buffered += len(conversation.encoded)

    def _forget(self, ticket: str) -> None:
        if found := self._open.pop(ticket, None):
            self._buffered -= len(found.conversation.encoded)

    def _sweep(self) -> None:
        """Forget the calls that have ended, and whose clients never came for the answer."""
        long_ago = time.monotonic() - 2 * CLIENT_SECONDS
        for ticket, each in list(self._open.items()):
            if each.work.done() and each.conversation.last_seen < long_ago:
                self._forget(ticket)

    async def finish(self, seconds: float) -> None:
        """Open no more calls, and let those that are open end. Each takes several requests."""
        self._closing, deadline = True, time.monotonic() + seconds
        for each in self._open.values():
            each.conversation.stop.set()
        while time.monotonic() < deadline and any(
            not each.work.done()
            or time.monotonic() - each.conversation.last_seen < 2 * wire.BEAT_SECONDS
            for each in self._open.values()
        ):
            await asyncio.sleep(0.02)

    def close(self) -> None:
        """Give up on the calls that are still open, and wait for their threads."""
        for each in self._open.values():
            each.conversation.abandon()
        self._workers.shutdown(cancel_futures=True)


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
            await app({**scope, _PEER: uid}, receive, send)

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
