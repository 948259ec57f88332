"""Challenges for a login: anyone may ask for one, and each is accepted once."""

import hmac
import threading
from collections import OrderedDict

from kgguard._store.append import Sources


class Challenges:
    """A challenge carries its own state, so issuing one keeps nothing and a flood displaces none.

    They are good in this process only. `most_each` bounds those that one principal has spent and
    that have yet to expire.
    """

    def __init__(self, sources: Sources, seconds: int, most_each: int | None = None) -> None:
        self._sources, self._seconds, self._most_each = sources, seconds, most_each
        self._key = sources.random(32)
        # Oldest first, each with its expiry and who spent it.
        self._spent: OrderedDict[str, tuple[int, str]] = OrderedDict()
        self._spending = threading.Lock()

    def issue(self, note: str = "") -> str:
        """A new challenge, from which `note_in` gives `note` back."""
        expiry = int(self._now()) + self._seconds
        return self._sealed(f"{expiry}.{self._sources.random(16).hex()}.{note.encode().hex()}")

    def note_in(self, challenge: object) -> str | None:
        """None unless the challenge was issued here and is still live."""
        if not isinstance(challenge, str) or (self._expiry(challenge) or 0) <= self._now():
            return None
        return bytes.fromhex(challenge.split(".")[2]).decode()

    def has_expired(self, challenge: str) -> bool:
        """Whether it was issued here, but too long ago."""
        return (expiry := self._expiry(challenge)) is not None and expiry <= self._now()

    def spend(self, challenge: str, principal: str) -> bool:
        """Call this once the answer is verified. False if the challenge cannot be used."""
        with self._spending:
            now, expiry, spent = self._now(), self._expiry(challenge), self._spent
            while spent and next(iter(spent.values()))[0] <= now:
                spent.popitem(last=False)
            if expiry is None or expiry <= now or challenge in spent:
                return False
            live = (name for end, name in spent.values() if name == principal and end > now)
            if self._most_each and len(list(live)) >= self._most_each:
                return False
            spent[challenge] = expiry, principal
            return True

    def _now(self) -> float:
        return self._sources.now().timestamp()

    def _sealed(self, text: str) -> str:
        return f"{text}.{hmac.digest(self._key, text.encode(), 'sha256').hex()}"

    def _expiry(self, challenge: str) -> int | None:
        genuine = challenge.isascii() and hmac.compare_digest(
            self._sealed(challenge.rpartition(".")[0]), challenge
        )
        return int(challenge.partition(".")[0]) if genuine else None
