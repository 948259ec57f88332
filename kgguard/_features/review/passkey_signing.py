"""Signing steps with a passkey: the operation runs once to word them, and again to record them.

Both runs are the ordinary operation with its signatures left blank, so they make its every check.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from kgguard._auth.passkeys import ceremony
from kgguard._features.admin.passkeys import SCREENED_LATER, Answer
from kgguard._features.review import deciding, draining
from kgguard._features.review.reviewing import open_proposal
from kgguard._kernel import Call, Json, Operation, Outcome
from kgguard._kernel.gate import Gate
from kgguard._projections.projections import projections_of
from kgguard._store.append import Draft
from kgguard.audit import _passkey
from kgguard.audit._entry import Entry
from kgguard.errors import Denied, InvalidInput, NotFound

_OPERATIONS = {"approved": deciding.approve, "rejected": deciding.reject, "applied": draining.apply}


class _Prepare(deciding.Decide):
    meaning: Literal["approved", "rejected", "applied"]
    shown: dict[str, str]
    origin: ceremony.Origin
    ends_nothing: bool = False


@dataclass(frozen=True)
class _Prepared:
    request: _Prepare
    roster: str
    steps: tuple[Draft, ...]

    def challenge(self) -> tuple[bytes, list[_passkey.Place | None]]:
        return _passkey.challenge([e.statement.encode() for e in self.steps if e.statement])


def prepare(gate: Gate, arguments: Mapping[str, Any]) -> Json:
    """Word the statements, and return the challenge that one touch of a passkey signs."""
    meant = _operation(arguments.get("meaning"))
    return gate.run(replace(meant, request=_Prepare, handler=_prepare, exclusive=False), arguments)


def decide(gate: Gate, arguments: Mapping[str, Any]) -> Json:
    """Record the prepared statements under the passkey's answer, if nothing has changed."""
    held = ceremony.tickets(gate.workspace).peek(arguments.get("ticket"))
    meant = _operation(held.request.meaning if isinstance(held, _Prepared) else None)
    answered = replace(meant, request=Answer, handler=_decide, screens_itself=SCREENED_LATER)
    return gate.run(answered, arguments)


def _operation(meaning: object) -> Operation:
    return _OPERATIONS.get(str(meaning), deciding.approve)


def _unsigned(call: Call, request: _Prepare) -> Outcome:
    call.signs_later = True
    given = request.model_dump(include={"ids", "shown", "reason"})
    if request.meaning == "approved":
        return deciding.approve.handler(
            call, deciding.Approve(**given, ends_nothing=request.ends_nothing)
        )
    if request.meaning == "rejected":
        return deciding.reject.handler(call, deciding.Reject(**given))
    # Each application is checked against what the one before it left.
    if len(request.ids) > 1 or request.reason:
        raise InvalidInput("a passkey applies one proposal at a time, and takes no reason")
    projections_of(call.workspace).require_live_embedder()
    outcome = draining.apply.handler(call, draining.Apply(id=request.ids[0]))
    if "error" in outcome.result:
        raise Denied("its approvals no longer make a quorum; approve it again", code="no_quorum")
    if proposal := open_proposal(call, request.ids[0]):
        deciding.require_shown(proposal, request.shown)
    return outcome


def _prepare(call: Call, request: _Prepare) -> Outcome:
    name, origin = call.caller.name, request.origin
    drafts = _unsigned(call, request).drafts
    allowed = call.roster.passkeys_of(name, ceremony.rp_id(origin))
    if not allowed:
        raise Denied(
            f"{name} has no passkey for this address; register one in the console, and have an "
            "admin run `kg passkey add`",
            code="no_passkey",
        )
    steps = tuple(draft for draft in drafts if draft.statement)
    if not steps:
        raise NotFound(
            "none of those proposals is waiting for your signature; look at the queue again",
            code="nothing_to_sign",
        )
    prepared = _Prepared(request, call.roster.hash, steps)
    ids: dict[str, list[str]] = {}
    for step in steps:
        ids.setdefault(step.group or "", []).append(_proposal(step))
    # Nothing is decided yet, so these must not be counted among approvals or rejections.
    noted = call.served(
        ids,
        action="passkey",
        operation="prepare_decision",
        input=None,
        data={"meaning": request.meaning},
    )
    return Outcome(
        {"options": ceremony.request_options(prepared.challenge()[0], origin, allowed)},
        [*noted, *(draft for draft in drafts if draft.outcome != "allow")],
        lambda _: {"ticket": ceremony.tickets(call.workspace).issue(name, prepared)},
    )


def _decide(call: Call, answer: Answer) -> Outcome:
    name = call.caller.name
    prepared = ceremony.tickets(call.workspace).take(name, answer.ticket, _Prepared)
    if prepared.roster != call.roster.hash:
        raise _try_again("the roster or the policy")
    key = ceremony.named(answer.credential, call.roster.passkeys_of(name)).key
    challenge, places = prepared.challenge()
    assertion = ceremony.asserted(answer.credential, key, challenge, prepared.request.origin)
    signed = {_proposal(s): (s, place) for s, place in zip(prepared.steps, places, strict=True)}

    def sign(fresh: Draft) -> Draft:
        step, place = signed.get(_proposal(fresh), (None, None))
        if step is None or _substance(step) != _substance(fresh):
            raise _try_again("a proposal")
        signature = assertion.model_copy(update={"batch": place}).encode().decode()
        said, content = step.statement, step.content
        return replace(fresh, auth="passkey", statement=said, content=content, signature=signature)

    outcome = _unsigned(call, prepared.request)
    drafts = [sign(draft) if draft.statement else draft for draft in outcome.drafts]

    def project(entries: list[Entry]) -> Json:
        return {"audit_seq": entries[0].seq, **draining.project(call.workspace)}

    return Outcome(outcome.result, drafts, project if outcome.act else None, outcome.prepare)


def _proposal(step: Draft) -> str:
    return (step.statement and step.statement.proposal) or ""


def _substance(step: Draft) -> object:
    """All of a step but its time, the checkpoint seen, and its salts."""
    said = step.statement and step.statement.model_dump(exclude={"time", "checkpoint", "content"})
    return said, [(i.kind, i.id, i.body) for i in (step.content.items if step.content else ())]


def _try_again(what: str) -> InvalidInput:
    return InvalidInput(
        f"{what} changed while you were signing, so nothing was signed; try again", code="try_again"
    )
