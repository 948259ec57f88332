"""Whether each backend answers. Anyone may ask, so the work is shared and its result kept."""

import threading
import time
from collections.abc import Callable, Mapping

import anyio

from kgguard.errors import KgguardError

FRESH_SECONDS = 1.0
TIMEOUT_SECONDS = 2.0
_POLL_SECONDS = 0.01

# Told a check's name, and why it now fails, or None when it passes again.
_Changed = Callable[[str, KgguardError | None], None]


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
        if not self._running and time.monotonic() - self._ended >= FRESH_SECONDS:
            self._running, self._began = True, time.monotonic()
            threading.Thread(target=self._probe, name="kgguard-ready", daemon=True).start()

    async def passes(self) -> bool:
        """Wait for any run, up to the timeout."""
        while self._running and time.monotonic() - self._began < TIMEOUT_SECONDS:
            await anyio.sleep(_POLL_SECONDS)
        fault = self._fault
        if self._running:
            fault = KgguardError(f"no answer within {TIMEOUT_SECONDS:g} s", code="timeout")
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
    """Runs the checks when asked, and tells `changed` when a result changes."""

    def __init__(self, checks: Mapping[str, Callable[[], object]], changed: _Changed) -> None:
        self._checks = {name: _Check(name, run, changed) for name, run in checks.items()}

    async def results(self) -> dict[str, bool]:
        """Whether each check passes. One that is late has failed."""
        for check in self._checks.values():
            check.refresh()
        return {name: await check.passes() for name, check in self._checks.items()}
