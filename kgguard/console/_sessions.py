"""Who is signed in. Sessions live in memory, so a restart ends them all.

A session has two secrets, and a request needs both. Browsers send a cookie to every port of its
host (RFC 6265, section 8.5), so the page also keeps a key, in storage that is for one port alone.
"""

import hashlib
import hmac
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from kgguard.guard import Guard

LINK_SECONDS = 15 * 60
# However busy it is kept.
LONGEST_SECONDS = 12 * 60 * 60


@dataclass(frozen=True)
class Credentials:
    """The two secrets that a request shows."""

    cookie: str
    key: str


@dataclass
class Session:
    """`guard` acts as whoever signed in."""

    guard: Guard
    key: str
    began: float
    seen: float


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(_digest(given), _digest(expected))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class Sessions:
    """The live sessions. It uses the wall clock: a monotonic one stops while a laptop sleeps."""

    def __init__(self, idle_seconds: float, clock: Callable[[], float] = time.time) -> None:
        self.idle_seconds, self._clock = idle_seconds, clock
        self._lock = threading.Lock()
        self._open: dict[bytes, Session] = {}
        self._link: tuple[str, float] | None = None

    def new_link(self) -> str:
        """The token of a one-time link. It replaces any earlier one."""
        self._link = (secrets.token_urlsafe(32), self._clock())
        return self._link[0]

    def spend_link(self, token: str) -> bool:
        """Whether the token is the live link's. It is accepted only once."""
        with self._lock:
            if self._link is None or not _same(token, self._link[0]):
                return False
            made, self._link = self._link[1], None
            return self._clock() - made < LINK_SECONDS

    def begin(self, guard: Guard) -> Credentials:
        """Start a session that acts as `guard`, and forget those that have expired."""
        given = Credentials(secrets.token_urlsafe(32), secrets.token_urlsafe(32))
        now = self._clock()
        with self._lock:
            self._open = {name: each for name, each in self._open.items() if self._is_live(each)}
            self._open[_digest(given.cookie)] = Session(guard, given.key, now, now)
        return given

    def find(self, given: Credentials) -> Session | None:
        """The live session, if both secrets are right."""
        session = self._with_cookie(given.cookie)
        return session if session and _same(given.key, session.key) else None

    def knows(self, cookie: str) -> bool:
        """Whether the cookie is a live session's. That alone admits nobody."""
        return self._with_cookie(cookie) is not None

    def _with_cookie(self, cookie: str) -> Session | None:
        with self._lock:
            session = self._open.get(_digest(cookie))
            if session and self._is_live(session):
                return session
            self._open.pop(_digest(cookie), None)
            return None

    def touch(self, session: Session) -> None:
        """Restart the session's idle timeout."""
        session.seen = self._clock()

    def end(self, given: Credentials) -> None:
        """Sign out. It takes both secrets, like any other request."""
        if self.find(given):
            with self._lock:
                self._open.pop(_digest(given.cookie), None)

    def _is_live(self, session: Session) -> bool:
        now = self._clock()
        return now - session.seen < self.idle_seconds and now - session.began < LONGEST_SECONDS
