"""Asking what the gate would say to proposals, without queuing or keeping them."""

from collections import Counter
from pathlib import Path
from typing import Any

from kgguard._features.propose.proposing import Propose, draft_proposal, propose, screen
from kgguard._files import json_lines, read_text, shown
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._kernel.admission import admit
from kgguard._kernel.detect import Detector
from kgguard._limits import CHECK_FILE_BYTES
from kgguard._policy.faults import FAULTS
from kgguard._remote import (
    FileArgument,
    Remote,
)
from kgguard.errors import InvalidInput, KgguardError


class _Check(Request):
    file: Path | None = None
    proposals: tuple[dict[str, Any], ...] = ()


@operation(
    "policy_check",
    "check",
    "proposer",
    _Check,
    screens_itself=("proposals",),
    remote=Remote({"file": FileArgument("the file of proposals", ("",), (), CHECK_FILE_BYTES)}),
)
def policy_check(call: Call, request: _Check) -> Outcome:
    """Say what the gate would answer to each of some proposals, and queue none."""
    rows = list(request.proposals)
    if request.file:
        text = read_text(request.file, CHECK_FILE_BYTES, "the file of proposals")
        rows += [row for _, row in json_lines(text, shown(request.file))]
    if not rows:
        raise InvalidInput('there is nothing to check; give lines of {"group": …, "fact": …}')
    detectors: dict[str, Detector] = {}
    results = [_check(call, row, detectors) for row in rows]
    exits: dict[str | None, Counter[str]] = {group: Counter() for group in call.groups}
    for row, result in zip(rows, results, strict=True):
        # Rows that name no group of the caller's are counted too, in an entry with no group.
        group = row["group"] if row.get("group") in call.groups else None
        exits.setdefault(group, Counter())[str(result["exit"])] += 1
    drafts = [call.draft(group, data={"exits": counts}) for group, counts in exits.items()]
    return Outcome({"results": results}, drafts)


def _check(call: Call, row: Json, detectors: dict[str, Detector]) -> Json:
    """The very steps of `propose`, stopped before anything is recorded."""
    trial = call.trial(propose)
    try:
        request = admit(trial, {k: v for k, v in row.items() if k in Propose.model_fields})
        assert isinstance(request, Propose)
        if request.group not in detectors:
            detectors[request.group] = Detector(call.view, request.group)
        findings = screen(trial, draft_proposal(trial, request), detectors[request.group])
    except KgguardError as error:
        # The policy gave no answer for this row, so there is none to report.
        if error.code in FAULTS:
            raise
        reasons = list(trial.reasons or [error.code])
        return {"exit": error.exit_code, "reasons": reasons, "flags": [], "error": str(error)}
    return {"exit": 0, "reasons": [], "flags": list(findings.for_approver())}
