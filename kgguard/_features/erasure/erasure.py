"""Erasure: proposed, approved and drained like a fact."""

from collections.abc import Iterable

from kgguard._change_set import ChangeSet, Details, Erasure
from kgguard._features.erasure.leftovers.traces import Digests, Wording
from kgguard._features.erasure.plan import ErasurePlan
from kgguard._features.evidence import exposure
from kgguard._features.propose.proposing import Drafted, new_proposal_id, queue_drafted
from kgguard._features.shared import permissions
from kgguard._features.shared.erased_text import ErasedText
from kgguard._features.shared.requests import Ids, Name, NonNegative, Reason, Text
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._quotes import words_of
from kgguard._records import Fact
from kgguard._remote import Remote
from kgguard._store import erasing
from kgguard._store.queries.queue import Proposal
from kgguard.audit._entry import Entry
from kgguard.errors import Denied, Failed, InvalidInput

UNREACHED = (
    "erasure cannot reach the files under `exports` that are kept outside the workspace, or copies "
    "already served"
)


class _Erase(Request):
    group: str
    reason: Reason
    edges: Ids = ()
    proposal: Name = ""
    entry: NonNegative | None = None
    source: Text = ""
    link: Text = ""


def _nothing(what: str, group: str) -> InvalidInput:
    return InvalidInput(
        f"{what} holds no text in {group}, or it is already erased; check it with `kg audit log`",
        code="nothing_to_erase",
    )


def _of_facts(call: Call, group: str, uuids: tuple[str, ...]) -> ErasurePlan:
    facts = []
    for uuid in uuids:
        held = call.records.get(uuid, [group])
        if held is None or not isinstance(held.record, Fact):
            raise _nothing(f"the fact {uuid}", group)
        facts.append(held.record)
    return ErasurePlan(call, group, facts)


def _of_entry(call: Call, group: str, entry: Entry) -> ErasurePlan:
    facts = call.queue.change_set(entry).facts if entry.meaning == "proposed" else []
    plan = ErasurePlan(call, group, facts)
    items = call.view.items(entry) if entry.content else []
    for index, item in enumerate(items):
        if item.kind in ("details", "reason"):
            plan.take(entry.seq, index, item)
        elif item.kind == "query" and not item.erased:
            copies = call.view.stored_of_kind("query")
            plan.take_queries((seq, copy) for seq, copy in copies if copy.body == item.body)
    return plan


def _plan(call: Call, request: _Erase) -> ErasurePlan:
    group, seq = request.group, request.entry
    if sum(map(bool, (request.edges, request.proposal, seq is not None))) != 1:
        raise InvalidInput(
            "name what to erase with one of --edge UUID, --proposal ID or --entry SEQ"
        )
    if request.edges:
        return _of_facts(call, group, request.edges)
    if seq is None:
        proposal = call.queue.get(request.proposal, [group])
        what, entry = "that proposal", proposal and proposal.entry
    else:
        what, entry = f"entry {seq}", call.view.entry(seq) if seq < call.view.head.size else None
    plan = _of_entry(call, group, entry) if entry and entry.group == group else None
    if plan is None or not plan.erasures:
        raise _nothing(what, group)
    return plan


def refuse_if_held(call: Call, group: str, erasures: tuple[Erasure, ...] = ()) -> None:
    """Raise `legal_hold` if a hold covers the group, or a record to be erased."""
    records = ("", *(each.record for each in erasures))
    if any(erasing.held(call.roster, group, record) for record in records):
        raise Denied(
            f"a legal hold in {group} covers this; an admin must run `kg hold release` first",
            code="legal_hold",
        )


def propose_erasure(call: Call, group: str, plan: ErasurePlan, details: Details) -> Outcome:
    """Queue the plan as a proposal. Its reason must not quote the text."""
    change_set = ChangeSet(details, tuple(plan.replacements), erasures=tuple(plan.erasures))
    refuse_if_held(call, group, change_set.erasures)
    if plan.quotes.within(details.reason, details.source, details.link):
        raise InvalidInput("the reason is kept, so it must not quote what is erased; reword it")
    outcome = queue_drafted(call, Drafted(new_proposal_id(call), group, "erase", change_set))
    # Which other facts quote it is for those who may read them.
    quoted = plan.still_quoted if call.trial(permissions.ASK).decide(group).allow else []
    outcome.result.update(_summary(change_set), still_quoted_in=quoted)
    return outcome


