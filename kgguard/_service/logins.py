"""Step 1 for a client: a fresh signature by the key that the roster names, over this request."""

import hmac
import os
import threading
import time
from dataclasses import dataclass, replace

from kgguard._client import wire
from kgguard._gate.identity import Caller, Holder, Identity, user_name
from kgguard._gate.token_door import Door
from kgguard._service.messages import Opening, Proof
from kgguard.audit import _sshsig
from kgguard.audit._changes import LOCAL, Key
from kgguard.audit._entry import INVALID_NAME
from kgguard.audit._roster import Principal, Roster
from kgguard.errors import Denied, KgguardError

# Long enough to type a passphrase. A client with an older one is given another.
CHALLENGE_SECONDS = 120
# One answer, so that it does not tell who is enrolled.
_NOT_ACCEPTED = (
    "the login was not accepted: that principal is not in the roster, or is revoked, or their key "
    "is not in KGGUARD_HOME, ssh-agent or ~/.ssh; check --as and KGGUARD_HOME, or ask an admin"
)
_NO_LOCAL = "over HTTPS every caller proves a key; name yours with --as or KGGUARD_PRINCIPAL"


class ProofWanted(BaseException):
    """It passes through the pipeline, which has as yet decided and recorded nothing."""

    def __init__(self, principal: str, public: str) -> None:
        self.principal, self.public = principal, public


class Challenges:
    """Each is good once, in this process. Issuing one keeps nothing, so anyone may ask."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        self._spent: dict[str, int] = {}
        self._spending = threading.Lock()

    def _sealed(self, text: str) -> str:
        return f"{text}.{hmac.digest(self._key, text.encode(errors='replace'), 'sha256').hex()}"

    def issue(self) -> str:
        return self._sealed(f"{int(time.time()) + CHALLENGE_SECONDS}.{os.urandom(16).hex()}")

    def _expiry(self, challenge: str) -> int | None:
        ours = self._sealed(challenge.rpartition(".")[0]).encode(errors="replace")
        genuine = hmac.compare_digest(ours, challenge.encode(errors="replace"))
        return int(challenge.partition(".")[0]) if genuine else None

    def has_expired(self, challenge: str) -> bool:
        return (expiry := self._expiry(challenge)) is not None and expiry <= time.time()

    def spend(self, challenge: str) -> bool:
        with self._spending:
            now, expiry = time.time(), self._expiry(challenge)
            while self._spent and self._spent[oldest := next(iter(self._spent))] <= now:
                del self._spent[oldest]
            if expiry is None or expiry <= now or challenge in self._spent:
                return False
            self._spent[challenge] = expiry
            return True


@dataclass(frozen=True)
class Arrival:
    """A call as it came. `uid` is the kernel's word on the peer, and None over a network."""

    opening: Opening
    request: bytes
    proof: Proof | None
    uid: int | None


def peer_name(uid: int | None) -> str | None:
    return None if uid is None else user_name(uid)


class ClientIdentity(Identity):
    """It never looks at a key on this machine."""

    def __init__(self, arrival: Arrival, challenges: Challenges, holder: Holder) -> None:
        claimed = arrival.opening.principal
        self.claimed = None if claimed is None else str(claimed)
        self._arrival, self._challenges, self._holder = arrival, challenges, holder
        self._os_user = peer_name(arrival.uid)
        self._log = ""
        self._proved: tuple[str, str] | None = None

    def _failed(self, name: str, why: str = _NOT_ACCEPTED, code: str = "unauthenticated") -> Caller:
        return Caller(name, "failed", refusal=Denied(why, code=code), os_user=self._os_user)

    def caller(self, roster: Roster) -> Caller:
        self._log = roster.log
        if self.claimed in (None, LOCAL) and self._arrival.uid is None:
            free = self.claimed is None and self._arrival.opening.use_only_key
            person = self.only_human(roster) if free else None
            return self.prove(person) if person else self._failed(INVALID_NAME, _NO_LOCAL)
        if self.claimed in (None, LOCAL):
            return Caller(LOCAL, "none", os_user=self._os_user)
        principal = roster.principals.get(self.claimed or "")
        if principal is None or principal.revoked:
            return self._failed(principal.id if principal else INVALID_NAME)
        return self.prove(principal)

    def _holds(self, public: str) -> bool:
        return wire.key_tag(public) in self._arrival.opening.keyring

    def _is_encrypted(self, key: Key) -> bool:
        """The file is on the client, so only the roster can say."""
        return key.protection == "passphrase"

    def prove(self, principal: Principal) -> Caller:
        name, public = principal.id, principal.key.public if principal.key else ""
        proof, opening = self._arrival.proof, self._arrival.opening
        if self._proved is None:
            if not public or wire.key_tag(public) not in (*opening.keyring, *opening.ssh):
                return self._failed(name)
            if proof is None or self._challenges.has_expired(proof.challenge):
                raise ProofWanted(name, public)
            if fault := proof.failed:
                code = "key_locked" if fault.code == "key_locked" else "unauthenticated"
                return self._failed(name, str(fault.message)[:2000], code)
            try:
                signed = wire.login(self._log, name, proof.challenge, self._arrival.request)
                _sshsig.check(signed, public, proof.signature)
            except ValueError:
                return self._failed(name)
            if self._challenges.spend(proof.challenge):
                self._proved = name, public
        if self._proved != (name, public):
            return self._failed(name)
        return Caller(name, "key", holder=self._holder, os_user=self._os_user)


class ServiceDoor(Door):
    """Its entries name the peer's OS user, and a summary names nobody's."""

    via = "service"

    def refuse(self, error: KgguardError, caller: Caller) -> KgguardError:
        """The same error, with its entry if the window has room for one."""
        error.audit_seq = self._bounded(replace(caller, auth="failed"), "login", error.code, {})
        return error

    def _os_user(self, caller: Caller, operation: str) -> str | None:
        return caller.os_user if operation == "login" else None
