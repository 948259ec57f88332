"""Step 1 for a client: a fresh signature by the key that the roster names, over this request."""

from dataclasses import dataclass

from kgguard._auth.challenges import Challenges
from kgguard._auth.keys import KeyAuthenticator
from kgguard._client import wire
from kgguard._kernel.caller import Caller, Signatory, user_name
from kgguard._service.messages import Opening, Proof
from kgguard._workspace.workspace import Workspace
from kgguard.audit import _sshsig
from kgguard.audit._changes import LOCAL, Key
from kgguard.audit._entry import INVALID_NAME
from kgguard.audit._roster import Principal, Roster
from kgguard.errors import Denied

# Long enough to type a passphrase. A client with an older one is given another.
CHALLENGE_SECONDS = 120
# One answer, so that it does not tell who is enrolled.
_NOT_ACCEPTED = (
    "the login was not accepted: that principal is not in the roster, or is revoked, or their key "
    "is not in KGGUARD_HOME, ssh-agent or ~/.ssh; check --as and KGGUARD_HOME, or ask an admin"
)
_NO_LOCAL = "over HTTPS every caller proves a key; name yours with --as or KGGUARD_PRINCIPAL"


class ProofWanted(BaseException):
    """It passes through the gate, which has as yet decided and recorded nothing."""

    def __init__(self, principal: str, public: str) -> None:
        self.principal, self.public = principal, public


@dataclass(frozen=True)
class Arrival:
    """A call as it came. `uid` is the kernel's word on the peer, and None over a network."""

    opening: Opening
    request: bytes
    proof: Proof | None
    uid: int | None


def peer_name(uid: int | None) -> str | None:
    return None if uid is None else user_name(uid)


class ClientAuthenticator(KeyAuthenticator):
    """For a service's client. It never looks at a key on this machine."""

    def __init__(
        self, workspace: Workspace, arrival: Arrival, challenges: Challenges, keys: Signatory
    ) -> None:
        opening = arrival.opening
        claimed = None if opening.principal is None else str(opening.principal)
        super().__init__(workspace, claimed, opening.via, opening.use_only_key)
        self._arrival, self._challenges, self._keys = arrival, challenges, keys
        self._os_user = peer_name(arrival.uid)
        self._log = ""
        self._proved: tuple[str, str] | None = None

    def _failed(self, name: str, why: str = _NOT_ACCEPTED, code: str = "unauthenticated") -> Caller:
        return Caller(name, "failed", refusal=Denied(why, code=code), os_user=self._os_user)

    def _claimant(self, roster: Roster) -> Caller:
        self._log = roster.log
        if self._claimed in (None, LOCAL) and self._arrival.uid is None:
            free = self._claimed is None and self._arrival.opening.use_only_key
            person = self._only_human(roster) if free else None
            return self._prove(person) if person else self._failed(INVALID_NAME, _NO_LOCAL)
        if self._claimed in (None, LOCAL):
            return Caller(LOCAL, "none", os_user=self._os_user)
        principal = roster.principals.get(self._claimed or "")
        if principal is None or principal.revoked:
            return self._failed(principal.id if principal else INVALID_NAME)
        return self._prove(principal)

    def _holds(self, key: Key) -> bool:
        return wire.key_tag(key.public) in self._arrival.opening.keyring

    def _is_encrypted(self, key: Key) -> bool:
        """The file is on the client, so only the roster can say."""
        return key.protection == "passphrase"

    def _prove(self, principal: Principal) -> Caller:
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
            if self._challenges.spend(proof.challenge, name):
                self._proved = name, public
        if self._proved != (name, public):
            return self._failed(name)
        return Caller(name, "key", signatory=self._keys, os_user=self._os_user)
