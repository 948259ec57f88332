"""Access that was taken away after a backup was made, which going back must not restore."""

from collections.abc import Iterator

from kgguard.audit import _sshsig
from kgguard.audit._changes import (
    EVERY_GROUP,
    ROLES,
    Change,
    Distrust,
    Hold,
    Revoke,
    RevokePasskey,
    RevokeToken,
    SetGrants,
    SetKey,
)
from kgguard.audit._roster import Principal, Roster


def revoked_since(backup: Roster, live: Roster, signer: str) -> Iterator[Change]:
    """The changes that leave nobody in `backup` a role, key or token that they lack in `live`."""
    for token in sorted(backup.tokens.keys() - live.tokens.keys()):
        yield RevokeToken(op="revoke_token", id=token)
    for passkey in sorted(backup.passkeys.keys() - live.passkeys.keys()):
        yield RevokePasskey(op="revoke_passkey", id=passkey)
    for name, then in backup.principals.items():
        now = live.principals.get(name)
        if then.revoked or now is None:
            continue
        if now.revoked:
            yield Revoke(op="revoke", principal=name)
            continue
        if then.key and now.key and _sshsig.key_bytes(now.key.public) not in backup.used_keys:
            # For the signer this is a rotation, which cannot change who made the key.
            made_by = (then if name == signer else now).key or now.key
            key = now.key.model_copy(update={"made_by": made_by.made_by})
            yield SetKey(op="key", principal=name, key=key)
        yield from _narrowed(then, now)
    for log in sorted(backup.trusted.keys() - live.trusted.keys()):
        yield Distrust(op="distrust", log=log)
    # Nor may going back lift a hold.
    for group, fact in live.legal_holds:
        if (group, fact) not in backup.legal_holds and backup.holds(signer, "admin", group):
            yield Hold(op="hold", group=group, fact=fact)


def _narrowed(then: Principal, now: Principal) -> Iterator[SetGrants]:
    groups = sorted({EVERY_GROUP, *then.grants, *now.grants})
    if any(then.roles(group) - now.roles(group) for group in groups):
        kept = {group: then.roles(group) & now.roles(group) for group in groups}
        grants = {g: tuple(role for role in ROLES if role in roles) for g, roles in kept.items()}
        yield SetGrants(op="grants", principal=then.id, grants=grants)
