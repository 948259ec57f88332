"""The first step of every ingest: read and screen the input, and find what is new in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import quote

from pydantic import Field

from kgguard._change_set import ChangeSet
from kgguard._citation import Citation
from kgguard._document_part import DocumentName, DocumentPart
from kgguard._features.documents import inputs
from kgguard._features.documents.blocks import Place
from kgguard._features.documents.facts.passages import Passage
from kgguard._features.documents.ingest.batch import DETAILS, TOO_LONG, queued_episodes
from kgguard._features.documents.ingest.report import (
    ERASED,
    Report,
    printable,
    refused,
    with_entries,
    with_place,
)
from kgguard._features.documents.ingest.screening import Screened, is_too_long, screen
from kgguard._features.documents.inputs import Document, Input, InputFormat, Status, Unopened
from kgguard._features.documents.readers.records import Source
from kgguard._features.documents.versions import episodes
from kgguard._features.documents.versions.comparison import (
    Comparison,
    Difference,
    FactsByPassage,
    Revision,
)
from kgguard._features.documents.versions.episodes import Job, Origin, Piece
from kgguard._features.documents.versions.placement import Placement
from kgguard._features.shared import describing
from kgguard._features.shared.content_ids import ContentIds
from kgguard._features.shared.requests import Name, Text
from kgguard._features.shared.targets import wording
from kgguard._features.transfer.import_signing import may_sign_alone
from kgguard._files import shown
from kgguard._kernel import Call, Json, Outcome, Request
from kgguard._kernel.admission import admit_groups
from kgguard._kernel.detect import Detector, cached_scan
from kgguard._kernel.findings import NOTHING, Findings, refusal, secrets_in
from kgguard._limits import GROUPS
from kgguard._policy.atomicity import sentences
from kgguard._records import Episode
from kgguard._store.append import Draft
from kgguard._store.queries.documents import FILE_PROVENANCE, Version, versions_in
from kgguard.audit._entry import Entry
from kgguard.errors import InvalidInput, KgguardError

_RETIRED = "a person retired this fact, so it stays retired; propose it to bring it back"
_DEPENDENT = "it needs a heading or sentence that was refused or erased"
_NOT_APPROVED = "it was left out when this version was approved; propose it to add it"


class Ingest(Request):
    """The arguments of an ingest that do not say where it writes."""

    file: Path
    domain: str | None = None
    input_format: InputFormat = "auto"
    max_chars: Annotated[int, Field(ge=0)] = 12_000
    resume: bool = True
    fail_fast: bool = False
    skip_invalid: bool = False
    collection: Annotated[Name, Field(min_length=1)] | None = None
    confirm_removals: bool = False
    link: Annotated[Text, Field(max_length=2_000)] = ""
    # Where the input lies on a thin client's machine. Only a keyed digest of it is kept.
    location: Text = ""


class _Checks:
    """The policy and the detectors for one call. `found` is what each episode was found to hold."""

    def __init__(self, call: Call, report: Report) -> None:
        self.call, self.report = call, report
        self.scan = cached_scan()
        self.found: dict[str, Findings] = {}
        self.refusals: list[tuple[Json, Draft]] = []
        nothing, groups = ChangeSet(DETAILS, ()), call.groups
        self._about = about = describing.for_policy("import", nothing, call.caller.name)
        for group in groups:
            # What the policy refuses whatever the input holds is refused as a whole.
            call.require(group, NOTHING, about)
        self.signs_alone = {g: may_sign_alone(call, g, nothing, NOTHING) for g in groups}
        self.ids = {group: ContentIds(call, group) for group in groups}
        self.detectors = {g: Detector(call.view, g, scan=self.scan) for g in groups}
        self.comparisons = {g: Comparison(call, g, self.ids[g]) for g in groups}
        # The policy is asked once for each group and set of findings.
        self.allows = cache(lambda group, found: call.decide(group, found, about).allow)

    def refuse(self, job: Job, found: Findings, **more: object) -> KgguardError:
        """For findings that the policy does not allow. It is asked again, for the entry."""
        reasons = self.call.decide(job.group, found, self._about).reasons
        error = refusal(reasons, found, quote=False)
        self.fail(job, error, reasons, **more)
        return error

    def fail(
        self, job: Job, error: KgguardError, reasons: tuple[str, ...] = (), **more: object
    ) -> None:
        """Keep a refusal of the job, to be recorded with the plan's own entries."""
        row, draft = refused(self.call, job, error, reasons)
        self.refusals.append(({**row, **more}, draft))

    def next_job(self, place: str, group: str) -> Job:
        """A job with the next number. It counts towards the report's total."""
        self.report.total += 1
        return Job(self.report.total, place, group)


