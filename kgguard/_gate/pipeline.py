"""The one way in: authenticate, validate, detect, decide, record, and only then act or answer."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kgguard._gate.admit import admit
from kgguard._gate.call import Call
from kgguard._gate.identity import Caller, Identity
from kgguard._gate.registry import Json, Operation, Outcome, operations
from kgguard._gate.requests import Request
from kgguard._gate.scope import Reach, named_groups
from kgguard._gate.site import Site
from kgguard._store.ledger import Stale
from kgguard._store.view import View
from kgguard.audit._entry import INVALID_NAME, Entry
from kgguard.audit._roster import RuleBroken
from kgguard.errors import Denied, Failed, InvalidInput, KgguardError, LogUnwritable

if TYPE_CHECKING:
    from kgguard._gate.token_identity import Bearers

# No principal can have this name.
SERVER = "<server>"

_REFUSALS = (2, 4, 5, 6, 7)
_INPUT_RULES = {"name_taken", "key_reused", "not_human", "not_signed", "unknown_principal"}


class _Anything(Request, extra="ignore"):
    pass


def _unknown(call: Call, request: Request) -> Outcome:
    raise InvalidInput("there is no such tool or operation; list them first", code="unknown_tool")


_UNKNOWN = Operation(INVALID_NAME, "read", ("reader",), _Anything, _unknown, scope="log")


class Gate:
    def __init__(self, site: Site, principal: str | None, via: str, use_only_key: bool) -> None:
        self.site = site
        self._identity = Identity(site, principal)
        self._via = via
        self._use_only_key = use_only_key
        self._operations = operations()
        self._token_digest: str | None = None

    @property
    def via(self) -> str:
        return self._via

    @cached_property
    def bearers(self) -> "Bearers":
        from kgguard._gate.token_identity import Bearers

        return Bearers(self.site)

    def require_session(self, operation: str) -> None:
        """For work outside the pipeline. Whoever opened the workspace can read its files anyway."""

    def with_token(self, token: str) -> "Gate":
        from kgguard._gate.token_hashes import digest_of

        gate = copy(self)
        gate.bearers = self.bearers
        gate._via, gate._token_digest = "http", digest_of(token) if token else None
        return gate

    def for_upkeep(self) -> "Gate":
        """The gate for a server's own entries. One for many callers makes them as none of those."""
        shared = self._via in ("http", "service")
        return _Upkeep(self.site, None, self._via, False) if shared else self

    def call(self, name: str, arguments: Mapping[str, Any]) -> Json:
        return self.run(self._operations.get(name, _UNKNOWN), arguments)

    def refuse(self, name: str, arguments: Mapping[str, Any], error: KgguardError) -> Json:
        """Record a call that was too malformed to make. A secret in it still outranks that."""

        def fail(call: Call, request: Request) -> Outcome:
            raise error

        meant = self._operations.get(name, _UNKNOWN)
        return self.run(
            replace(meant, request=_Anything, handler=fail, exclusive=False, screens_itself=()),
            arguments,
        )

    def authenticate(self) -> None:
        """Fail now, on the record, if the principal named cannot prove who they are."""
        with self.site.ledger.view() as view:
            failed = self._named(view).refusal
        if failed:
            self.run(replace(_UNKNOWN, name="login"), {})

    def run_at(self, site: Site, operation: Operation, arguments: Mapping[str, Any]) -> Json:
        """Run as this caller on another ledger, while the change lock is already held."""
        gate = copy(self)
        gate.site = site
        return gate._attempt(operation, arguments)

    def run(self, operation: Operation, arguments: Mapping[str, Any]) -> Json:
        if not operation.exclusive:
            with suppress(Stale):
                return self._attempt(operation, arguments)
        else:
            # Any passphrase is typed now, while no other writer waits on us.
            with self.site.ledger.view() as view:
                self._caller(view, operation, arguments)
        entered = False
        try:
            with self.site.lock("change"):
                entered = True
                return self._attempt(operation, arguments)
        except Stale:
            raise Failed("the ledger changed during the call; try again") from None
        except KgguardError as error:
            if entered or not operation.exclusive:
                raise
            # The error quotes no argument, and its entry needs only the groups.
            groups = {k: v for k, v in arguments.items() if k == operation.group_argument}
            return self.refuse(operation.name, groups, error)

    def _named(self, view: View) -> Caller:
        if self._via == "http":
            return self.bearers.caller(view, self._token_digest)
        return self._identity.caller(view.roster)

    def _admit(self, call: Call, arguments: Mapping[str, Any]) -> Request:
        return admit(call, arguments)

    def _caller(self, view: View, operation: Operation, arguments: Mapping[str, Any]) -> Caller:
        roster, caller = view.roster, self._named(view)
        if caller.auth == "none" and self._identity.claimed is None and self._use_only_key:
            reach = Reach.of(roster, self.site.config.graph.groups, caller.name)
            denial = reach.lacking(operation.needs, named_groups(operation, arguments))
            if (denial or operation.needs_key) and (person := self._identity.only_human(roster)):
                caller = self._identity.prove(person)
                # With no passphrase on offer, nobody has tried to be that person.
                if denial and caller.refusal and caller.refusal.code == "key_locked":
                    both = Denied(f"{denial}. Or {caller.refusal}", code=denial.code)
                    return replace(self._identity.caller(roster), refusal=both)
        return caller

    def _attempt(
        self, operation: Operation, arguments: Mapping[str, Any], caller: Caller | None = None
    ) -> Json:
        site = self.site
        failure: Exception | None = None
        with site.ledger.view() as view:
            who = caller or self._caller(view, operation, arguments)
            call = Call(
                site,
                view,
                operation,
                who,
                self._via,
                site.sources.now(),
                then=lambda name, more: self._attempt(self._operations[name], more, who),
            )
            try:
                outcome = operation.handler(call, self._admit(call, arguments))
            except Exception as error:
                failure = error
        if failure:
            raise self._refused(call, failure)
        try:
            entries = self._record(call, outcome)
        except (RuleBroken, InvalidInput, Failed) as error:
            raise self._refused(call, error) from None
        if outcome.act is None:
            return outcome.result
        try:
            return {**outcome.result, **outcome.act(entries)}
        except LogUnwritable:
            raise
        except Exception as error:
            raise self._refused(call, error, after_commit=True) from None

    def _record(self, call: Call, outcome: Outcome) -> list[Entry]:
        """Step 5, record. The entries are on disk when this returns."""
        if not outcome.drafts:
            raise InvalidInput("the call names nothing to do")
        if outcome.prepare:
            outcome.prepare()
        drafts = [*call.left_out, *outcome.drafts]
        return self.site.ledger.record(drafts, call.view.head)[len(call.left_out) :]

    def _refused(self, call: Call, cause: Exception, after_commit: bool = False) -> KgguardError:
        """Record a refusal or a failure, and return the error to raise."""
        error = _as_error(cause, call.site)
        denied = error.exit_code in _REFUSALS or "no_role" in call.reasons
        fields: Json = {
            "outcome": "deny" if denied else "error",
            "reasons": call.reasons or (error.code,),
            **({"action": "auth"} if call.caller.auth == "failed" else {}),
        }
        drafts = [call.draft(group, **fields) for group in call.subjects]
        decided_at = None if after_commit else call.view.head
        error.audit_seq = self.site.ledger.record(drafts, decided_at)[0].seq
        return error


class _Upkeep(Gate):
    """Runs only what a server declares for itself, so no roster change can silence it."""

    def _named(self, view: View) -> Caller:
        return Caller(SERVER, "none")

    def _admit(self, call: Call, arguments: Mapping[str, Any]) -> Request:
        if call.operation.name in self._operations:
            return super()._admit(call, arguments)
        return Request()


def _as_error(cause: Exception, site: Site) -> KgguardError:
    if isinstance(cause, KgguardError):
        return cause
    if isinstance(cause, RuleBroken):
        return (InvalidInput if cause.code in _INPUT_RULES else Denied)(str(cause), code=cause.code)
    # The cause's own message may quote the input, so it is left to a debugger.
    error = site.ledger.explain(cause) or Failed(
        f"kgguard met an unexpected {type(cause).__name__}; run `kg audit verify`, and if that "
        "finds nothing, please report it",
        code="internal",
    )
    error.__cause__ = cause
    return error
