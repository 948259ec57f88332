"""The service's one route: it opens calls, and passes on each client's answers."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from kgguard._client import wire
from kgguard._client.wire import Message
from kgguard._kernel.caller import Caller
from kgguard._server.monitor import note
from kgguard._server.server import BODY_SECONDS, BodyTooLarge, read_body
from kgguard._service.auth import peer_name
from kgguard._service.call import Service, run_call
from kgguard._service.conversation import CLIENT_SECONDS, Conversation
from kgguard.audit._entry import INVALID_NAME
from kgguard.errors import Failed, InvalidInput, KgguardError

PEER = "kgguard.peer_uid"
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
        uid, status, data = scope.get(PEER), 200, b""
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