@operation(
    "erase",
    "propose",
    "proposer",
    _Erase,
    group_argument="group",
    remote=Remote(proposes=("erase",)),
)
def erase(call: Call, request: _Erase) -> Outcome:
    """Propose erasing the text of some facts, of a proposal or of an entry, with its copies."""
    refuse_if_held(call, request.group)
    details = Details(
        fact_type="action-record", reason=request.reason, source=request.source, link=request.link
    )
    return propose_erasure(call, request.group, _plan(call, request), details)


def _facts(erasures: tuple[Erasure, ...]) -> list[Erasure]:
    return [each for each in erasures if each.whole and each.of == "entity_edge"]


def _summary(change_set: ChangeSet) -> Json:
    return {
        "edges": change_set.erased_facts,
        "dependents": [each.record for each in _facts(change_set.erasures) if each.dependent],
        "items": len(change_set.erasures),
        "rewritten": [part.uuid for part in change_set.parts],
    }


def texts_to_erase(call: Call, change_set: ChangeSet) -> list[str]:
    """The facts among them, for the approver to see."""
    return list(dict.fromkeys(fact.fact for fact in _stored_facts(call, change_set.erasures)))


def _stored_facts(call: Call, erasures: Iterable[Erasure]) -> list[Fact]:
    items = (
        call.view.item(call.view.entry(each.seq), each.item)
        for each in erasures
        if each.of == "entity_edge"
    )
    return [Fact.model_validate_json(item.body) for item in items if not item.erased]


def sweep(call: Call, proposal: Proposal, change_set: ChangeSet) -> list[Erasure]:
    """Copies made since the erasure was proposed, such as the approver's own search for it."""
    refuse_if_held(call, proposal.group, change_set.erasures)
    named = _stored_facts(call, (each for each in change_set.erasures if not each.dependent))
    plan = ErasurePlan(call, proposal.group, named)
    removed = {each for each in change_set.erasures if each.whole}
    same_parts = set(map(repr, change_set.parts)) == set(map(repr, plan.replacements))
    if removed != {e for e in plan.erasures if e.whole} or not same_parts:
        raise Failed(
            f"the facts around {proposal.id} have changed since it was made; reject it, and "
            "propose the erasure again",
            code="conflict",
        )
    approved = {each.uuid for each in change_set.erasures}
    return [e for e in plan.erasures if e.uuid not in approved and e.seq != proposal.entry.seq]


def wordings(call: Call, group: str, change_set: ChangeSet) -> list[Wording]:
    """What a copy can be known by, once the text has gone."""
    view, digests = call.view, Digests(call.view)
    facts = _stored_facts(call, (each for each in change_set.erasures if not each.dependent))
    found = [digests.wording(group, words) for words in ErasedText(facts).wordings]
    for each in change_set.erasures:
        if each.of in ("query", "reason"):
            item = view.item(view.entry(each.seq), each.item)
            # A query is often part of some fact that stays.
            if not item.erased and (words := words_of(item.body.decode(errors="replace"))):
                found.append(digests.wording(group, words, whole=True))
    return sorted(set(found))


def report(call: Call, group: str, change_set: ChangeSet) -> Json:
    """Who already has the text, and so must be asked to erase their own copy."""
    subjects = [
        exposure.Subject(e.record, group, e.since or 0, e.episodes)
        for e in _facts(change_set.erasures)
    ]
    reads = {each["seq"]: each for one in subjects for each in exposure.reads(call, one)}
    facts = {each.record for each in change_set.erasures if each.of == "entity_edge"}
    stored = min((each.seq for each in change_set.erasures), default=call.view.head.size)
    files = {seq: each for seq, each in reads.items() if each["through"] in exposure.FILES}
    readers = {each["principal"] for seq, each in reads.items() if seq not in files}
    files |= {each["seq"]: each for each in exposure.files(call, group, facts, stored)}
    return {
        "erased": [each.uuid for each in subjects],
        "readers": sorted(readers),
        "exports": [files[seq] for seq in sorted(files)],
        "note": UNREACHED,
    }
