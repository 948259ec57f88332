"""An ASGI application around another: it answers the probes, and counts and logs the rest."""

import hmac
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from queue import Full, Queue
from typing import TYPE_CHECKING

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgguard import errors
from kgguard._addresses import is_loopback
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
_LOG_BACKLOG = 10_000
_SECONDS_TO_FLUSH = 2.0
_STDERR = 2
READY_FRESH_SECONDS = 1.0
READY_TIMEOUT_SECONDS = 2.0
_POLL_SECONDS = 0.01

# Told a check's name, and why it now fails, or None when it passes again.
_Changed = Callable[[str, KgguardError | None], None]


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


class JsonLog(logging.Handler):
    """One JSON object a line on stderr. It is not the audit log, so a call never waits for it.

    `dropped` is called for each line lost because nobody is reading stderr.
    Not `QueueListener` and `StreamHandler`: with stderr full, the process could not exit.
    """

    def __init__(self, server: str, dropped: Callable[[], None]) -> None:
        super().__init__(logging.WARNING)
        self._server = server
        self._dropped = dropped
        self._lines: Queue[bytes | None] = Queue(_LOG_BACKLOG)

    def write(self, level: str, event: str, **fields: object) -> None:
        """Queue a line, without the fields that are None. It never blocks."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"time": now, "level": level, "event": event, "server": self._server}
        known = {key: value for key, value in fields.items() if value is not None}
        try:
            self._lines.put_nowait(json.dumps(line | known).encode() + b"\n")
        except Full:
            self._dropped()

    def emit(self, record: logging.LogRecord) -> None:
        """Write kgguard's own message, but only the place of a library's."""
        level = "error" if record.levelno >= logging.ERROR else "warning"
        if record.name.partition(".")[0] == "kgguard":
            self.write(level, "fault", error=record.getMessage().removeprefix("kgguard: "))
        else:
            # A library's message may quote a query or a password.
            self.write(level, "library", logger=record.name, at=record.funcName)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """While this is entered, what Python's `logging` and `warnings` say comes here too."""
        thread = threading.Thread(target=self._drain, name="kgguard-log", daemon=True)
        thread.start()
        logging.root.addHandler(self)
        logging.captureWarnings(True)
        try:
            yield
        finally:
            logging.captureWarnings(False)
            logging.root.removeHandler(self)
            with suppress(Full):
                self._lines.put(None, timeout=_SECONDS_TO_FLUSH)
                thread.join(_SECONDS_TO_FLUSH)

    def _drain(self) -> None:
        while line := self._lines.get():
            try:
                # Not through sys.stderr, whose lock a blocked thread would hold at exit.
                while line:
                    line = line[os.write(_STDERR, line) :]
            except OSError:
                self._dropped()


class _Check:
    """At most one run at a time, so a backend that hangs holds one thread however many ask."""

    def __init__(self, name: str, run: Callable[[], object], changed: _Changed) -> None:
        self._name, self._run, self._changed = name, run, changed
        self._fault: KgguardError | None = None
        self._reported: str | None = None
        self._running = False
        self._began = self._ended = float("-inf")

    def refresh(self) -> None:
        """Start a run, unless one is running or the last result is fresh."""
        if not self._running and time.monotonic() - self._ended >= READY_FRESH_SECONDS:
            self._running, self._began = True, time.monotonic()
            threading.Thread(target=self._probe, name="kgguard-ready", daemon=True).start()

    async def passes(self) -> bool:
        """Wait for any run, up to the timeout."""
        while self._running and time.monotonic() - self._began < READY_TIMEOUT_SECONDS:
            await anyio.sleep(_POLL_SECONDS)
        fault = self._fault
        if self._running:
            fault = KgguardError(f"no answer within {READY_TIMEOUT_SECONDS:g} s", code="timeout")
        if (code := fault.code if fault else None) != self._reported:
            self._reported = code
            self._changed(self._name, fault)
        return fault is None

    def _probe(self) -> None:
        try:
            self._run()
            self._fault = None
        except KgguardError as error:
            self._fault = error
        except Exception as error:
            # A driver's own message may hold a credential.
            self._fault = KgguardError(f"an unexpected {type(error).__name__}", code="internal")
        self._ended, self._running = time.monotonic(), False


class Readiness:
    """Whether each backend answers. Anyone may ask, so the work is shared and its result kept."""

    def __init__(self, checks: Mapping[str, Callable[[], object]], changed: _Changed) -> None:
        self._checks = {name: _Check(name, run, changed) for name, run in checks.items()}

    async def results(self) -> dict[str, bool]:
        """Whether each check passes. One that is late has failed."""
        for check in self._checks.values():
            check.refresh()
        return {name: await check.passes() for name, check in self._checks.items()}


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
