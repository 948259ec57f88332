"""An ingest that writes: a series of calls through the gate, with models asked between them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from kgguard._change_set import ChangeSet
from kgguard._features.documents.batch import DETAILS, Work
from kgguard._features.documents.claims import ByModel, Claim, Stopped, by_rule
from kgguard._features.documents.difference import Revision
from kgguard._features.documents.filing import file_batch
from kgguard._features.documents.inputs import Status
from kgguard._features.documents.jobs import Job
from kgguard._features.documents.operations import Ingest, dry_run
from kgguard._features.documents.report import failure
from kgguard._features.documents.staging import check_staging, stage
from kgguard._features.documents.survey import Survey
from kgguard._features.review.draining import project
from kgguard._features.shared import describing
from kgguard._graph.embedder import builtin_embedder
from kgguard._graph.extraction import Extractor, TransientModelError
from kgguard._kernel import Call, Json, Outcome, Request
from kgguard._kernel.gate import Gate
from kgguard.errors import (
    CarriesSecret,
    Denied,
    Failed,
    InvalidInput,
    KgguardError,
    NotAtomic,
    ResemblesRejection,
    TimedOut,
)

# Enough to share the cost of a commit, and few enough that the change lock is soon free again.
_CLAIMS_PER_BATCH = 2_000
# Any other, such as an unwritable log, ends the run.
_ISOLATED = (Denied, Failed, InvalidInput, TimedOut, NotAtomic, ResemblesRejection, CarriesSecret)


class _Writing(Ingest):
    apply: bool = False
    review_output: Path | None = None


class _Step(Request):
    domain: str


@dataclass(frozen=True)
class Watch:
    """`progress` is told how many episodes are done, and of how many."""

    stop: Event
    progress: Callable[[int, int], None]
    status: Status = lambda text: None


def ingest(gate: Gate, arguments: Mapping[str, Any], watch: Watch) -> Json:
    runs: list[_Run] = []

    def begin(call: Call, request: _Writing) -> Outcome:
        output = request.review_output
        if output and request.apply:
            raise InvalidInput("--review-output writes no graph, so it does not go with --apply")
        survey = Survey(call, request, output is not None, watch.status)
        if output:
            check_staging(call, request.file, output)
        elif request.apply:
            survey.report.folder = call.workspace.folder
        else:
            return survey.dry_run()
        runs[:] = [_Run(gate, request, survey, watch)]
        return survey.outcome({"staging": True} if output else {})

    first = gate.run(replace(dry_run, request=_Writing, handler=begin), arguments)
    if not runs:
        return first
    # The run is let go first, since updating the graph takes more memory than anything before it.
    result = {**runs.pop().finish(), **first}
    if any(each["status"] == "applied" for each in result.get("receipts", ())):
        watch.status("Updating the graph and the search index")
        result["warnings"] += project(gate.workspace).get("warnings", [])
    return result


class _Run:
    def __init__(self, gate: Gate, request: _Writing, survey: Survey, watch: Watch) -> None:
        self._gate = gate
        self._workspace = gate.workspace
        self._request = request
        self._survey = survey
        self._report = survey.report
        self._watch = watch
        self._has_model = bool(gate.workspace.config.llm.api_url)
        self._admission = survey.admission
        self._models = ExitStack()
        self._model: ByModel | None = None
        self._done = self._total = 0
        self._waiting: dict[str, Work] = defaultdict(Work)
        self._landed: dict[str, str] = {}

    def finish(self) -> Json:
        request, report = self._request, self._report
        sizes: dict[str, int] = defaultdict(int)
        for group, size in self._read():
            sizes[group] += size
            # What a model drafted was costly, so it lands at once. What needs another person's
            # signature is gathered, so that they have one proposal to read.
            due = self._has_model or sizes[group] >= _CLAIMS_PER_BATCH
            if due and request.apply and self._admission.signs_alone[group]:
                sizes[group] = 0
                self._file(group)
        if output := request.review_output:
            (group,) = self._survey.groups
            work, scan, to = self._waiting[group], self._admission.scan, output.absolute()
            return self._step(group, lambda c: stage(c, work, request.fail_fast, scan, report, to))
        for group in list(self._waiting):
            self._file(group)
        return report.result(apply=True)

    def _read(self) -> Iterator[tuple[str, int]]:
        """Adds each record and document to those waiting, and yields its group and its size."""
        survey, report = self._survey, self._report
        units: list[Job | Revision] = [*survey.jobs, *survey.revisions]
        self._total = len(survey.jobs) + sum(len(each.jobs) for each in survey.revisions)
        failed_before = len(report.failed)
        with self._models:
            for unit in units:
                if self._request.fail_fast and len(report.failed) > failed_before:
                    return
                try:
                    size = self._record(unit) if isinstance(unit, Job) else self._document(unit)
                except Stopped:
                    report.interrupted = True
                    return
                if size:
                    yield unit.group, size
            self._watch.progress(self._total, self._total)

    def _record(self, job: Job) -> int:
        self._begin(job)
        claims = self._drafts(job) if self._has_model else list(map(by_rule, job.passages))
        if claims is None:
            return 0
        self._waiting[job.group].records.append((job, claims))
        return len(claims) + 1

    def _document(self, revision: Revision) -> int:
        """If a model fails on any part, the whole version waits for the next run."""
        revision.drafted = {} if self._has_model else None
        for job in revision.jobs:
            self._begin(job)
            if revision.drafted is None or revision.approved.issuperset(job.passages):
                continue
            if (claims := self._drafts(job)) is None:
                return 0
            for claim in claims:
                if claim.passage:
                    revision.drafted.setdefault(claim.passage, []).append(claim)
        self._waiting[revision.group].revisions.append(revision)
        return len(revision.passages) + 1

    def _begin(self, job: Job) -> None:
        self._watch.progress(self._done, self._total)
        if self._watch.stop.is_set():
            raise Stopped
        self._done += 1
        job.attempts = int(not self._has_model)

    def _drafts(self, job: Job) -> list[Claim] | None:
        """None if that failed, which is then on the record."""
        try:
            self._step(job.group, partial(self._sending, job))
            if self._model is None:
                config = self._workspace.config
                extractor = self._models.enter_context(Extractor(config, builtin_embedder()))
                self._model = ByModel(config, extractor, self._watch.stop)
            return self._model.claims(job, self._workspace.sources.now())
        except _ISOLATED as error:
            self._fail([job], error)
            return None

    def _sending(self, job: Job, call: Call) -> Outcome:
        """Asked afresh for each record, so a revocation stops a run that is under way."""
        about = describing.for_policy("import", ChangeSet(DETAILS, ()), call.caller.name)
        call.require(job.group, self._admission.found[job.uuid], about, quote=False)
        return Outcome({}, [call.draft(job.group, ids=[job.uuid], data={"to_model": True})])

    def _file(self, group: str) -> None:
        work, fail_fast = self._waiting.pop(group), self._request.fail_fast
        scan, size = self._admission.scan, sum(len(job.passages) for job in work.jobs)
        if size >= _CLAIMS_PER_BATCH:
            self._watch.status(f"Signing {size:,} facts")
        try:
            self._step(
                group,
                lambda call: file_batch(call, work, fail_fast, scan, self._report, self._landed),
                exclusive=True,
            )
        except _ISOLATED as error:
            self._fail(work.jobs, error)

    def _fail(self, jobs: Sequence[Job], error: KgguardError) -> None:
        if error.audit_seq is None:
            fields: Json = {"outcome": "error", "reasons": (error.code,), "ids": [jobs[0].uuid]}
            group = jobs[0].group
            try:
                error.audit_seq = self._step(
                    group,
                    lambda c: Outcome({}, [c.draft(group, **fields)], lambda e: {"seq": e[0].seq}),
                )["seq"]
            except Denied as denial:
                error.audit_seq = denial.audit_seq
        now, retryable = self._workspace.sources.now(), isinstance(error, TransientModelError)
        self._report.add(failed=[failure(job, error, now, retryable) for job in jobs])

    def _step(self, group: str, act: Callable[[Call], Outcome], exclusive: bool = False) -> Json:
        step = replace(
            dry_run,
            request=_Step,
            handler=lambda call, _: act(call),
            exclusive=exclusive,
        )
        return self._gate.run(step, {"domain": group})
