"""Legal holds, which block erasure and retention until an admin releases them."""

from kgguard._features.admin.principals import administer
from kgguard._features.shared.requests import Id, InGroups, Reason
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._records import Fact
from kgguard._remote import (
    ADMINISTERS,
)
from kgguard.audit._changes import Hold, Release
from kgguard.audit._roster import LegalHold
from kgguard.errors import InvalidInput, NotFound


class HoldChange(Request):
    group: str
    reason: Reason
    edge: Id | None = None


def _signed(call: Call, request: HoldChange, change: Hold | Release) -> Outcome:
    _, draft = administer(call, [change], call.seal([("reason", "", request.reason.encode())]))
    result = {"group": request.group, "edge": request.edge, "held": isinstance(change, Hold)}
    return Outcome(result, [draft], lambda entries: {"audit_seq": entries[0].seq})


@operation(
    "hold_add",
    "hold",
    "admin",
    HoldChange,
    group_argument="group",
    exclusive=True,
    remote=ADMINISTERS,
)
def add(call: Call, request: HoldChange) -> Outcome:
    group, edge = request.group, request.edge
    found = call.records.get(edge, [group]) if edge else None
    if edge and not (found and isinstance(found.record, Fact)):
        raise NotFound(f"{group} holds no fact with that UUID; `kg ask --history` shows them")
    if (group, edge) in call.roster.legal_holds:
        raise InvalidInput("that is already on hold; see `kg hold list`")
    return _signed(call, request, Hold(op="hold", group=group, fact=edge))


@operation(
    "hold_release",
    "hold",
    "admin",
    HoldChange,
    group_argument="group",
    exclusive=True,
    remote=ADMINISTERS,
)
def release(call: Call, request: HoldChange) -> Outcome:
    if (request.group, request.edge) not in call.roster.legal_holds:
        raise NotFound("there is no such hold; see `kg hold list`")
    return _signed(call, request, Release(op="release", group=request.group, fact=request.edge))


def _described(call: Call, hold: LegalHold) -> Json:
    entry = call.view.entry(hold.seq)
    # One that was carried over a rollback left its reason in the abandoned ledger.
    placed = entry.operation == "hold_add"
    return {
        "group": hold.group,
        "edge": hold.fact,
        "principal": entry.principal,
        "time": entry.said.time,
        "seq": entry.seq,
        "reason": call.view.item(entry, 0).body.decode(errors="replace") if placed else "",
    }


@operation("hold_list", "audit", ("admin", "auditor", "operator"), InGroups)
def list_holds(call: Call, request: InGroups) -> Outcome:
    holds = [
        _described(call, h) for h in call.roster.legal_holds.values() if h.group in call.groups
    ]
    return Outcome({"holds": holds}, [call.draft(group) for group in call.groups])
