"""Filing a batch as one import, or staging it in a snapshot for people to review."""

import shlex
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import orjson

from kgguard._change_set import ChangeSet, Details, Ending
from kgguard._features.documents.ingest.batch import DETAILS, Batch, Work
from kgguard._features.documents.ingest.plan import queued_episodes
from kgguard._features.documents.ingest.report import Report, with_entries
from kgguard._features.evidence.offline import proof_path
from kgguard._features.propose.proposing import Drafted, new_proposal_id, proposed
from kgguard._features.shared import describing
from kgguard._features.shared.outputs import check_output, write_output
from kgguard._features.shared.targets import open_fact
from kgguard._features.transfer.import_signing import own_approval
from kgguard._features.transfer.review_files import approved_path, decisions_path, template
from kgguard._kernel import Call, Json, Outcome
from kgguard._kernel.detect import Scan
from kgguard._kernel.findings import NOTHING
from kgguard._records import RECORD_TYPES, Entity, Episode, Fact, Mention, Record
from kgguard._snapshot import snapshot_lines
from kgguard._store.append import Draft
from kgguard.audit._entry import Entry
from kgguard.errors import InvalidInput


def file_batch(
    work: Work, fail_fast: bool, scan: Scan, report: Report, earlier: dict[str, str], call: Call
) -> Outcome:
    """Propose the work as one import. `earlier` has the UUID of each draft that is filed."""
    (group,) = call.groups
    # Another run may have queued some of them since the plan.
    queued = queued_episodes(call, group) if work.records else set()
    fresh = [(job, triples) for job, triples in work.records if job.uuid not in queued]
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
    filed = _drafts_filed(batch)
    noticed = _contradictions(batch, ChainMap(filed, earlier))
    endings = [_propose_ending(call, batch, row) for row in noticed]

    def recorded(entries: Sequence[Entry]) -> Json:
        earlier.update(filed)
        report.skipped += len(work.records) - len(fresh)
        _count_facts(batch, report)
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
        report.add(receipts=receipts, failed=with_entries(batch.refusals, entries))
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


def _count_facts(batch: Batch, report: Report) -> None:
    for built in batch.of_records:
        report.counts["added"] += built.new_facts
        report.kept_retired += built.kept_retired
    for difference in batch.differences:
        report.add_difference(difference, in_full=False)


def _drafts_filed(batch: Batch) -> dict[str, str]:
    return {draft: uuid for built in batch.taken for draft, uuid in built.drafts.items()}


def _contradictions(batch: Batch, filed: Mapping[str, str]) -> list[Json]:
    """Only a new fact raises one, so a second run does not raise it again."""
    newer = {
        filed[old]: uuid
        for built in batch.taken
        for triple in built.triples
        for old in triple.contradicts
        if (uuid := built.drafts.get(triple.draft, "")) in built.records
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


def check_staging(call: Call, source: Path, output: Path) -> None:
    """Raises InvalidInput unless a snapshot and its decisions may be written at `output`."""
    if len(call.groups) > 1:
        raise InvalidInput("--review-output takes one domain at a time; split the input by domain")
    for path in (output, decisions_path(output)):
        check_output(call.workspace, path)
        if path.resolve() == source.resolve():
            raise InvalidInput("--review-output would overwrite the input; name another file")
    if proof_path(output).exists():
        raise InvalidInput("--review-output names a signed snapshot; name another file")


def stage(
    work: Work, fail_fast: bool, scan: Scan, report: Report, output: Path, call: Call
) -> Outcome:
    """Write what the work would add to a snapshot, with a file for decisions. Nothing lands."""
    (group,) = call.groups
    batch = Batch(call, group, work, fail_fast, scan)
    records = _whole(call, batch)
    about = describing.for_policy("import", ChangeSet(DETAILS, tuple(records)), call.caller.name)
    call.require(group, batch.findings, about)
    header, lines = snapshot_lines(records, groups=[group], provider="ladybug", created_at=call.now)
    digest, counts = orjson.loads(header)["sha256"], describing.by_kind(records)
    nodes = sum(isinstance(each, Entity | Episode) for each in records)
    decisions = decisions_path(output)
    promote = ["kg-ingest", output, "--restore", "--review-decisions", decisions]
    promote += ["--approved-output", approved_path(output), "--group", group, "--apply"]

    def write(entries: Sequence[Entry]) -> Json:
        write_output(output, [header, *lines])
        write_output(decisions, template(records, group, digest, call.now))
        report.add(failed=with_entries(batch.refusals, entries))
        _count_facts(batch, report)
        return {
            "staged": True,
            **report.of_facts(),
            "production_graph_changed": False,
            "domain": group,
            "extracted": len(batch.taken),
            "failed": sorted(report.failed, key=lambda each: each["record"]),
            "invalid": report.invalid,
            "interrupted": report.interrupted,
            "no_facts": [each.job.named() for each in batch.taken if not each.facts],
            "contradictions": _contradictions(batch, _drafts_filed(batch)),
            "flags": list(batch.findings.for_approver()),
            "review_snapshot": {
                "output": str(output),
                "groups": [group],
                "provider": "ladybug",
                "nodes": nodes,
                "edges": len(records) - nodes,
                "by_kind": counts,
                "format_version": 2,
                "sha256": digest,
                "record_count": len(records),
            },
            "review_decisions": {
                "output": str(decisions),
                "facts": counts.get("entity_edge", 0),
                "snapshot_sha256": digest,
            },
            "promote": shlex.join(map(str, promote)),
        }

    # New facts are listed too, so that a later erasure can name this staging.
    listed = [r.uuid for r in records if isinstance(r, Fact) or r.uuid not in batch.records]
    served = call.served({group: listed}, data={"staged": counts})
    return Outcome({}, [*(draft for _, draft in batch.refusals), *served], write)


def _whole(call: Call, batch: Batch) -> list[Record]:
    """The new records, the facts that would end, and as they stand those that the others need."""
    records = dict(batch.records)

    def include(*uuids: str) -> None:
        for uuid in uuids:
            if uuid not in records and (held := call.records.get(uuid, call.groups)):
                records[uuid] = held.record

    # A document's unchanged facts are not for review again.
    for built in batch.of_records:
        include(built.job.uuid, *(each for each in built.facts if each not in built.kept_retired))
    for ending in batch.endings:
        include(ending.uuid)
        times = {"invalid_at": ending.invalid_at or call.now, "expired_at": call.now}
        records[ending.uuid] = records[ending.uuid].model_copy(update=times)
    for edge in list(records.values()):
        if isinstance(edge, Fact | Mention):
            include(edge.source_node_uuid, edge.target_node_uuid)
    kinds = list(RECORD_TYPES)
    return sorted(records.values(), key=lambda each: kinds.index(each.kind))
