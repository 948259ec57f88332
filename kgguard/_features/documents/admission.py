"""What the survey of records and the survey of documents share: the policy, and its refusals."""

from kgguard._change_set import ChangeSet
from kgguard._features.documents.batch import DETAILS
from kgguard._features.documents.difference import Comparison
from kgguard._features.documents.jobs import Job
from kgguard._features.documents.report import Report, refused
from kgguard._features.shared import describing
from kgguard._features.shared.content_ids import ContentIds
from kgguard._features.transfer.import_signing import may_sign_alone
from kgguard._kernel import Call, Json
from kgguard._kernel.detect import Detector, cached_scan
from kgguard._kernel.findings import NOTHING, Findings, refusal
from kgguard._policy.rego import Decision
from kgguard._store.append import Draft
from kgguard.errors import KgguardError


class Admission:
    """For the groups of one call. `found` is what the detectors found in each episode."""

    def __init__(self, call: Call, report: Report) -> None:
        self.call, self.report = call, report
        self.scan = cached_scan()
        self.found: dict[str, Findings] = {}
        self.refusals: list[tuple[Json, Draft]] = []
        self._decided: dict[tuple[str, Findings], Decision] = {}
        nothing, groups = ChangeSet(DETAILS, ()), call.groups
        self._about = describing.for_policy("import", nothing, call.caller.name)
        for group in groups:
            # What the policy refuses whatever the input holds is refused as a whole.
            call.require(group, NOTHING, self._about)
        self.signs_alone = {g: may_sign_alone(call, g, nothing, NOTHING) for g in groups}
        self.ids = {group: ContentIds(call, group) for group in groups}
        self.detectors = {g: Detector(call.view, g, scan=self.scan) for g in groups}
        self.comparisons = {g: Comparison(call, g, self.ids[g]) for g in groups}

    def allows(self, group: str, found: Findings) -> bool:
        if (group, found) not in self._decided:
            self._decided[group, found] = self.call.decide(group, found, self._about)
        return self._decided[group, found].allow

    def refuse(self, job: Job, found: Findings, **more: object) -> KgguardError:
        """For findings that the policy does not allow. It is asked again, for the entry."""
        reasons = self.call.decide(job.group, found, self._about).reasons
        error = refusal(reasons, found, quote=False)
        self.fail(job, error, reasons, **more)
        return error

    def fail(
        self, job: Job, error: KgguardError, reasons: tuple[str, ...] = (), **more: object
    ) -> None:
        row, draft = refused(self.call, job, error, reasons)
        self.refusals.append(({**row, **more}, draft))

    def next_job(self, place: str, group: str) -> Job:
        self.report.total += 1
        return Job(self.report.total, place, group)


def queued_episodes(call: Call, group: str) -> set[str]:
    """Those in the imports that wait for approval or for a drain."""
    waiting = [*call.queue.filed(group, "pending"), *call.queue.filed(group, "approved")]
    proposals = (call.queue.get(each, [group]) for _, each in waiting)
    return {
        item.id
        for proposal in proposals
        if proposal and proposal.kind == "import" and not proposal.closed_by
        for item in call.view.items(proposal.entry)
        if item.kind == "episodic_node"
    }
