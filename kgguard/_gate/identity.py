"""Step 1, authenticate: who is calling, and whether they hold the key that the roster names."""

import os
import pwd
import re
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Protocol

from kgguard._gate.new_keys import Keys
from kgguard._gate.scope import closed_groups
from kgguard._gate.site import Site
from kgguard._gate.unlocking import Unlocker
from kgguard._store import key_files
from kgguard._store.keyring import Signer
from kgguard.audit._changes import LOCAL, Key
from kgguard.audit._content import Content
from kgguard.audit._entry import INVALID_NAME, Auth, Statement
from kgguard.audit._roster import Principal, Roster
from kgguard.errors import Denied

if TYPE_CHECKING:
    from kgguard._store.view import View


class Holder(Keys, Protocol):
    """A caller whose keys are on another machine, and who checks what they are asked to sign."""

    # False once they have said that they cannot check an import, so will not approve it unread.
    approves: bool

    def sign(self, statement: Statement, content: Content | None, view: "View") -> str: ...


def user_name(uid: int) -> str:
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = ""
    return name if re.fullmatch(r"[\w.@$\\-]{1,64}", name) else f"uid:{uid}"


@cache
def os_user() -> str:
    # From the user ID, since anyone can set $USER.
    return user_name(os.getuid())


@dataclass(frozen=True)
class Caller:
    """`name` is safe to record. With `refusal` set, the claim to be that principal failed."""

    name: str
    auth: Auth
    signer: Signer | None = None
    refusal: Denied | None = None
    # The ID of the token shown. Its bearer may only read, and only in these groups.
    token: str | None = None
    reads_only: frozenset[str] | None = None
    # The identity provider that vouched for the caller, if the token was an OAuth one.
    issuer: str | None = None
    holder: Holder | None = None
    # A service records its peer's, which over a network is unknown.
    os_user: str | None = field(default_factory=os_user)


class Identity:
    def __init__(self, site: Site, claimed: str | None) -> None:
        self._site = site
        self.claimed = claimed
        self._unlocker = Unlocker(site.keyring, site.env, site.passphrases)

    def caller(self, roster: Roster) -> Caller:
        """Checked against the roster on every call, so a revocation needs no restart."""
        if self.claimed in (None, LOCAL):
            return Caller(LOCAL, "none")
        principal = roster.principals.get(self.claimed or "")
        if principal is None:
            # The name is the caller's own text, and may be anything.
            return _failed(
                INVALID_NAME,
                "the principal given is not in the roster; check --as and KGGUARD_PRINCIPAL, "
                "or ask an admin to run `kg principal add`",
            )
        if principal.revoked:
            return _failed(principal.id, f"{principal.id} has been revoked; ask an admin")
        return self.prove(principal)

    def only_human(self, roster: Roster) -> Principal | None:
        """The one person of this log whose key is in KGGUARD_HOME, if there is just one.

        While a group is closed, the key must need a passphrase. Otherwise an agent would get
        that person's roles by leaving out its name.
        """
        here = [
            each
            for each in roster.principals.values()
            if each.kind == "human"
            and not each.revoked
            and each.key
            and self._holds(each.key.public)
        ]
        if len(here) != 1 or here[0].key is None:
            return None
        return None if closed_groups(roster) and not self._is_encrypted(here[0].key) else here[0]

    def _is_encrypted(self, key: Key) -> bool:
        path = self._site.keyring.find(key.public)
        return path is not None and key_files.is_encrypted(path)

    def _holds(self, public: str) -> bool:
        return self._site.keyring.find(public) is not None

    def prove(self, principal: Principal) -> Caller:
        name, public = principal.id, principal.key.public if principal.key else ""
        try:
            return Caller(name, "key", self._unlocker.signer(name, public))
        except Denied as refusal:
            return Caller(name, "failed", refusal=refusal)


def _failed(name: str, why: str) -> Caller:
    return Caller(name, "failed", refusal=Denied(why, code="unauthenticated"))
