"""One client's call: it goes through the gate, with keys and files that are far away."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kgguard._auth.challenges import Challenges
from kgguard._auth.refusals import Refusals
from kgguard._client import wire
from kgguard._client.evidence import item_rows
from kgguard._client.wire import Json
from kgguard._features.catalog import operation_named
from kgguard._kernel import Call, Operation, Outcome, Request
from kgguard._kernel.caller import Authenticator, Caller
from kgguard._kernel.gate import Gate
from kgguard._kernel.scope import Scope, named_groups
from kgguard._service.conversation import PATIENCE_SECONDS, Conversation
from kgguard._service.holder import ClientKeys, KeyWanted, head_of
from kgguard._service.logins import (
    Arrival,
    ClientAuthenticator,
    ProofWanted,
)
from kgguard._service.separation import exposure
from kgguard._service.staging import Staging
from kgguard._store.queue import Queue
from kgguard._store.view import View
from kgguard._workspace.workspace import Workspace
from kgguard.audit._changes import EVERY_GROUP, ROLES, Role
from kgguard.audit._documents import parse_trust_root
from kgguard.errors import Failed, InvalidInput, KgguardError, TimedOut

_CARRIERS = 16
_OVERSEERS: tuple[Role, ...] = ("auditor", "operator", "admin")
_FOR_OVERSEERS = "an auditor, operator or admin of every group is told more"
# Where the ledger fails before it can say who is calling, its error is not for the caller.
_NO_LEDGER = "the service cannot use its ledger; its operator can run `kg doctor` on its host"
_VERDICT = ("verdict", "entries", "first_bad_seq", "assurance", "witnessed", "unwitnessed", "log")


@dataclass(frozen=True)
class Held:
    """What the service holds for all its clients."""

    workspace: Workspace
    refusals: Refusals
    challenges: Challenges
    # Files take room, and a slow client keeps a worker, so only some calls carry them at once.
    carrying: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(_CARRIERS))
    # A verification reads the whole log, so they take turns.
    examining: threading.Lock = field(default_factory=threading.Lock)


def _recorded(call: Call, request: Request) -> Outcome:
    return Outcome({}, [call.draft(None)])


# Neither asks the policy, which could otherwise keep its own faults from being found.
_CHECKUPS = {
    method: Operation(name, "audit", ROLES, Request, _recorded, "log", asks_policy=False)
    for method, name in (("verify", "audit_verify"), ("doctor", "doctor"))
}


class ClientCall(Authenticator):
    """As the gate's authenticator, it also receives the client's files and stands in for them."""

    def __init__(self, held: Held, arrival: Arrival, talk: Conversation) -> None:
        opening, settings = arrival.opening, held.workspace.config.service
        self.workspace, self.via = held.workspace, opening.via
        self._gate = Gate(held.workspace, self)
        self._held, self._opening, self._talk = held, opening, talk
        self._keys = ClientKeys(talk, opening, settings.signing_seconds)
        self._login = ClientAuthenticator(held.workspace, arrival, held.challenges, self._keys)
        self._name = "ingest" if opening.method == "ingest" else str(opening.operation)
        carries = self._name if opening.method in ("call", "ingest") else ""
        self._staging = Staging(carries, opening.arguments, settings.upload_dir)
        self._ending = ExitStack()
        self._ending.callback(self._staging.close)
        self._staged = False
        self._fault: KgguardError | None = None
        self._known: Caller | None = None
        self._oversees = False
        self._operation: str | None = None

    def reply(self) -> Json:
        """The call's last reply. `noted` is for the service's own log."""
        try:
            reply = self._answer()
        except ProofWanted as wanted:
            return self._challenge(wanted)
        except KgguardError as error:
            reply = {"error": self._told(error)}
        finally:
            self._ending.close()
        noted = {"operation": self._operation, "principal": self._known and self._known.name}
        return {**reply, "noted": noted}

    def _challenge(self, wanted: ProofWanted) -> Json:
        with self.workspace.ledger.view() as view:
            root = view.head.authority.trust_root().encode().decode()
        login = {"principal": wanted.principal, "public": wanted.public, "root": root}
        return {"login": {**login, "challenge": self._held.challenges.issue()}}

    def _told(self, error: KgguardError) -> Json:
        fields = wire.error_fields(error)
        if self._known is None and error.exit_code != 7:
            return {**fields, "message": _NO_LEDGER}
        return {**fields, "message": self._staging.renamed(fields["message"], safely=True)}

    def _answer(self) -> Json:
        while True:
            try:
                result = self._result()
                break
            except KeyWanted as wanted:
                self._keys.fetch(wanted)
        self._staging.deliver(self._talk)
        reply = {"result": self._staging.renamed(result)}
        with self.workspace.ledger.view() as view:
            reply["head"] = head_of(view, self._opening.seen)
            if self._operation in ("review", "review_to_approve"):
                queue, reply["proofs"] = Queue(view), {}
                for each in result["proposals"]:
                    if proposal := queue.get(each["id"], [each["domain"]]):
                        reply["proofs"][each["id"]] = {
                            "statement": proposal.entry.said.encode().decode(),
                            "items": item_rows(view.items(proposal.entry)),
                        }
        assessed = "assurance" in result or self._opening.method == "doctor"
        if assessed and exposure(self.workspace.config, self.workspace.home) is None:
            reply["holder"] = wire.this_user()
        return reply

    def _result(self) -> Json:
        method, arguments = self._opening.method, self._opening.arguments
        if method == "call":
            return self._gate.run(operation_named(self._name), arguments)
        if method == "ingest":
            from kgguard._features.documents.run import Watch, ingest

            return ingest(self._gate, arguments, Watch(self._talk.stop, self._progress))
        if method == "login":
            self._enter(replace(_CHECKUPS["doctor"], name="login"), {}, alone=True)
            return {}
        if method in _CHECKUPS:
            return self._check_up(_CHECKUPS[method], arguments)
        code = "malformed" if method == "refuse" else "too_large"
        error = InvalidInput(str(self._opening.why), code=code)
        return self._gate.refuse(operation_named(self._name), arguments, error)

    def _progress(self, done: int, total: int) -> None:
        self._talk.progress = done, total
        if time.monotonic() - self._talk.heard_at > PATIENCE_SECONDS:
            self._talk.stop.set()

    def _enter(
        self, operation: Operation, arguments: Mapping[str, Any], alone: bool = False
    ) -> Scope:
        """Turn away whoever has proved nothing, before any lock is taken or file is sent."""
        self._operation = self._operation or operation.name
        with self.workspace.ledger.view() as view:
            caller = self.identify(view, None if alone else operation, arguments)
            scope = Scope.of(view.roster, self.workspace.config.graph.groups, caller.name)
            self._oversees = any(view.roster.holds(caller.name, r, EVERY_GROUP) for r in _OVERSEERS)
        if caller.refusal and caller.auth == "failed":
            raise self._held.refusals.refuse(caller.refusal, caller)
        self._known = caller
        return scope

    def identify(
        self, view: View, operation: Operation | None, arguments: Mapping[str, Any]
    ) -> Caller:
        """Raises `ProofWanted` if the client has yet to sign a challenge."""
        return self._login.identify(view, operation, arguments)

    def before(self, operation: Operation, arguments: Mapping[str, Any]) -> None:
        """Files are received only from a caller who has the role, and under no lock."""
        scope = self._enter(operation, arguments)
        if self._staging.given and not self._staged:
            self._staged = True
            try:
                if denial := scope.lacking(operation.needs, named_groups(operation, arguments)):
                    raise denial
                if not self._held.carrying.acquire(blocking=False):
                    raise TimedOut("the service is busy with other clients' files; try again")
                self._ending.callback(self._held.carrying.release)
                self._staging.receive(self._talk)
            except KgguardError as error:
                self._fault = error
        self._keys.begin()

    def restrict(self, caller: Caller, operation: Operation, request: Request) -> Request:
        """The request with a stand-in for each of the client's paths."""
        if operation.remote.host_only:
            raise wire.host_only()
        if self._fault:
            raise self._fault
        return self._staging.localised(request)

    def _check_up(self, operation: Operation, arguments: Json) -> Json:
        """As on the host, these write nothing, and work where nothing can be written."""
        if self._enter(operation, {}).lacking(ROLES, ()):
            # For its refusal, which is recorded.
            self._gate.run(operation, {})
        if not self._held.examining.acquire(timeout=PATIENCE_SECONDS):
            raise TimedOut("the service is still verifying for another client; try again")
        try:
            return (
                self._doctor(arguments) if operation.name == "doctor" else self._verify(arguments)
            )
        finally:
            self._held.examining.release()

    def _doctor(self, arguments: Json) -> Json:
        from kgguard._features.maintenance.doctor.examine import examine

        # Calling the models costs money, so it is not for everyone to ask for.
        offline = arguments.get("offline") is True or not self._oversees
        checks = examine(self.workspace.config, self.workspace.env, offline)["checks"]
        told = {} if self._oversees else {"detail": _FOR_OVERSEERS}
        return {"checks": [{**each, **told} for each in checks]}

    def _verify(self, arguments: Json) -> Json:
        from kgguard._features.evidence.verifying import verify_workspace

        root = parse_trust_root(str(arguments.get("root")))
        if not arguments.get("own_witnesses"):
            witnesses = tuple(each.vkey for each in self.workspace.config.audit.witnesses)
            root = root.model_copy(update={"witnesses": witnesses or None})
        with TemporaryDirectory(prefix="kgguard-") as folder:
            (trust := Path(folder, "trust.json")).write_bytes(root.encode())
            try:
                found = verify_workspace(self.workspace, trust, None, False)
            except KgguardError as fault:
                if not self._oversees:
                    fault.args = (f"the log does not verify; {_FOR_OVERSEERS}",)
                raise
        return found if self._oversees else {key: found[key] for key in _VERDICT}


def answer(held: Held, arrival: Arrival, talk: Conversation) -> None:
    """Runs in a thread of its own, and always ends the call."""
    try:
        reply = ClientCall(held, arrival, talk).reply()
    except KgguardError as error:
        reply = {"error": {**wire.error_fields(error), "message": _NO_LEDGER}}
    except Exception as cause:
        # Its own message may quote the request.
        why = f"the service met an unexpected {type(cause).__name__}; please report it"
        reply = {"error": wire.error_fields(Failed(why, code="internal"))}
    talk.say(reply)
