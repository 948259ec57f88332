"""What a network server asks before a request becomes a call, and its record of those turned away.

Anyone who can reach the port can be turned away, so the entries for that are bounded.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kgguard._gate import probes
from kgguard._gate.identity import Caller, os_user
from kgguard._gate.pipeline import SERVER, Gate
from kgguard._gate.token_config import not_activated
from kgguard._gate.token_hashes import issued
from kgguard._gate.token_oauth import Provider
from kgguard._store.append import Draft
from kgguard.audit._encoding import timestamp
from kgguard.audit._entry import INVALID_NAME
from kgguard.errors import InvalidInput, KgguardError

WINDOW_SECONDS = 60.0
# For each cause and principal, so that a flood of guesses cannot hide the use of a revoked token.
OWN_ENTRIES = 10
# Keeps a summary under the limit on an entry's size. Its total counts them all.
_SUMMARY_ROWS = 200
_NOBODY = Caller(INVALID_NAME, "failed")


class Door:
    via = "http"

    def __init__(self, gate: Gate) -> None:
        self._site = gate.site
        self._bearers = gate.bearers
        self._counting = threading.Lock()
        self._recorded: Counter[tuple[str, str]] = Counter()
        self._counted: Counter[tuple[str, str]] = Counter()
        self._since = self._site.sources.now()

    def check(self) -> list[str]:
        """Refuse to open if no token would be let in. Returns what an operator should know."""
        site = self._site
        site.require_supported()
        with site.ledger.view() as view:
            notes = not_activated(site.config, view)
            if any(self._bearers.caller(view, each).refusal is None for each in issued(view)):
                return notes
        fix = "; ".join(notes) or "have an admin run `kg token create NAME`"
        error = InvalidInput(f"HTTP is not served without a live token; {fix}", code="no_token")
        error.audit_seq = self._record(Caller(SERVER, "none"), "serve", (error.code,), {})
        raise error

    def probes(self) -> dict[str, Callable[[], object]]:
        """For each backend, a check that raises if calls would fail. None records anything."""
        return probes.of(self._site)

    def identify(self, token: str | None) -> Caller:
        """Records nothing: pass a caller with a `refusal` to `turn_away`."""
        return self._bearers.identify(token)

    def provider(self) -> Provider | None:
        """The identity provider whose access tokens are accepted, if there is one."""
        with self._site.ledger.view() as view:
            return self._bearers.provider(view)

    def turn_away(self, reason: str, caller: Caller = _NOBODY) -> None:
        """Record a refusal now, or past the window's first few, count it for the summary."""
        shown = {"token": caller.token, "issuer": caller.issuer}
        self._bounded(caller, "login", reason, {key: each for key, each in shown.items() if each})

    def _bounded(
        self, caller: Caller, operation: str, reason: str, data: dict[str, Any]
    ) -> int | None:
        """The refusal's own entry, or None if it was only counted."""
        key = (reason, caller.name)
        with self._counting:
            if self._recorded[key] >= OWN_ENTRIES:
                self._counted[key] += 1
                return None
            self._recorded[key] += 1
        try:
            return self._record(caller, operation, (reason,), data)
        except KgguardError:
            with self._counting:
                self._counted[key] += 1
            raise

    @contextmanager
    def summarising(self) -> Iterator[None]:
        """While this is entered, and as it is left, each window's count gets its entry."""
        stopping = threading.Event()

        def run() -> None:
            while not stopping.wait(WINDOW_SECONDS):
                self._summarise()

        thread = threading.Thread(target=run, name="kgguard-refusals", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            self._summarise()

    def _summarise(self) -> None:
        with self._counting:
            counted, since = self._counted, self._since
            self._recorded, self._counted = Counter(), Counter()
            self._since = self._site.sources.now()
        if not counted:
            return
        rows = [
            {"reason": reason, "principal": name, "count": count}
            for (reason, name), count in counted.most_common(_SUMMARY_ROWS)
        ]
        data = {"count": counted.total(), "since": timestamp(since), "refusals": rows}
        try:
            self._record(_NOBODY, "login_summary", tuple(sorted({r for r, _ in counted})), data)
        except KgguardError as error:
            with self._counting:
                self._counted += counted
                self._since = since
            logging.getLogger("kgguard").warning(
                "kgguard: %d refusals are not yet recorded: %s", counted.total(), error
            )

    def _os_user(self, caller: Caller, operation: str) -> str | None:
        return os_user()

    def _record(
        self, caller: Caller, operation: str, reasons: tuple[str, ...], data: dict[str, Any]
    ) -> int:
        draft = Draft(
            principal=caller.name,
            auth=caller.auth,
            os_user=self._os_user(caller, operation),
            via=self.via,
            action="auth",
            operation=operation,
            outcome="deny",
            reasons=reasons,
            data=data,
        )
        return self._site.ledger.record([draft], None)[0].seq