class Plan:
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
        found = inputs.read_input(request.file, request.input_format, request.skip_invalid, status)
        self._check_records(found, request)
        default = request.domain or call.workspace.config.graph.groups[0]
        _admit(call, found, default)
        self.checks = checks = _Checks(call, self.report)
        self.groups = call.groups
        self._allowed = {group: call.draft(group) for group in self.groups}
        records = _RecordPlanner(checks, request, everything)
        for source in found.records:
            records.take(source, source.domain or default)
        self.jobs = records.jobs
        documents = _DocumentPlanner(checks, request, found, default, everything, status)
        self.revisions = documents.revisions
        if not (found.documents or found.records or found.invalid or self.revisions) and (
            found.is_folder and not checks.refusals and not documents.tried
        ):
            raise InvalidInput(
                f"{shown(request.file)} holds no document or record with text in it; check that it "
                "is the folder"
            )
        if request.fail_fast and checks.refusals:
            del checks.refusals[1:]
            first = checks.refusals[0][0]["record"]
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

    @property
    def all_jobs(self) -> list[Job]:
        """The episodes of the records, and then those of the documents."""
        return [*self.jobs, *(job for each in self.revisions for job in each.jobs)]

    def dry_run(self) -> Outcome:
        """Report what would change. The old facts that it shows are recorded as served."""
        report, jobs = self.report, self.all_jobs
        report.planned = [{"domain": job.group, "name": job.text.name} for job in jobs]
        found = Findings.merge(self.checks.found[job.uuid] for job in jobs)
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
        """An entry for each group and each refusal. `result` is called once they are on disk."""
        jobs = self.all_jobs
        counts = {group: sum(job.group == group for job in jobs) for group in self.groups}
        drafts = [replace(self._allowed[g], data={**data, "records": n}) for g, n in counts.items()]
        refusals = self.checks.refusals

        def recorded(entries: Sequence[Entry]) -> Json:
            self.report.add(failed=with_entries(refusals, entries[len(drafts) :]))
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


