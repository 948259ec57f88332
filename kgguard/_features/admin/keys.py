"""A key's life after enrolment: rotation, and a change of passphrase."""

from dataclasses import replace
from pathlib import Path

from kgguard._features.admin.changes import administer, audit_seq, require_full_admin, roster_change
from kgguard._features.admin.principals import described, own_keys, while_writable
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._keys import key_files
from kgguard._keys.new_keys import read_public_key
from kgguard._remote import HOST_ONLY, Remote, sets_key
from kgguard.audit._changes import EVERY_GROUP, ROLES, Key, SetKey, SetLogKey
from kgguard.audit._entry import Entry
from kgguard.audit._note import VerifierKey
from kgguard.audit._roster import Principal
from kgguard.errors import InvalidInput


class _Passphrase(Request):
    no_passphrase: bool = False


class _Rotate(_Passphrase):
    public_key: Path | None = None


def _own(call: Call) -> tuple[Principal, Key]:
    principal = call.roster.principals[call.caller.name]
    if principal.key is None:
        raise InvalidInput(f"{principal.id} has no key; say whose key with --as NAME")
    return principal, principal.key


def _set_key(call: Call, principal: Principal, key: Key) -> Outcome:
    after, draft = administer(call, [SetKey(op="key", principal=principal.id, key=key)])
    return Outcome(described(after.principals[principal.id]), [draft])


def _require_a_way_back(call: Call, new: Key) -> None:
    """Nobody could recover the only admin from a rotation to a key that they do not hold."""
    roster = call.roster
    admins = [name for name in roster.principals if roster.holds(name, "admin", EVERY_GROUP)]
    if admins == [call.caller.name] and not own_keys(call).holds(new.public):
        raise InvalidInput(
            "you are the only admin, and that key's private half is not in KGGUARD_HOME, ssh-agent "
            "or ~/.ssh; run `ssh-add` on it, or enrol a second admin first",
            code="last_admin",
        )


@roster_change(
    "key_rotate", "key", ROLES, _Rotate, needs_key=True, privileged=True, remote=sets_key("rotate")
)
def rotate(call: Call, request: _Rotate) -> Outcome:
    """Replace your own key. The old one signs for the new, so what it approved still counts."""
    workspace, (principal, old) = call.privileged, _own(call)
    if request.public_key:
        new = read_public_key(request.public_key).model_copy(update={"made_by": old.made_by})
        if new.public == old.public:
            raise InvalidInput("that is the key in use; make another with `kg key new`")
        _require_a_way_back(call, new)
        return _set_key(call, principal, new)
    # A key that was left unencrypted on purpose is not suddenly given a passphrase to forget.
    bare = request.no_passphrase or principal.kind == "agent" or old.protection == "none"
    workspace.log_key.require(call.roster.log_key)
    made = own_keys(call).make(principal.id, not bare, old.made_by)
    return replace(_set_key(call, principal, made.key), prepare=while_writable(call, made.save))


@roster_change("log_key_rotate", "key", "admin", Request, privileged=True)
def rotate_log_key(call: Call, request: Request) -> Outcome:
    """Replace the log's key. An admin signs for the new one, so the old one may be lost."""
    workspace, old = call.privileged, call.roster.log_key
    private = key_files.generate(workspace.sources.random)
    new = VerifierKey(old.name, key_files.public_bytes(private))
    _, draft = administer(call, [SetLogKey(op="log_key", vkey=str(new))])

    def settle(entries: list[Entry]) -> Json:
        workspace.log_key.settle(new)
        return audit_seq(entries)

    advice = (
        "give auditors a new `kg audit trust`, so that they refuse the old key from here on, "
        "and give each witness the new vkey"
    )
    result = {"vkey": str(new), "retired": str(old), "next": advice}
    stage = while_writable(call, lambda: workspace.log_key.stage(private, old))
    return Outcome(result, [draft], settle, prepare=stage)


@roster_change(
    "key_passphrase",
    "key",
    ROLES,
    _Passphrase,
    needs_key=True,
    privileged=True,
    remote=Remote(signs="administered", makes_key="reprotect"),
)
def change_passphrase(call: Call, request: _Passphrase) -> Outcome:
    """Set, change or remove the passphrase of your own key."""
    principal, key = _own(call)
    if principal.kind == "agent" and not request.no_passphrase:
        raise InvalidInput("an agent's key has no passphrase, so that no job has to hold one")
    changed = own_keys(call).reprotect(principal.id, key, not request.no_passphrase)

    def save(entries: list[Entry]) -> Json:
        changed.save()
        return audit_seq(entries)

    return replace(_set_key(call, principal, changed.key), act=save)


@operation(
    "log_key_passphrase",
    "key",
    "admin",
    _Passphrase,
    grouping="log",
    exclusive=True,
    privileged=True,
    remote=HOST_ONLY,
)
def change_log_passphrase(call: Call, request: _Passphrase) -> Outcome:
    """Set, change or remove the passphrase of the log's key."""
    require_full_admin(call)
    workspace = call.privileged
    passphrase = None if request.no_passphrase else workspace.env.get("KGGUARD_NEW_LOG_PASSPHRASE")
    if not (passphrase or request.no_passphrase):
        raise InvalidInput("set KGGUARD_NEW_LOG_PASSPHRASE, or pass --no-passphrase")

    def save(entries: list[Entry]) -> Json:
        workspace.log_key.encrypt(call.roster.log_key, passphrase)
        return audit_seq(entries)

    encrypted = {"encrypted": bool(passphrase)}
    return Outcome(encrypted, [call.draft(None, data=encrypted)], save)
