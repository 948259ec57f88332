"""`kg audit report`: an evidence pack for a period and some groups."""

from pathlib import Path

from kgguard._features.evidence.auditing import Period, audited
from kgguard._features.evidence.log_export import require_entries
from kgguard._features.shared.outputs import check_output
from kgguard._kernel import Call, Outcome, operation
from kgguard._remote import (
    WRITES_OUTPUT,
)


class Report(Period):
    output: Path


@operation("audit_report", "export", "auditor", Report, exclusive=True, remote=WRITES_OUTPUT)
def audit_report(call: Call, request: Report) -> Outcome:
    from kgguard._features.evidence.packing import pack

    check_output(call.workspace, request.output)
    wanted = audited(call, request)
    require_entries(call.view, wanted)
    return pack(call, wanted, request.output)