class _RecordPlanner:
    def __init__(self, checks: _Checks, request: Ingest, everything: bool) -> None:
        self._checks, self._request, self._everything = checks, request, everything
        self._call, self._report = checks.call, checks.report
        self._seen: dict[str, set[str]] = {}
        self._counted: set[str] = set()
        self.jobs: list[Job] = []
        self.new_facts: dict[Job, int] = {}

    def take(self, source: Source, group: str) -> None:
        checks, report = self._checks, self._report
        # The whole record, since a cut could fall inside a secret, or between it and its label.
        found = secrets_in([dict(source.fields), source.file])
        reading = None if found.secrets else inputs.read_record(source)
        if reading and source.format != "text":
            # What is hidden is not kept, and markup must not hide a secret from the scan.
            source = replace(source, body=episodes.written(reading.passages))
            found = Findings.merge([found, checks.scan(source.body)])
        if reading is None or found.secrets:
            checks.refuse(checks.next_job(source.place, group), found)
            return
        for skipped in reading.skipped:
            report.leave_out(source.file, source.cited_place, skipped.why)
        cited = Citation(document=source.file, link=self._request.link or None)
        record_of = dict.fromkeys(reading.passages, source)
        origin = Origin(cited, source.provenance, source.valid_at, record_of)
        if group not in self._seen:
            self._seen[group] = set() if self._everything else queued_episodes(self._call, group)
        most = self._request.max_chars
        for piece in episodes.record_pieces(source.name, source.body, reading.passages, most):
            uuid = checks.ids[group].of("episodic_node", piece.name, piece.body, source.valid_at)
            job = checks.next_job(source.place, group)
            job.piece, job.uuid, job.origin = piece, uuid, origin
            if uuid in self._seen[group] or self._is_done(job) or not self._cut(job, source):
                report.skipped += 1
                report.counts["unchanged"] += len(job.passages)
            else:
                self._screen(job, Findings.merge([found, self._rejections(group, job.text)]))
            self._seen[group].add(uuid)

    def _is_done(self, job: Job) -> bool:
        if self._everything or self._call.records.owner(job.uuid) is None:
            return False
        # A body that a review cut down must not get its refused facts back.
        held = None if self._request.resume else self._call.records.get(job.uuid, [job.group])
        return not (held and isinstance(e := held.record, Episode) and e.content == job.text.body)

    def _cut(self, job: Job, source: Source) -> bool:
        """Leave out what was erased. Returns False if that leaves nothing."""
        withdrawn = self._checks.comparisons[job.group].withdrawn

        def was_erased(passage: Passage) -> bool:
            chain = (*passage.context.passages, passage)
            return any(withdrawn.was_erased(each, source.valid_at) for each in chain)

        kept = tuple(each for each in job.passages if not was_erased(each))
        if len(kept) == len(job.passages):
            return True
        self._report.leave_out(source.file, source.cited_place, ERASED)
        job.piece = Piece(job.text.name, episodes.written(kept), kept)
        return bool(kept)

    def _rejections(self, group: str, piece: Piece) -> Findings:
        """The body is stored whole, so it is compared too, whichever facts come of it."""
        detector = self._checks.detectors[group]
        if not detector.has_rejections:
            return NOTHING
        facts = (detector.wording(each.fact, len(each.context.text)) for each in piece.passages)
        return Findings.merge([*facts, *map(detector.wording, sentences(piece.body))])

    def _screen(self, job: Job, found: Findings) -> None:
        checks = self._checks
        if not checks.allows(job.group, found):
            checks.refuse(job, found)
            return
        checks.found[job.uuid] = found
        self.jobs.append(job)
        ids, retired = checks.ids[job.group], checks.comparisons[job.group].withdrawn.retired
        texts = (each.fact for each in job.passages if wording(each.fact) not in retired)
        uuids = {ids.of("entity_edge", text, job.origin.valid_at) for text in texts}
        new = {uuid for uuid in uuids - self._counted if self._call.records.owner(uuid) is None}
        self._counted |= new
        self.new_facts[job] = len(new)
        self._report.counts["unchanged"] += len(uuids) - len(new)


