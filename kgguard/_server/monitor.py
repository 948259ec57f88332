"""An ASGI application around another: it answers the probes, and counts and logs the rest."""

import hmac
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgguard import errors
from kgguard._addresses import is_loopback
from kgguard._server.json_log import JsonLog
from kgguard._server.readiness import Readiness
from kgguard._server.server import BODY_SECONDS, Server
from kgguard._settings.sections import Tls
from kgguard._version import __version__
from kgguard.errors import InvalidInput, KgguardError
from kgguard.guard import Guard

if TYPE_CHECKING:
    from kgguard._server.metrics import Metrics

_PROBES = ("/healthz", "/readyz", "/metrics")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_PROXIED = ("forwarded", "x-forwarded-for", "x-real-ip", "via")
_NOTES = "kgguard.notes"
_FAULTS = errors.Failed, errors.LogUnwritable, errors.TimedOut, errors.Tampered, errors.Unverifiable
_NO_EXTRA = "metrics need the extra `metrics`, as in `pip install '.[metrics]'`"


def note(scope: Scope, error: KgguardError | None = None, **fields: str | None) -> None:
    """Add `operation`, `principal` or `code` to a request's log line and its count.

    Never pass a word that the caller made up. An `error` gives its code, and whether it is a
    fault: the server's or a backend's, and not the caller's.
    """
    notes = scope.get(_NOTES, {})
    notes.update({key: value for key, value in fields.items() if value})
    if error:
        notes["code"] = error.code
        if isinstance(error, _FAULTS) or error.code.startswith("policy_"):
            notes["fault"] = True


def refusal(status: int, code: str, why: str, headers: dict[str, str] | None = None) -> Response:
    """An error in the JSON form that the probes and the gateway share."""
    return JSONResponse({"error": why, "code": code}, status, headers)


def _is_local(request: Request) -> bool:
    """A Unix socket has no peer address. The Host header keeps a rebound web page out."""
    if any(name in request.headers for name in _PROXIED):
        return False
    if request.client is None:
        return True
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return is_loopback(request.client.host) and is_loopback(name)


class Monitor:
    """Run its `server`, which `name` labels in the log. A path not in `routes` is `other`."""

    def __init__(
        self, app: ASGIApp, guard: Guard, name: str, routes: Collection[str], tls: Tls
    ) -> None:
        self._app, self._settings = app, guard.config.server
        self._routes = {*routes, *_PROBES}
        self._metrics: Metrics | None = None
        if find_spec("prometheus_client"):
            from kgguard._server import metrics

            self._metrics = metrics.Metrics()
        elif self._settings.metrics_token:
            raise InvalidInput(f"server.metrics_token is set, but {_NO_EXTRA}", code="unsupported")
        self._log = JsonLog(name, self._metrics.dropped.inc if self._metrics else lambda: None)
        self._readiness = Readiness(guard._probes(), self._changed)
        grace = BODY_SECONDS + int(guard.config.graph.query_timeout_seconds)
        self.server = Server(self, grace, tls.certificate, tls.key, self._settings.drain_seconds)
        self._in_flight = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Write the log while this is entered, from a `start` line to a `stop` line."""
        with self._log.writing():
            self._log.write("info", "start", version=__version__, pid=os.getpid())
            try:
                yield
            finally:
                self._log.write("info", "stop")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 0
        scope = {**scope, _NOTES: {}}

        async def sending(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._in_flight += 1
        try:
            if scope["path"] in _PROBES:
                response = await self._probe(Request(scope))
                response.headers["Cache-Control"] = "no-store"
                await response(scope, receive, sending)
            else:
                await self._app(scope, receive, sending)
        except Exception as error:
            # Its message may quote the request.
            self._log.write("error", "fault", code="internal", error=type(error).__name__)
            raise
        finally:
            self._in_flight -= 1
            self._account(scope, status or 500, time.perf_counter() - began)

    def _account(self, scope: Scope, status: int, seconds: float) -> None:
        route = scope["path"] if scope["path"] in self._routes else "other"
        notes = scope[_NOTES]
        if self._metrics:
            self._metrics.request(route, status, seconds)
            if "operation" in notes or "code" in notes:
                self._metrics.call(notes.get("operation", "none"), notes.get("code", "ok"))
        # A probe's result is logged when it changes, and not each time that it is asked for.
        if route in _PROBES and status in (200, 503):
            return
        fault = notes.pop("fault", False) or status >= 500
        if fault or self._settings.log == "requests":
            self._log.write(
                "error" if fault else "info",
                "request",
                method=scope["method"] if scope["method"] in _METHODS else "other",
                route=route,
                status=status,
                ms=round(seconds * 1000, 1),
                client=scope["client"][0] if scope.get("client") else None,
                **notes,
            )

    def _changed(self, backend: str, fault: KgguardError | None) -> None:
        if fault:
            self._log.write("error", "fault", backend=backend, code=fault.code, error=str(fault))
        else:
            self._log.write("info", "recovered", backend=backend)

    async def _probe(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            return refusal(405, "method_not_allowed", "use GET", {"Allow": "GET, HEAD"})
        if request.scope["path"] == "/healthz":
            return JSONResponse({"status": "ok"})
        if request.scope["path"] == "/metrics":
            return await self._scrape(request)
        if self.server.is_stopping:
            return JSONResponse({"status": "stopping"}, 503)
        results = await self._readiness.results()
        ready = all(results.values())
        checks = {name: "ok" if up else "fail" for name, up in results.items()}
        body = {"status": "ready" if ready else "not_ready", "checks": checks}
        return JSONResponse(body, 200 if ready else 503)

    async def _scrape(self, request: Request) -> Response:
        if token := self._settings.metrics_token.get_secret_value():
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.encode("latin-1"), token.encode())
            allowed = scheme.lower() == "bearer" and matches
        else:
            allowed = _is_local(request)
        if not allowed:
            why = "set server.metrics_token, and send it as `Authorization: Bearer TOKEN`"
            return refusal(401, "unauthenticated", why, {"WWW-Authenticate": "Bearer"})
        if self._metrics is None:
            return refusal(404, "not_found", _NO_EXTRA)
        backends = await self._readiness.results()
        text = self._metrics.text(backends, self._in_flight - 1)
        return Response(text, media_type=self._metrics.content_type)
