"""The health page, and the slow checks that it starts."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from kgguard.console._api import Json, Routes, Visit
from kgguard.errors import Failed, KgguardError
from kgguard.guard import Guard

ROUTES = Routes()


@dataclass
class _Checks:
    """One caller's slow checks. Their verdicts are in the log; only the details are kept here."""

    running: str | None = None
    details: dict[str, Json] = field(default_factory=dict)


_CHECKS: WeakKeyDictionary[Guard, _Checks] = WeakKeyDictionary()
# Each reads the whole ledger, so one runs at a time, whoever asks.
_ONE_AT_A_TIME = threading.Lock()


@ROUTES.get("/api/health")
def health(visit: Visit) -> Json:
    checks = _CHECKS.get(visit.guard, _Checks())
    # Read first: a check that ends during the call is then still told as running.
    running, details = checks.running, dict(checks.details)
    return {**visit.guard.health(), "running": running, "details": details}


def _begin(visit: Visit, name: str, check: Callable[[], Json]) -> Json:
    # The caller is admitted, or refused on the record, before any thread starts.
    standing = health(visit)
    if not _ONE_AT_A_TIME.acquire(blocking=False):
        raise Failed("a check is already running; try again when it ends", code="busy")
    checks = _CHECKS.setdefault(visit.guard, _Checks())
    checks.running = name
    checks.details.pop(name, None)

    def run() -> None:
        try:
            checks.details[name] = check()
        except KgguardError as error:
            checks.details[name] = {"error": str(error)}
        finally:
            _ONE_AT_A_TIME.release()
            checks.running = None

    threading.Thread(target=run, name=f"kgguard-{name}", daemon=True).start()
    return {**standing, "running": name, "details": dict(checks.details)}


@ROUTES.post("/api/health/verify")
def verify(visit: Visit) -> Json:
    return _begin(visit, "verify", visit.guard.health_verify)


@ROUTES.post("/api/health/drift")
def drift(visit: Visit) -> Json:
    return _begin(visit, "drift", visit.guard.drift)