class _DocumentPlanner:
    """`differences` are those of `revisions`, as a dry run shows them."""

    def __init__(
        self,
        checks: _Checks,
        request: Ingest,
        found: Input,
        default: str,
        everything: bool,
        status: Status,
    ) -> None:
        self._checks, self._request, self._found = checks, request, found
        self._call, self._report = checks.call, checks.report
        self._has_model = bool(self._call.workspace.config.llm.api_url)
        self.differences: list[Difference] = []
        # Whether any file was opened that could have held text.
        self.tried = any(each.file.lower().endswith(".pdf") for each in found.unopened)
        location = PurePosixPath(request.location or request.file.resolve())
        for group in self._call.groups:
            documents = [each for each in found.documents if (each.domain or default) == group]
            comparison, ids = checks.comparisons[group], checks.ids[group]
            placement = Placement(
                comparison.documents, ids, found, documents, location, request.collection
            )
            gone = placement.gone(request.confirm_removals)
            for each in found.unopened if group == default else ():
                self._unopened(each, group, placement.holds(each.file))
            unchanged = []
            for document in documents:
                status(f"Checking {document.shown}")
                unchanged += self._document(document, group, placement.about(document))
            for version in gone:
                comparison.accept(comparison.compare(self._removal(version, group)))
            comparison.settle()
            queued = set() if everything else self._queued(group, comparison.accepted, unchanged)
            self.differences += (
                each for each in comparison.accepted if each.revision.about.name not in queued
            )
        self.revisions = [each.revision for each in self.differences]

    def _unopened(self, file: Unopened, group: str, is_known: bool) -> None:
        self._report.leave_out(file.file, Place(), file.why)
        error = file.error
        if is_known and not (error or self._request.skip_invalid):
            error = InvalidInput(
                f"{file.shown} gives no text now ({file.why}), so its facts stay as they are; "
                "replace the file, or delete it to retire them",
                code="unreadable",
            )
        if error:
            self._checks.fail(self._checks.next_job(file.shown, group), error)

    def _document(self, document: Document, group: str, about: DocumentPart) -> list[DocumentName]:
        """Returns its name if it needs no new version."""
        checks, comparison = self._checks, self._checks.comparisons[group]
        first = checks.next_job(document.shown, group)
        # A body is screened a sentence at a time, and all else that a record holds as a whole.
        fields = [
            {k: v for k, v in e.fields.items() if k.lower() != "body"} for e in document.records
        ]
        found = secrets_in([about.collection, about.path, about.file, fields])
        if not checks.allows(group, found):
            self._report.leave_out(document.file, Place(), str(checks.refuse(first, found)))
            return []
        for skipped in document.reading.skipped:
            self._report.leave_out(document.file, *skipped)
        by_passage = FactsByPassage(comparison.current_facts(about.name))
        passages = document.reading.passages
        approved = {each for each in passages if each.states and by_passage.of(each)}
        screened = screen(
            passages, approved, checks.detectors[group], partial(checks.allows, group)
        )
        self._list_refusals(first, document, screened)
        digest = checks.ids[group].digest("version", [each.fact for each in screened.kept])
        revision = Revision(group, about.model_copy(update={"digest": digest}))
        revision.approved = frozenset(approved)
        revision.earlier = [
            checks.ids[group].of("episodic_node", piece.name, piece.body, record.valid_at)
            for record in (document.records if about.version == 1 else ())
            for piece in episodes.record_pieces(
                record.name, record.body, (), self._request.max_chars
            )
        ]
        kept = self._without_withdrawn(revision, document, screened.kept, approved)
        pieces = episodes.document_pieces(about.path, kept, self._request.max_chars)
        self._add_jobs(revision, first, pieces, self._origin(document, about))
        for job in revision.jobs:
            flagged = (screened.found[each] for each in job.passages)
            checks.found[job.uuid] = Findings.merge([found, *flagged])
        if not (revision.passages or document.reading.skipped or screened.refused or passages):
            self._report.leave_out(document.file, Place(), "it has no text")
        difference = comparison.compare(revision)
        if self._is_new(difference, document) and not self._is_reviewed(difference, document):
            if rejected := comparison.documents.rejection_of(job.uuid for job in revision.jobs):
                revision.was_rejected = True
                self._report.warnings.append(
                    f"{about.path} is as it was in the rejected {rejected}"
                )
            comparison.accept(difference)
            return []
        self._report.skipped += len(revision.jobs)
        self._report.add_unchanged(revision, len(difference.old))
        return [about.name]

    def _list_refusals(self, job: Job, document: Document, screened: Screened) -> None:
        for passage in screened.refused:
            found, place = screened.found[passage], passage.place
            at = Job(job.number, with_place(document.shown.partition(", ")[0], place), job.group)
            more = {"name": document.path, **printable(place)}
            if is_too_long(passage) and not found.secrets:
                self._checks.fail(at, InvalidInput(TOO_LONG, code="too_large"), (), **more)
                self._report.leave_out(document.file, place, TOO_LONG)
            else:
                error = self._checks.refuse(at, found, **more)
                self._report.leave_out(document.file, place, f"refused: {error}")
        for passage in screened.dependent:
            self._report.leave_out(document.file, passage.place, _DEPENDENT)

    def _without_withdrawn(
        self,
        revision: Revision,
        document: Document,
        passages: Sequence[Passage],
        approved: set[Passage],
    ) -> list[Passage]:
        withdrawn = self._checks.comparisons[revision.group].withdrawn
        stated = {each.fact for each in passages}
        erased = {p: False for each in approved for p in (*each.context.passages, each)}
        kept = []
        for passage in passages:
            for each in (*passage.context.passages, passage):
                if each not in erased:
                    erased[each] = withdrawn.was_erased(each)
            why = None
            if any(erased[each] for each in passage.context.passages):
                why = _DEPENDENT
            elif erased[passage]:
                why = ERASED
            elif passage.states and passage not in approved:
                twin = withdrawn.retired_twin(passage.fact)
                twin = twin or withdrawn.retired_from(revision.about.name, passage.quote, stated)
                why = _RETIRED if twin else None
                revision.kept_retired += [twin.uuid] if twin else []
            if why:
                self._report.leave_out(document.file, passage.place, why)
            else:
                kept.append(passage)
        self._report.kept_retired += revision.kept_retired
        return kept

    def _origin(self, document: Document, about: DocumentPart) -> Origin:
        link = self._request.link
        if link and self._found.is_folder:
            link = f"{link.rstrip('/')}/{quote(document.file)}"
        cited = Citation(
            document=about.path,
            collection=about.collection,
            version=about.version,
            link=link or None,
        )
        return Origin(cited, FILE_PROVENANCE + about.path, None, document.record_of)

    def _add_jobs(
        self, revision: Revision, first: Job, pieces: Sequence[Piece], origin: Origin
    ) -> None:
        about, ids = revision.about, self._checks.ids[revision.group]
        for piece in pieces:
            job = self._checks.next_job(first.place, first.group) if revision.jobs else first
            job.piece, job.origin = piece, origin
            job.uuid = ids.of("episodic_node", about.name, about.version, piece.name, piece.body)
            revision.jobs.append(job)

    def _newest(self, revision: Revision) -> Version | None:
        return self._checks.comparisons[revision.group].documents.newest.get(revision.about.name)

    def _is_new(self, difference: Difference, document: Document) -> bool:
        revision = difference.revision
        newest = self._newest(revision)
        bodies = [job.text.body for job in revision.jobs]
        if newest is None or newest.about.removed:
            return any(bodies) or bool(difference.replaces and newest is None)
        same_text = bodies == [each.content for each in newest.episodes]
        if newest.about.digest != revision.about.digest:
            return not same_text or difference.uuids.keys() != difference.old.keys()
        if self._has_model:
            return same_text and bool(difference.new) and not self._request.resume
        for passage, _ in difference.new.values():
            self._report.leave_out(document.file, passage.place, _NOT_APPROVED)
        return False

    def _is_reviewed(self, difference: Difference, document: Document) -> bool:
        """Whether it is the newest version still, less what that version's review rejected."""
        revision = difference.revision
        newest, group = self._newest(revision), revision.group
        if newest is None or newest.about.digest == revision.about.digest:
            return False
        whole = [each.fact for each in document.reading.passages]
        return (
            newest.about.digest == self._checks.ids[group].digest("version", whole)
            and difference.uuids.keys() == difference.old.keys()
        )

    def _removal(self, version: Version, group: str) -> Revision:
        update = {"version": version.about.version + 1, "removed": True, "digest": ""}
        about = version.about.model_copy(update={**update, "places": {}, "successors": {}})
        revision, job = Revision(group, about), self._checks.next_job(about.path, group)
        origin = Origin(Citation(), FILE_PROVENANCE + about.path)
        self._add_jobs(revision, job, [Piece(f"{about.path} [removed]", "", ())], origin)
        self._checks.found[job.uuid] = NOTHING
        return revision

    def _queued(
        self, group: str, changed: Sequence[Difference], unchanged: Sequence[DocumentName]
    ) -> set[DocumentName]:
        """The documents whose new versions are already waiting, in a proposal that still holds."""
        call, documents = self._call, self._checks.comparisons[group].documents
        wanted = {each.revision.about.name: each for each in changed}
        queued: set[DocumentName] = set()
        for waiting in reversed(documents.waiting) if wanted or unchanged else ():
            parts = call.queue.change_set(call.view.entry(waiting.seq)).parts
            held = versions_in(each for each in parts if isinstance(each, Episode))
            same = {
                name
                for name, version in held.items()
                if name in wanted and _is_proposed(wanted[name], version, waiting.endings)
            }
            if (held.keys() - same) & {*wanted, *unchanged}:
                self._report.warnings.append(
                    f"{waiting.proposal} holds a version that is out of date; reject it"
                )
            elif same - queued:
                for name in same - queued:
                    self._report.add_queued(wanted[name], waiting.proposal)
                queued |= same
        return queued


def _is_proposed(difference: Difference, version: Version, endings: frozenset[str]) -> bool:
    """Whether a waiting proposal does to the document just what is now wanted."""
    ours, theirs = difference.revision.about, version.about
    return (
        (ours.version, ours.digest, ours.removed) == (theirs.version, theirs.digest, theirs.removed)
        and endings & difference.old.keys() == difference.ended.keys()
        and [job.uuid for job in difference.revision.jobs] == [e.uuid for e in version.episodes]
    )
