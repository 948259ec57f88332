"""Whether an HTTP request may come in: its host, its token, its rate and its session."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass
from typing import Any, NoReturn

import anyio
from anyio import to_thread
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request

from kgguard._ops import note
from kgguard.guard import Guard
from kgguard.mcp._rate import RateLimit

SESSION_HEADER = "mcp-session-id"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class TurnedAway(Exception):
    def __init__(
        self, status: int, code: str, why: str, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(why)
        self.status = status
        self.code = code
        self.headers = headers


@dataclass(frozen=True)
class Admitted:
    guard: Guard
    principal: str
    token_id: str


def _hosts(allowed: tuple[str, ...], loopback: str | None) -> TransportSecurityMiddleware:
    if not allowed and loopback:
        allowed = tuple(name + port for name in (*_LOOPBACK, loopback) for port in ("", ":*"))
    settings = TransportSecuritySettings(
        enable_dns_rebinding_protection=bool(allowed),
        allowed_hosts=list(allowed),
        allowed_origins=[f"{scheme}://{each}" for each in allowed for scheme in ("http", "https")],
    )
    return TransportSecurityMiddleware(settings)


def _bearer(request: Request) -> str | None:
    given = request.headers.getlist("authorization")
    scheme, _, token = given[0].partition(" ") if len(given) == 1 else ("", "", "")
    # Headers arrive as Latin-1, and a configured token may be any UTF-8.
    text = token.encode("latin-1").decode(errors="replace").strip(" \t")
    return text if scheme.lower() == "bearer" else None


class Admission:
    """`loopback` is the address served, if it is a loopback one."""

    def __init__(self, guard: Guard, loopback: str | None) -> None:
        settings = guard.config.server
        self._guard = guard
        self.door = guard.door()
        self._hosts = _hosts(settings.allowed_hosts, loopback)
        self._rate = RateLimit(settings.rate_limit_per_minute)
        # Threads of their own, so that a flood of logins takes none from admitted calls.
        self._threads = anyio.CapacityLimiter(8)

    async def admit(self, request: Request) -> Admitted:
        if refused := await self._hosts.validate_request(request):
            why = "the Host or Origin header is not allowed; add it to server.allowed_hosts"
            await self._refuse(TurnedAway(refused.status_code, "host_not_allowed", why))
        token = _bearer(request)
        caller = await to_thread.run_sync(self.door.identify, token, limiter=self._threads)
        note(request.scope, principal=caller.name)
        if caller.refusal:
            challenge = {"WWW-Authenticate": "Bearer"}
            reply = TurnedAway(401, "unauthenticated", str(caller.refusal), challenge)
            await self._refuse(reply, caller, reason=caller.refusal.code)
        assert token and caller.token
        if wait := self._rate.wait(caller.name):
            why = f"too many requests; wait {wait} s, or raise server.rate_limit_per_minute"
            reply = TurnedAway(429, "rate_limited", why, {"Retry-After": str(wait)})
            await self._refuse(reply, caller)
        for session in request.headers.getlist(SESSION_HEADER):
            own = self._session(session.partition(".")[0], caller.token)
            if not hmac.compare_digest(session.encode(), own.encode()):
                why = "this token opened no such session; initialize a new one"
                await self._refuse(TurnedAway(404, "wrong_session", why), caller)
        return Admitted(self._guard.with_token(token), caller.name, caller.token)

    def new_session(self, admitted: Admitted) -> str:
        return self._session(secrets.token_hex(16), admitted.token_id)

    def _session(self, nonce: str, token_id: str) -> str:
        """The ID itself says which token opened it, so any gateway can check it.

        It needs no key: a session holds no state and grants nothing, since every request shows
        its token. A bearer who works out an ID has only opened a session of their own.
        """
        bound = hashlib.sha256(f"kgguard session {token_id} {nonce}".encode())
        return f"{nonce}.{bound.hexdigest()}"

    async def _refuse(self, reply: TurnedAway, *caller: Any, reason: str = "") -> NoReturn:
        await to_thread.run_sync(
            self.door.turn_away, reason or reply.code, *caller, limiter=self._threads
        )
        raise reply
