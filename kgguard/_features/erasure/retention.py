"""Retention proposes the erasure of what is due. It erases nothing by itself."""

from datetime import datetime, timedelta

from kgguard._change_set import Details
from kgguard._features.erasure.erasure import propose_erasure
from kgguard._features.erasure.plan import ErasurePlan
from kgguard._features.shared.erased_text import ErasedText, wordings_of
from kgguard._features.shared.requests import InGroups
from kgguard._kernel import Call, Json, Outcome, operation
from kgguard._records import Fact
from kgguard._remote import Remote
from kgguard._settings.sections import Retention
from kgguard._store import erasing
from kgguard._store.append import Draft
from kgguard._store.queries.records import Accounted
from kgguard.errors import InvalidInput


class _Retain(InGroups):
    apply: bool = False


def _older(call: Call, moment: datetime | str | None, days: int | None) -> bool:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return days is not None and moment is not None and call.now - moment >= timedelta(days)


def _is_due(call: Call, rule: Retention, fact: Fact, held: Accounted) -> bool:
    """Both periods run from when this ledger learned of it, so back-dating shortens neither."""
    applied = call.records.application(held.first).applied.said.time
    learned = datetime.fromisoformat(held.ended.by.applied.said.time if held.ended else applied)
    ended = fact.ends_at and max(fact.ends_at, learned)
    return _older(call, applied, rule.days) or _older(call, ended, rule.ended_days)


def _waiting(call: Call, group: str) -> str | None:
    for status in ("pending", "approved"):
        for proposal in call.queue.with_status(group, status):
            if proposal.entry.operation == "retention":
                return proposal.id
    return None


def _alone(due: list[Fact], every: list[Fact]) -> list[Fact]:
    """An erasure takes each fact that holds its words, so one that must stay keeps those."""
    while due:
        text, uuids = ErasedText(due), {fact.uuid for fact in due}
        kept = {words for fact in every if fact.uuid not in uuids for words in text.held_by(fact)}
        if not kept:
            break
        due = [fact for fact in due if kept.isdisjoint(wordings_of(fact))]
    return due


def _review(call: Call, group: str, rule: Retention, apply: bool) -> tuple[Json, list[Draft]]:
    facts = [(e.record, e) for e in call.records.changed_since(group) if isinstance(e.record, Fact)]
    due = [fact for fact, held in facts if _is_due(call, rule, fact, held)]
    free = {fact.uuid for fact in due if not erasing.held(call.roster, group, fact.uuid)}
    going = _alone([fact for fact in due if fact.uuid in free], [fact for fact, _ in facts])
    on_hold = erasing.held(call.roster, group)
    plan = ErasurePlan(call, group, going)
    if rule.query_days is not None and not on_hold:
        for seq, item in call.view.stored_of_kind("query"):
            entry = call.view.read(seq)
            if entry.group == group and _older(call, entry.time, rule.query_days):
                plan.take(seq, 0, item)
    row: Json = {
        "group": group,
        "due": [fact.uuid for fact in going],
        "held": [fact.uuid for fact in due if fact.uuid not in free],
        "queries": sum(each.of == "query" for each in plan.erasures),
        "group_on_hold": on_hold,
        "proposed": _waiting(call, group),
    }
    if not apply or not plan.erasures or row["proposed"]:
        return row, [call.draft(group, data={"due": len(going), "dry_run": not apply})]
    details = Details(
        fact_type="action-record",
        reason="The retention period has passed.",
        source="kgguard",
        link="retention",
    )
    outcome = propose_erasure(call, group, plan, details)
    return {**row, "proposed": outcome.result["proposed"]}, list(outcome.drafts)


@operation("retention", "propose", "proposer", _Retain, remote=Remote(proposes=("erase",)))
def retention(call: Call, request: _Retain) -> Outcome:
    """List what has passed its retention period, or propose erasing it."""
    rules = call.workspace.config.retention
    groups = [group for group in call.groups if group in rules]
    if not groups:
        raise InvalidInput(
            "no retention period is set for these groups; add one under `retention` in the "
            "configuration",
            code="no_retention",
        )
    reviewed = [_review(call, group, rules[group], request.apply) for group in groups]
    result = {"applied": request.apply, "groups": [row for row, _ in reviewed]}
    return Outcome(result, [draft for _, drafts in reviewed for draft in drafts])
