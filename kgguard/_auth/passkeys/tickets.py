"""The challenges that a workspace has handed out. They live in its process, and die with it."""

import threading
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from kgguard._auth.challenges import Challenges
from kgguard._workspace.read_only import ReadOnlyWorkspace
from kgguard.errors import InvalidInput

LIFETIME = timedelta(minutes=5)
PER_PRINCIPAL = 16
# Only a passkey that is enrolled can add to these.
_LOGINS_PER_PRINCIPAL = 256
T = TypeVar("T")


@dataclass(frozen=True)
class _Held:
    value: object
    expires: datetime


def ticket_expired() -> InvalidInput:
    """One error, whatever is wrong with a ticket."""
    return InvalidInput(
        "the ticket has expired, has been used, or is not yours; start again",
        code="ticket_expired",
    )


class Tickets:
    """Each holds a ceremony that a principal has begun, until their passkey answers it."""

    def __init__(self, workspace: ReadOnlyWorkspace) -> None:
        self._sources = workspace.sources
        self._lock = threading.Lock()
        self._held: dict[str, dict[str, _Held]] = {}
        self.logins = Challenges(workspace.sources, LIFETIME.seconds, _LOGINS_PER_PRINCIPAL)

    def issue(self, principal: str, value: object) -> str:
        """Past the bound a principal loses their own oldest ticket, and nobody else's."""
        ticket, now = self._sources.random(16).hex(), self._sources.now()
        with self._lock:
            live = [each for each in self._held.get(principal, {}).items() if each[1].expires > now]
            self._held[principal] = dict(live[1 - PER_PRINCIPAL :])
            self._held[principal][ticket] = _Held(value, now + LIFETIME)
        return ticket

    def peek(self, ticket: object) -> object:
        """What the ticket holds, whoever it belongs to. It is not spent."""
        with self._lock:
            found = (own.get(ticket) for own in self._held.values() if isinstance(ticket, str))
            return next((held.value for held in found if held), None)

    def take(self, principal: str, ticket: str, kind: type[T]) -> T:
        """Spend one of the principal's own tickets."""
        with self._lock:
            held = self._held.get(principal, {}).pop(ticket, None)
        if held is None or held.expires <= self._sources.now() or not isinstance(held.value, kind):
            raise ticket_expired()
        return held.value


def tickets(workspace: ReadOnlyWorkspace) -> Tickets:
    """The workspace's tickets."""
    return workspace.services.get(Tickets)
