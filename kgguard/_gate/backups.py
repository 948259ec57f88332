"""Going back to a backup, as a signed event that everyone can see."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError

from kgguard._files import private_dir
from kgguard._gate.backup_files import BAD_BACKUP, GoBack, verified_backup
from kgguard._gate.call import Call
from kgguard._gate.draining import project
from kgguard._gate.principals import administer
from kgguard._gate.registry import Json, Operation, Outcome, operations
from kgguard._gate.screening import refuse_secrets
from kgguard._gate.site import Site
from kgguard._gate.withdrawals import withdrawn_since
from kgguard._store import key_files
from kgguard._store.view import View
from kgguard._validation import describe_validation
from kgguard.audit._amend import origin
from kgguard.audit._changes import EVERY_GROUP, Abandoned, Revoke, Rollback, SetGrants, SetKey
from kgguard.audit._note import Checkpoint, VerifierKey
from kgguard.audit._roster import Roster
from kgguard.errors import Denied, InvalidInput, KgguardError, LogUnwritable, Tampered

Run = Callable[[Site, Operation, Json], Json]

_NOT_THAT_ADMIN = ("no_role", "unauthenticated")
_ADVICE = (
    "every other change since the backup is undone, retirements and policies included, so make "
    "them again; then give auditors a new `kg audit trust`, and each witness the new vkey"
)


@dataclass
class _Signing:
    """The rollback is signed in a copy of the backup, whose own roster must allow it."""

    site: Site
    live: Roster | None
    abandons: list[Abandoned]
    # Whether the live ledger's own gate has admitted the caller.
    checked: bool = False
    signed: bool = False

    def sign(self, call: Call, request: GoBack) -> Outcome:
        roster, name, random = call.roster, call.caller.name, self.site.sources.random
        if (live := self.live) and not self.checked:
            admin = live.holds(name, "admin", EVERY_GROUP)
            key_now, signer = admin and live.principals[name].key, call.caller.signer
            if not (key_now and signer and key_now.public == signer.public):
                raise Denied(f"{name} is no longer an admin with this key", code="no_role")
        private = key_files.generate(random)
        key = VerifierKey(
            f"{origin(roster.log)}/{random(4).hex()}", key_files.public_bytes(private)
        )
        rollback = Rollback(
            op="rollback", vkey=str(key), abandons=tuple(dict.fromkeys(self.abandons))
        )
        again = list(withdrawn_since(roster, self.live, name)) if self.live else []
        reason = call.seal([("reason", "", request.reason.encode())])
        _, draft = administer(call, [rollback, *again], reason)
        self.signed = True
        result = {
            "applied": True,
            "vkey": str(key),
            "revoked_again": [each.principal for each in again if isinstance(each, Revoke)],
            "narrowed_again": [each.principal for each in again if isinstance(each, SetGrants)],
            "rekeyed_again": [each.principal for each in again if isinstance(each, SetKey)],
        }
        return Outcome(
            result,
            [draft],
            lambda entries: {"audit_seq": entries[0].seq},
            prepare=lambda: self.site.log_key.stage(private, live.log_key if live else None),
        )


def go_back(site: Site, run: Run, arguments: Json) -> Json:
    """The live ledger gates this while it can. It may be gone, so the backup gates it too."""
    checking = operations()["go_back_check"]
    private_dir(site.workspace)
    with site.lock("change"):
        signing = _signing(site)
        if signing.live:
            try:
                checked = run(site, checking, arguments)
            except Tampered as error:
                # Damage past its head, say to its Rego, is just what a backup is for.
                if error.code == BAD_BACKUP:
                    raise
            else:
                signing.checked = True
                if not arguments.get("apply"):
                    return checked
        request = _valid(arguments)
        with _staging(site) as staged:
            size = verified_backup(site, request, copy_to=staged.ledger.path).size
            if not request.apply:
                return {"applied": False, "backup_entries": size, "ledger_entries": None}
            operation = replace(checking, name="go_back", handler=signing.sign, asks_policy=False)
            try:
                result = run(staged, operation, arguments)
            except KgguardError as error:
                raise _refusal(site, run, arguments, signing, error) from None
            return {**result, "backup_entries": size, **_install(site, staged)}


def _signing(site: Site) -> _Signing:
    seen = [_abandoned(each) for each in filter(None, [site.pin.seen()])]
    try:
        with site.ledger.view() as view:
            known = [_abandoned(view.head.checkpoint), *seen, *_abandoned_before(view)]
            return _Signing(site, view.roster, known)
    except (Tampered, LogUnwritable) as error:
        # A ledger that is only locked or unreadable to this user still has its say.
        if isinstance(error, LogUnwritable) and error.code != "no_ledger":
            raise
    return _Signing(site, None, seen)


def _abandoned(checkpoint: Checkpoint) -> Abandoned:
    return Abandoned(origin=checkpoint.origin, size=checkpoint.size, root=checkpoint.root.hex())


def _abandoned_before(view: View) -> Iterator[Abandoned]:
    """Someone may still hold a checkpoint of a history that an earlier rollback gave up."""
    for rolled in view.roster.rollbacks:
        for change in view.entry(rolled.seq).said.changes or ():
            if isinstance(change, Rollback):
                yield from change.abandons


def _valid(arguments: Json) -> GoBack:
    refuse_secrets([str(value) for value in arguments.values()])
    try:
        return GoBack.model_validate(arguments)
    except ValidationError as error:
        raise InvalidInput(describe_validation(error)) from None


@contextmanager
def _staging(site: Site) -> Iterator[Site]:
    """One name will do under the change lock, and so what a crash left is cleared next time."""
    folder = site.workspace / "audit.going-back"
    shutil.rmtree(folder, ignore_errors=True)
    private_dir(folder)
    staged = site.staged_in(folder)
    try:
        yield staged
    finally:
        staged.ledger.close()
        shutil.rmtree(folder, ignore_errors=True)


def _refusal(
    site: Site, run: Run, arguments: Json, signing: _Signing, error: KgguardError
) -> KgguardError:
    """The copy that recorded this refusal is thrown away, so the live ledger records it."""
    # The backup's log key may be long gone, and then its refusal comes as a failure to record.
    if not signing.signed and (isinstance(error, LogUnwritable) or error.code in _NOT_THAT_ADMIN):
        error = Denied(
            "going back needs someone who is an admin of every group in the backup too, with the "
            "key that they had then; name one with --as NAME, or use a later backup",
            code="no_role",
        )
    error.audit_seq = None

    def fail(call: Call, request: GoBack) -> Outcome:
        raise error

    if signing.live:
        with suppress(KgguardError):
            run(site, replace(operations()["go_back_check"], handler=fail), arguments)
    return error


def _install(site: Site, staged: Site) -> Json:
    aside = site.workspace / f"audit.db.abandoned-{site.sources.now():%Y%m%dT%H%M%S%fZ}"
    with staged.ledger.view() as view:
        root = view.head.authority.trust_root()

        def settle() -> None:
            site.log_key.settle(view.roster.log_key)
            site.pin.pin(root, view.head.note)

        # Until both are in place, the pin must fit the old ledger and the new.
        site.pin.forget_keys_from(root.keys[-1].seq)
        assert isinstance(view.db, sqlite3.Connection)
        site.ledger.replace(view.db, aside, settle)
    return {"abandoned": str(aside) if aside.exists() else None, "next": _ADVICE, **project(site)}
