"""The first step of every ingest: read and screen the input, and find what is new in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kgguard._features.documents.admission import Admission
from kgguard._features.documents.inputs import Input, Status, read_input
from kgguard._features.documents.operations import Ingest
from kgguard._features.documents.report import Report
from kgguard._features.documents.survey_documents import DocumentSurvey
from kgguard._features.documents.survey_records import RecordSurvey
from kgguard._files import shown
from kgguard._kernel import Call, Json, Outcome
from kgguard._kernel.admission import admit_groups
from kgguard._kernel.findings import Findings, secrets_in
from kgguard._limits import GROUPS
from kgguard.audit._entry import Entry
from kgguard.errors import InvalidInput


class Survey:
    """`jobs` are the records' episodes that passed, and `revisions` the documents that changed.

    With `everything`, records that have landed or are queued are among them.
    """

    def __init__(
        self,
        call: Call,
        request: Ingest,
        everything: bool = False,
        status: Status = lambda text: None,
    ) -> None:
        self._call = call
        self.report = Report()
        found = read_input(request.file, request.input_format, request.skip_invalid, status)
        self._check_records(found, request)
        default = request.domain or call.workspace.config.graph.groups[0]
        _admit(call, found, default)
        self.admission = admission = Admission(call, self.report)
        self.groups = call.groups
        self._allowed = {group: call.draft(group) for group in self.groups}
        records = RecordSurvey(admission, request, everything)
        for source in found.records:
            records.take(source, source.domain or default)
        self.jobs = records.jobs
        documents = DocumentSurvey(admission, request, found, default, everything, status)
        self.revisions = documents.revisions
        if not (found.documents or found.records or found.invalid or self.revisions) and (
            found.is_folder and not admission.refusals and not documents.tried
        ):
            raise InvalidInput(
                f"{shown(request.file)} holds no document or record with text in it; check that it "
                "is the folder"
            )
        if request.fail_fast and admission.refusals:
            del admission.refusals[1:]
            first = admission.refusals[0][0]["record"]
            self.jobs = [job for job in self.jobs if job.number < first]
            self.revisions = [each for each in self.revisions if each.jobs[-1].number < first]
        self._new_in_records = sum(records.new_facts[job] for job in self.jobs)
        self._differences = [
            each for each in documents.differences if each.revision in self.revisions
        ]

    def _check_records(self, found: Input, request: Ingest) -> None:
        if found.invalid and not (request.skip_invalid and (found.records or found.documents)):
            fix = "correct it" if request.skip_invalid else "correct it, or pass --skip-invalid"
            first = found.invalid[0]
            raise InvalidInput(f"{first.place}: {first.problem}. Nothing was ingested; {fix}")
        self.report.invalid = [{"place": e.place, "error": e.problem} for e in found.invalid]

    def dry_run(self) -> Outcome:
        report = self.report
        jobs = [*self.jobs, *(job for each in self.revisions for job in each.jobs)]
        report.planned = [{"domain": job.group, "name": job.text.name} for job in jobs]
        found = Findings.merge(self.admission.found[job.uuid] for job in jobs)
        report.flags.update(found.for_approver())
        report.counts["added"] += self._new_in_records
        shown_facts: dict[str, list[str]] = {}
        for each in self._differences:
            report.add_difference(each, in_full=True)
            shown_facts.setdefault(each.revision.group, []).extend(each.ended)
        if jobs and self._call.workspace.config.llm.api_url:
            report.warnings.append("a dry run asks no model, so it shows sentences and not drafts")
        outcome = self.outcome({"dry_run": True}, lambda: report.result(apply=False))
        served = self._call.served({group: ids for group, ids in shown_facts.items() if ids})
        return replace(outcome, drafts=[*outcome.drafts, *served])

    def outcome(self, data: Json, result: Callable[[], Json] = dict) -> Outcome:
        jobs = [*self.jobs, *(job for each in self.revisions for job in each.jobs)]
        counts = {group: sum(job.group == group for job in jobs) for group in self.groups}
        drafts = [replace(self._allowed[g], data={**data, "records": n}) for g, n in counts.items()]
        refusals = self.admission.refusals

        def recorded(entries: Sequence[Entry]) -> Json:
            rows = zip(refusals, entries[len(drafts) :], strict=False)
            self.report.add(failed=[{**row, "audit_seq": entry.seq} for (row, _), entry in rows])
            return {**result(), "audit_seq": entries[0].seq}

        return Outcome({}, [*drafts, *(draft for _, draft in refusals)], recorded)


def _admit(call: Call, found: Input, default: str) -> None:
    """Admit the caller to the groups that the input turns out to name."""
    sources = [*found.records, *(record for each in found.documents for record in each.records)]
    files = found.unopened or not sources or any(not each.records for each in found.documents)
    domains = [*([default] if files else []), *(each.domain or default for each in sources)]
    named = list(dict.fromkeys(domains))[: GROUPS + 1]
    try:
        admit_groups(call, named, Findings(secrets_in(named).secrets))
    except InvalidInput as error:
        unknown = next((e for e in sources if (e.domain or default) not in call.scope.roles), None)
        if unknown is None:
            raise
        fix = "; rename a `group` field that means something else" if unknown.domain else ""
        raise InvalidInput(f"{unknown.place}: domain: {error}{fix}", code=error.code) from None
    groups = {group.casefold() for group in call.workspace.config.graph.groups}
    for document in found.documents:
        values = {value.casefold() for value in document.groups_named}
        if values & groups and values != {default.casefold()}:
            raise InvalidInput(
                f"{document.shown} has a column that names groups, but all of a table lands in "
                f"one, here {default}. Nothing was ingested; split the file by group and give "
                "--domain, or rename the column if it means something else",
                code="group_column",
            )
