"""Whether a change to the roster or the policy is the one that an admin asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from kgguard._keys.new_keys import read_public_key
from kgguard.audit import _changes as ops
from kgguard.audit._changes import EVERY_GROUP, LOCAL, ROLES, Change, Key
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._entry import Statement
from kgguard.audit._roster import Roster
from kgguard.config import Config
from kgguard.errors import KgguardError


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def listed(value: Any) -> list[str]:
    return [each.strip() for each in ([value] if isinstance(value, str) else value or ())]


@dataclass(frozen=True)
class RosterChange:
    """Each method works out its operation's changes from the arguments and the proved roster."""

    arguments: Mapping[str, Any]
    config: Config
    roster: Roster
    said: Statement
    new_key: Key | None
    env: Mapping[str, str]

    def check(self, operation: str) -> None:
        expected: list[Change] = getattr(self, f"_of_{operation}", list)()
        require(expected and list(self._changes) == expected, "it makes another change")

    @property
    def _changes(self) -> tuple[Change, ...]:
        return self.said.changes or ()

    def _one(self, name: str) -> str:
        return str(self.arguments.get(name) or "").strip()

    def _key(self) -> Key:
        if path := self.arguments.get("public_key"):
            return read_public_key(Path(path))
        if self.new_key is None:
            raise ValueError("it names a key that was not made here")
        return self.new_key

    def _grants(self, grants: Mapping[str, set[Any]]) -> ops.SetGrants:
        ordered = {group: tuple(r for r in ROLES if r in held) for group, held in grants.items()}
        return ops.SetGrants(op="grants", principal=self._one("principal"), grants=ordered)

    def _of_principal_add(self) -> list[Change]:
        name, roles = self._one("principal"), listed(self.arguments["roles"])
        known = self.roster.active(name)
        held = known.grants if known else {}
        groups = listed(self.arguments["groups"])
        grants = self._grants({group: {*held.get(group, ()), *roles} for group in groups})
        if known:
            return [grants]
        key = None if name == LOCAL else self._key()
        kind = self.arguments.get("kind") or "human" if key else "local"
        fields = {"principal": name, "kind": kind, "name": self._one("name") or name, "key": key}
        return [ops.Enrol.model_validate({"op": "enrol", **fields}), grants]

    def _of_principal_revoke(self) -> list[Change]:
        name = self._one("principal")
        roles, groups = listed(self.arguments.get("roles")), listed(self.arguments.get("groups"))
        if not (roles or groups):
            return [ops.Revoke(op="revoke", principal=name)]
        taken, everywhere = set(roles or ROLES), not groups or EVERY_GROUP in groups
        left = {
            group: set(held - taken)
            for group, held in self.roster.principals[name].grants.items()
            if (everywhere or group in groups) and held & taken
        }
        return [self._grants(left)]

    def _of_key_recover(self) -> list[Change]:
        key = self._key()
        require(key.made_by == "admin" or key is not self.new_key, "it hides who made the key")
        return [ops.SetKey(op="key", principal=self._one("principal"), key=key)]

    def _of_key_rotate(self) -> list[Change]:
        name = self.said.principal
        old = self.roster.principals[name].key
        key = self._key().model_copy(update={"made_by": old and old.made_by})
        return [ops.SetKey(op="key", principal=name, key=key)]

    _of_key_passphrase = _of_key_rotate

    def _of_log_key_rotate(self) -> list[Change]:
        return [each for each in self._changes[:1] if isinstance(each, ops.SetLogKey)]

    def _of_token_create(self) -> list[Change]:
        from kgguard._features.admin.tokens import _expiry

        given = self.arguments.get("expires", "90d").strip()
        expires = _expiry(given, datetime.fromisoformat(self.said.time))
        wanted = {"principal": self._one("principal"), "origin": "issued", "expires": expires}
        issued = [each for each in self._changes[:1] if isinstance(each, ops.IssueToken)]
        return [each.model_copy(update=wanted) for each in issued]

    def _of_token_revoke(self) -> list[Change]:
        tokens, target = self.roster.tokens, self._one("target")
        theirs = [each.id for each in tokens.values() if each.principal == target]
        ids = [target] if target in tokens else theirs
        return [ops.RevokeToken(op="revoke_token", id=each) for each in ids]

    def _of_passkey_add(self) -> list[Change]:
        # The roster's rules take a passkey only with its owner's signed consent.
        return [each for each in self._changes[:1] if isinstance(each, ops.AddPasskey)]

    def _of_passkey_revoke(self) -> list[Change]:
        return [ops.RevokePasskey(op="revoke_passkey", id=self._one("id"))]

    def _of_hold_add(self) -> list[Change]:
        return [ops.Hold(op="hold", group=self._one("group"), fact=self._one("edge") or None)]

    def _of_hold_release(self) -> list[Change]:
        return [ops.Release(op="release", group=self._one("group"), fact=self._one("edge") or None)]

    def _of_trust_add(self) -> list[Change]:
        from kgguard._features.evidence.outside import read_trust_root

        root = read_trust_root(Path(self.arguments["file"]))
        return [ops.Trust(op="trust", root=root.model_copy(update={"witnesses": None}))]

    def _of_trust_remove(self) -> list[Change]:
        return [ops.Distrust(op="distrust", log=self._one("log"))]

    def _of_policy_activate(self) -> list[Change]:
        """The settings must be those in force, or else those in the admin's own configuration."""
        from kgguard._features.admin.policies import settings_of

        change = self._changes[0]
        if not isinstance(change, ops.Activate):
            return []
        require(
            len(self._changes) == 1,
            "it also enrols tokens from the service's configuration; activate those on its host",
        )
        self._check_modules(change.policy.modules)
        offered, active = change.policy.settings, self.roster.settings
        if offered != active:
            ours, theirs = settings_of(self.config, active.profile).plain(), offered.plain()
            differing = sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))
            require(
                not differing,
                f"the service's settings differ from yours in {', '.join(differing)}; to sign "
                "them, give your configuration the same graph.groups and workspace section",
            )
        return [change]

    def _check_modules(self, offered: Mapping[str, str]) -> None:
        """The compiled module must be the one in force, the shipped one, or one built here."""
        from kgguard._policy import shipped
        from kgguard._policy.building import build
        from kgguard._policy.modules import default_modules, read_modules
        from kgguard._policy.rego import WASM

        folder, modules, sources = self.arguments.get("folder"), None, self.roster.policy.modules
        if folder or self.arguments.get("default"):
            modules = read_modules(Path(folder)) if folder else default_modules()
            sources = shipped.source_digests(modules)
        elif WASM in sources:
            require(offered == sources, "it holds other Rego; name the folder to sign")
            return
        rego = {name: digest for name, digest in offered.items() if name != WASM}
        require(rego == sources, "it holds other Rego; name the folder to sign")
        try:
            wasm = build(modules, self.env).wasm if modules else shipped.module_for(sources)
        except KgguardError as error:
            raise ValueError(f"its compiled module cannot be checked here: {error}") from None
        if wasm is None:
            raise ValueError("its compiled module cannot be checked here; name the folder to sign")
        require(
            offered.get(WASM) == sha256_hex(wasm),
            "its compiled module is not what your Rego builds to here; use the same versions of "
            "kgguard and `opa` as the service",
        )
