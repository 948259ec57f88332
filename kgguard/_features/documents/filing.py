"""Filing a batch as one import, and a model's contradictions as proposals of their own."""

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence

from kgguard._change_set import ChangeSet, Details, Ending
from kgguard._features.documents.admission import queued_episodes
from kgguard._features.documents.batch import DETAILS, Batch, Work
from kgguard._features.documents.report import Report
from kgguard._features.propose.proposing import Drafted, new_proposal_id, proposed
from kgguard._features.shared import describing
from kgguard._features.shared.targets import open_fact
from kgguard._features.transfer.import_signing import own_approval
from kgguard._kernel import Call, Json, Outcome
from kgguard._kernel.detect import Scan
from kgguard._kernel.findings import NOTHING
from kgguard._records import Fact
from kgguard._store.append import Draft
from kgguard.audit._entry import Entry


def file_batch(
    call: Call, work: Work, fail_fast: bool, scan: Scan, report: Report, landed: dict[str, str]
) -> Outcome:
    """`landed` gives the UUID under which each of the model's earlier drafts was filed."""
    (group,) = call.groups
    # Another run may have queued some of them since the survey.
    queued = queued_episodes(call, group) if work.records else set()
    fresh = [(job, claims) for job, claims in work.records if job.uuid not in queued]
    batch = Batch(call, group, Work(fresh, work.revisions), fail_fast, scan)
    change_set, findings = ChangeSet(DETAILS, batch.parts), batch.findings
    call.require(group, findings, describing.for_policy("import", change_set, call.caller.name))
    steps, proposal, status = [], None, "applied"
    if change_set.parts:
        drafted = Drafted(proposal := new_proposal_id(call), group, "import", change_set)
        first = proposed(call, drafted, findings, **_of_versions(batch))
        steps = [first, *own_approval(call, drafted, first, findings)]
        status = "applied" if len(steps) > 1 else "pending"
    elif batch.taken or not batch.refusals:
        steps = [call.draft(group, data={"unchanged": len(work.records) - len(batch.refusals)})]
    filed = drafts_filed(batch)
    noticed = contradictions(batch, ChainMap(filed, landed))
    endings = [_propose_ending(call, batch, row) for row in noticed]

    def recorded(entries: Sequence[Entry]) -> Json:
        landed.update(filed)
        report.skipped += len(work.records) - len(fresh)
        count_facts(batch, report)
        report.flags.update(findings.for_approver())
        report.contradictions += noticed
        shared = {
            "status": status,
            "proposal": proposal,
            "ingested_at": call.now.isoformat(),
            "audit_seq": entries[len(batch.refusals)].seq if steps else None,
        }
        gone = {e.revision.jobs[0] for e in batch.differences if e.revision.about.removed}
        receipts = [
            {**built.receipt(), **shared, **({"removed": True} if built.job in gone else {})}
            for built in batch.taken
        ]
        report.add(receipts=receipts, failed=batch.refusals_at(entries))
        return {}

    refusals = [draft for _, draft in batch.refusals]
    return Outcome({}, [*refusals, *steps, *filter(None, endings)], recorded)


def _of_versions(batch: Batch) -> dict[str, int]:
    """What the entry says of a proposal that holds new versions of documents."""
    totals: Counter[str] = Counter()
    for each in batch.differences:
        totals.update(each.counts(), documents=1)
    if totals:
        # Records may share the proposal.
        totals["added"] += sum(each.new_facts for each in batch.of_records)
    return dict(totals)


def count_facts(batch: Batch, report: Report) -> None:
    for built in batch.of_records:
        report.counts["added"] += built.new_facts
        report.kept_retired += built.kept_retired
    for difference in batch.differences:
        report.add_difference(difference, in_full=False)


def drafts_filed(batch: Batch) -> dict[str, str]:
    return {draft: uuid for built in batch.taken for draft, uuid in built.drafts.items()}


def contradictions(batch: Batch, filed: Mapping[str, str]) -> list[Json]:
    """Only a new fact raises one, so a second run does not raise it again."""
    newer = {
        filed[old]: uuid
        for built in batch.taken
        for claim in built.claims
        for old in claim.contradicts
        if (uuid := built.drafts.get(claim.draft, "")) in built.records
        and filed.get(old, uuid) != uuid
    }
    return [{"fact": new, "contradicts": old, "proposed": None} for old, new in newer.items()]


def _propose_ending(call: Call, batch: Batch, row: Json) -> Draft | None:
    """It is an import, which an operator may propose. Nobody signs for it here."""
    (group,) = call.groups
    old = batch.records.get(row["contradicts"]) or open_fact(call, group, row["contradicts"])
    new = batch.records[row["fact"]]
    if not (isinstance(old, Fact) and isinstance(new, Fact) and call.endings.is_current(new)):
        return None
    why = f"a model found that {new.uuid} contradicts {old.uuid}"
    details = Details(fact_type="action-record", provenance=why, reason=why)
    change_set = ChangeSet(details, (Ending.of(old, successor=new.uuid),))
    about = describing.for_policy("import", change_set, call.caller.name)
    if not call.decide(group, NOTHING, about).allow:
        return None
    row["proposed"] = new_proposal_id(call)
    return proposed(call, Drafted(row["proposed"], group, "import", change_set), NOTHING)
