"""Writing what an ingest would add to a snapshot, for people to review. Nothing lands."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import orjson

from kgguard._change_set import ChangeSet
from kgguard._features.documents.batch import DETAILS, Batch, Work
from kgguard._features.documents.filing import contradictions, count_facts, drafts_filed
from kgguard._features.documents.report import Report
from kgguard._features.evidence.outside import proof_path
from kgguard._features.shared import describing
from kgguard._features.shared.outputs import check_output, write_output
from kgguard._features.transfer.review_files import approved_path, decisions_path, template
from kgguard._kernel import Call, Json, Outcome
from kgguard._kernel.detect import Scan
from kgguard._records import RECORD_TYPES, Entity, Episode, Fact, Mention, Record
from kgguard._snapshot import snapshot_lines
from kgguard.audit._entry import Entry
from kgguard.errors import InvalidInput


def check_staging(call: Call, source: Path, output: Path) -> None:
    if len(call.groups) > 1:
        raise InvalidInput("--review-output takes one domain at a time; split the input by domain")
    for path in (output, decisions_path(output)):
        check_output(call.workspace, path)
        if path.resolve() == source.resolve():
            raise InvalidInput("--review-output would overwrite the input; name another file")
    if proof_path(output).exists():
        raise InvalidInput("--review-output names a signed snapshot; name another file")


def stage(
    call: Call, work: Work, fail_fast: bool, scan: Scan, report: Report, output: Path
) -> Outcome:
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
        report.add(failed=batch.refusals_at(entries))
        count_facts(batch, report)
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
            "contradictions": contradictions(batch, drafts_filed(batch)),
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
