"""The gate for one client's call. It is the pipeline, with keys and files that are far away."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kgguard._client import wire
from kgguard._client.carried import is_host_only
from kgguard._client.evidence import item_rows
from kgguard._client.wire import Json
from kgguard._gate.call import Call
from kgguard._gate.identity import Caller
from kgguard._gate.pipeline import Gate
from kgguard._gate.registry import Operation, Outcome
from kgguard._gate.requests import Request
from kgguard._gate.scope import Reach, named_groups
from kgguard._gate.site import Site
from kgguard._service.conversation import PATIENCE_SECONDS, Conversation
from kgguard._service.holder import ClientKeys, KeyWanted, head_of
from kgguard._service.logins import Arrival, Challenges, ClientIdentity, ProofWanted, ServiceDoor
from kgguard._service.separation import exposure
from kgguard._service.staging import Staging
from kgguard._store.queue import Queue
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

    site: Site
    door: ServiceDoor
    challenges: Challenges = field(default_factory=Challenges)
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


class Visit(Gate):
    def __init__(self, held: Held, arrival: Arrival, talk: Conversation) -> None:
        opening, settings = arrival.opening, held.site.config.service
        super().__init__(held.site, None, opening.via, opening.use_only_key)
        self._held, self._opening, self._talk = held, opening, talk
        self._keys = ClientKeys(talk, opening, settings.signing_seconds)
        self._identity = ClientIdentity(arrival, held.challenges, self._keys)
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
        with self.site.ledger.view() as view:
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
        with self.site.ledger.view() as view:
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
        if assessed and exposure(self.site.config, self.site.home) is None:
            reply["holder"] = wire.this_user()
        return reply

    def _result(self) -> Json:
        method, arguments = self._opening.method, self._opening.arguments
        if method == "call":
            return self.call(self._name, arguments)
        if method == "ingest":
            from kgguard._features.documents.run import Watch, ingest

            return ingest(self, arguments, Watch(self._talk.stop, self._progress))
        if method == "login":
            self._enter(replace(_CHECKUPS["doctor"], name="login"), {}, alone=True)
            return {}
        if method in _CHECKUPS:
            return self._check_up(_CHECKUPS[method], arguments)
        code = "malformed" if method == "refuse" else "too_large"
        return self.refuse(self._name, arguments, InvalidInput(str(self._opening.why), code=code))

    def _progress(self, done: int, total: int) -> None:
        self._talk.progress = done, total
        if time.monotonic() - self._talk.heard_at > PATIENCE_SECONDS:
            self._talk.stop.set()

    def _enter(
        self, operation: Operation, arguments: Mapping[str, Any], alone: bool = False
    ) -> Reach:
        """Turn away whoever has proved nothing, before any lock is taken or file is sent."""
        self._operation = self._operation or operation.name
        with self.site.ledger.view() as view:
            caller = self._named(view) if alone else self._caller(view, operation, arguments)
            reach = Reach.of(view.roster, self.site.config.graph.groups, caller.name)
            self._oversees = any(view.roster.holds(caller.name, r, EVERY_GROUP) for r in _OVERSEERS)
        if caller.refusal and caller.auth == "failed":
            raise self._held.door.refuse(caller.refusal, caller)
        self._known = caller
        return reach

    def run(self, operation: Operation, arguments: Mapping[str, Any]) -> Json:
        reach = self._enter(operation, arguments)
        if self._staging.given and not self._staged:
            self._staged = True
            try:
                if denial := reach.lacking(operation.needs, named_groups(operation, arguments)):
                    raise denial
                if not self._held.carrying.acquire(blocking=False):
                    raise TimedOut("the service is busy with other clients' files; try again")
                self._ending.callback(self._held.carrying.release)
                self._staging.receive(self._talk)
            except KgguardError as error:
                self._fault = error
        self._keys.begin()
        return super().run(operation, arguments)

    def _admit(self, call: Call, arguments: Mapping[str, Any]) -> Request:
        request = super()._admit(call, arguments)
        if is_host_only(call.operation.name):
            raise wire.host_only()
        if self._fault:
            raise self._fault
        return self._staging.localised(request)

    def _check_up(self, operation: Operation, arguments: Json) -> Json:
        """As on the host, these write nothing, and work where nothing can be written."""
        if self._enter(operation, {}).lacking(ROLES, ()):
            # For its refusal, which is recorded.
            self.run(operation, {})
        if not self._held.examining.acquire(timeout=PATIENCE_SECONDS):
            raise TimedOut("the service is still verifying for another client; try again")
        try:
            return (
                self._doctor(arguments) if operation.name == "doctor" else self._verify(arguments)
            )
        finally:
            self._held.examining.release()

    def _doctor(self, arguments: Json) -> Json:
        from kgguard._gate.doctor import examine

        # Calling the models costs money, so it is not for everyone to ask for.
        offline = arguments.get("offline") is True or not self._oversees
        checks = examine(self.site.config, self.site.env, offline)["checks"]
        told = {} if self._oversees else {"detail": _FOR_OVERSEERS}
        return {"checks": [{**each, **told} for each in checks]}

    def _verify(self, arguments: Json) -> Json:
        from kgguard._gate.verifying import verify_workspace

        root = parse_trust_root(str(arguments.get("root")))
        if not arguments.get("own_witnesses"):
            witnesses = tuple(each.vkey for each in self.site.config.audit.witnesses)
            root = root.model_copy(update={"witnesses": witnesses or None})
        with TemporaryDirectory(prefix="kgguard-") as folder:
            (trust := Path(folder, "trust.json")).write_bytes(root.encode())
            try:
                found = verify_workspace(self.site, trust, None, False)
            except KgguardError as fault:
                if not self._oversees:
                    fault.args = (f"the log does not verify; {_FOR_OVERSEERS}",)
                raise
        return found if self._oversees else {key: found[key] for key in _VERDICT}


def answer(held: Held, arrival: Arrival, talk: Conversation) -> None:
    """Runs in a thread of its own, and always ends the call."""
    try:
        reply = Visit(held, arrival, talk).reply()
    except KgguardError as error:
        reply = {"error": {**wire.error_fields(error), "message": _NO_LEDGER}}
    except Exception as cause:
        # Its own message may quote the request.
        why = f"the service met an unexpected {type(cause).__name__}; please report it"
        reply = {"error": wire.error_fields(Failed(why, code="internal"))}
    talk.say(reply)
