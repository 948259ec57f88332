"""The service's one route: it opens calls, and passes on each client's answers."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from kgguard._client import wire
from kgguard._kernel.caller import Caller
from kgguard._ops import is_fault, note
from kgguard._service.conversation import PATIENCE_SECONDS, Conversation, Message
from kgguard._service.logins import Arrival, peer_name
from kgguard._service.messages import Opening, Proof
from kgguard._service.visit import Held, answer
from kgguard.audit._entry import INVALID_NAME
from kgguard.errors import Failed, InvalidInput, KgguardError

PEER = "kgguard.peer_uid"
BODY_SECONDS = 30
WORKERS = 64
_MOST_CALLS = 512
_MOST_BUFFERED = 16 * wire.REQUEST_BYTES


class _Refused(Exception):
    def __init__(self, status: int, error: KgguardError) -> None:
        self.status, self.error = status, error


def _malformed(status: int, why: str, code: str = "malformed") -> _Refused:
    return _Refused(
        status, InvalidInput(f"{why}; call the service with `kg` or `Guard`", code=code)
    )


def _busy() -> _Refused:
    why = "the service is busy or stopping, and did nothing; try again"
    return _Refused(503, Failed(why, code="unreachable"))


@dataclass(frozen=True)
class _Open:
    talk: Conversation
    work: "asyncio.Future[None]"
    size: int


class Calls:
    def __init__(self, held: Held) -> None:
        self._held = held
        self._workers = ThreadPoolExecutor(WORKERS, "kgguard-call")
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
        note(scope, **reply.pop("noted", {}))
        if "error" in reply:
            error = wire.error_from(reply["error"])
            note(scope, code=error.code, fault=is_fault(error))
        headers = {
            "Cache-Control": "no-store",
            **({} if status == 200 else {"Connection": "close"}),
        }
        response = Response(wire.frame(reply, data), status, headers, wire.MEDIA_TYPE)
        await response(scope, receive, send)

    async def _recorded(self, error: KgguardError, uid: int | None) -> wire.Json:
        caller = Caller(INVALID_NAME, "failed", os_user=peer_name(uid))
        try:
            await asyncio.to_thread(self._held.refusals.refuse, error, caller)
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
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._buffered += len(chunk)
                    if len(body) > wire.REQUEST_BYTES:
                        raise too_large
                    if self._buffered > _MOST_BUFFERED:
                        raise _busy()
        except TimeoutError:
            raise _malformed(408, f"the body took over {BODY_SECONDS} s") from None
        finally:
            self._buffered -= len(body)
        return bytes(body)

    async def _reply(self, request: Request, uid: int | None) -> Message:
        body = await self._body(request)
        try:
            message, data = wire.unframe(body)
            if "ticket" in message:
                talk = self._resumed(str(message["ticket"]), uid)
                talk.hear(message, data)
            else:
                proof = Proof.model_validate(message["proof"]) if "proof" in message else None
                opening = Opening.model_validate(wire.loads(data))
                talk = self._opened(Arrival(opening, data, proof, uid))
        except ValueError:
            raise _malformed(400, "the body is not a call") from None
        reply = await talk.next_reply()
        if "ask" not in reply[0]:
            self._forget(talk.ticket)
        return reply

    def _resumed(self, ticket: str, uid: int | None) -> Conversation:
        found = self._open.get(ticket)
        if found is None or found.talk.uid != uid:
            why = (
                "the service no longer knows this call, since it restarted or waited too long; "
                "`kg audit log` shows whether it was made"
            )
            raise _Refused(410, Failed(why, code="call_lost"))
        return found.talk

    def _opened(self, arrival: Arrival) -> Conversation:
        self._sweep()
        if self._closing or len(self._open) >= _MOST_CALLS:
            raise _busy()
        talk, loop = Conversation(arrival.uid), asyncio.get_running_loop()
        work = loop.run_in_executor(self._workers, answer, self._held, arrival, talk)
        self._open[talk.ticket] = _Open(talk, work, len(arrival.request))
        self._buffered += len(arrival.request)
        return talk

    def _forget(self, ticket: str) -> None:
        if found := self._open.pop(ticket, None):
            self._buffered -= found.size

    def _sweep(self) -> None:
        """Forget the calls that have ended, and whose clients never came for the answer."""
        long_ago = time.monotonic() - 2 * PATIENCE_SECONDS
        for ticket, each in list(self._open.items()):
            if each.work.done() and each.talk.heard_at < long_ago:
                self._forget(ticket)

    async def finish(self, seconds: float) -> None:
        """Open no more calls, and let those that are open end. Each takes several requests."""
        self._closing, deadline = True, time.monotonic() + seconds
        for each in self._open.values():
            each.talk.stop.set()
        while time.monotonic() < deadline and any(
            not each.work.done() or time.monotonic() - each.talk.heard_at < 2 * wire.BEAT_SECONDS
            for each in self._open.values()
        ):
            await asyncio.sleep(0.02)

    def close(self) -> None:
        for each in self._open.values():
            each.talk.abandon()
        self._workers.shutdown(cancel_futures=True)
