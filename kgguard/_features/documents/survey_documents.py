"""Finding the documents that have changed, and what of each may be stored."""

from collections.abc import Sequence
from functools import partial
from urllib.parse import quote

from kgguard._citation import Citation
from kgguard._document_part import DocumentName, DocumentPart
from kgguard._features.documents.admission import Admission
from kgguard._features.documents.batch import TOO_LONG
from kgguard._features.documents.blocks import Place
from kgguard._features.documents.difference import Anchors, Difference, Revision
from kgguard._features.documents.episodes import Piece, document_pieces, record_pieces
from kgguard._features.documents.inputs import Document, Input, Status, Unopened
from kgguard._features.documents.jobs import Job, Origin
from kgguard._features.documents.operations import Ingest
from kgguard._features.documents.passages import Passage
from kgguard._features.documents.placement import Placement
from kgguard._features.documents.report import ERASED, printable, spelt
from kgguard._features.documents.screening import Screened, is_too_long, screen
from kgguard._kernel.findings import NOTHING, Findings, secrets_in
from kgguard._records import Episode
from kgguard._store.documents import FILE_PROVENANCE, Version, versions_in
from kgguard.errors import InvalidInput

_RETIRED = "a person retired this fact, so it stays retired; propose it to bring it back"
_DEPENDENT = "it needs a heading or sentence that was refused or erased"
_NOT_APPROVED = "it was left out when this version was approved; propose it to add it"


class DocumentSurvey:
    """`differences` are those of `revisions`, as a dry run shows them."""

    def __init__(
        self,
        admission: Admission,
        request: Ingest,
        found: Input,
        default: str,
        everything: bool,
        status: Status,
    ) -> None:
        self._admission, self._request, self._found = admission, request, found
        self._call, self._report = admission.call, admission.report
        self._has_model = bool(self._call.workspace.config.llm.api_url)
        self.differences: list[Difference] = []
        # Whether any file was opened that could have held text.
        self.tried = any(each.file.lower().endswith(".pdf") for each in found.unopened)
        for group in self._call.groups:
            documents = [each for each in found.documents if (each.domain or default) == group]
            comparison, ids = admission.comparisons[group], admission.ids[group]
            placement = Placement(comparison.documents, ids, request, found, documents)
            gone = placement.gone()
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
            self._admission.fail(self._admission.next_job(file.shown, group), error)

    def _document(self, document: Document, group: str, about: DocumentPart) -> list[DocumentName]:
        """Returns its name if it needs no new version."""
        admission, comparison = self._admission, self._admission.comparisons[group]
        first = admission.next_job(document.shown, group)
        # A body is screened a sentence at a time, and all else that a record holds as a whole.
        fields = [
            {k: v for k, v in e.fields.items() if k.lower() != "body"} for e in document.records
        ]
        found = secrets_in([about.collection, about.path, about.file, fields])
        if not admission.allows(group, found):
            self._report.leave_out(document.file, Place(), str(admission.refuse(first, found)))
            return []
        for skipped in document.reading.skipped:
            self._report.leave_out(document.file, *skipped)
        anchors = Anchors(comparison.current_facts(about.name))
        passages = document.reading.passages
        approved = {each for each in passages if each.states and anchors.of(each)}
        screened = screen(
            passages, approved, admission.detectors[group], partial(admission.allows, group)
        )
        self._list_refusals(first, document, screened)
        digest = admission.ids[group].digest("version", [each.fact for each in screened.kept])
        revision = Revision(group, about.model_copy(update={"digest": digest}))
        revision.approved = frozenset(approved)
        revision.earlier = [
            admission.ids[group].of("episodic_node", piece.name, piece.body, record.valid_at)
            for record in (document.records if about.version == 1 else ())
            for piece in record_pieces(record.name, record.body, (), self._request.max_chars)
        ]
        kept = self._without_ended(revision, document, screened.kept, approved)
        pieces = document_pieces(about.path, kept, self._request.max_chars)
        self._add_jobs(revision, first, pieces, self._origin(document, about))
        for job in revision.jobs:
            flagged = (screened.found[each] for each in job.passages)
            admission.found[job.uuid] = Findings.merge([found, *flagged])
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
            at = Job(job.number, spelt(document.shown.partition(", ")[0], place), job.group)
            more = {"name": document.path, **printable(place)}
            if is_too_long(passage) and not found.secrets:
                self._admission.fail(at, InvalidInput(TOO_LONG, code="too_large"), (), **more)
                self._report.leave_out(document.file, place, TOO_LONG)
            else:
                error = self._admission.refuse(at, found, **more)
                self._report.leave_out(document.file, place, f"refused: {error}")
        for passage in screened.dependent:
            self._report.leave_out(document.file, passage.place, _DEPENDENT)

    def _without_ended(
        self,
        revision: Revision,
        document: Document,
        passages: Sequence[Passage],
        approved: set[Passage],
    ) -> list[Passage]:
        ended = self._admission.comparisons[revision.group].ended
        stated = {each.fact for each in passages}
        erased = {p: False for each in approved for p in (*each.context.passages, each)}
        kept = []
        for passage in passages:
            for each in (*passage.context.passages, passage):
                if each not in erased:
                    erased[each] = ended.was_erased(each)
            why = None
            if any(erased[each] for each in passage.context.passages):
                why = _DEPENDENT
            elif erased[passage]:
                why = ERASED
            elif (
                passage.states
                and passage not in approved
                and (
                    twin := ended.retired_twin(passage.fact)
                    or ended.retired_from(revision.about.name, passage.quote, stated)
                )
            ):
                why = _RETIRED
                revision.kept_retired.append(twin.uuid)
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
        about, ids = revision.about, self._admission.ids[revision.group]
        for piece in pieces:
            job = self._admission.next_job(first.place, first.group) if revision.jobs else first
            job.piece, job.origin = piece, origin
            job.uuid = ids.of("episodic_node", about.name, about.version, piece.name, piece.body)
            revision.jobs.append(job)

    def _is_new(self, difference: Difference, document: Document) -> bool:
        revision = difference.revision
        newest = self._admission.comparisons[revision.group].documents.newest.get(
            revision.about.name
        )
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
        group = revision.group
        newest = self._admission.comparisons[group].documents.newest.get(revision.about.name)
        if newest is None or newest.about.digest == revision.about.digest:
            return False
        whole = [each.fact for each in document.reading.passages]
        return (
            newest.about.digest == self._admission.ids[group].digest("version", whole)
            and difference.uuids.keys() == difference.old.keys()
        )

    def _removal(self, version: Version, group: str) -> Revision:
        update = {"version": version.about.version + 1, "removed": True, "digest": ""}
        about = version.about.model_copy(update={**update, "places": {}, "successors": {}})
        revision, job = Revision(group, about), self._admission.next_job(about.path, group)
        origin = Origin(Citation(), FILE_PROVENANCE + about.path)
        self._add_jobs(revision, job, [Piece(f"{about.path} [removed]", "", ())], origin)
        self._admission.found[job.uuid] = NOTHING
        return revision

    def _queued(
        self, group: str, changed: Sequence[Difference], unchanged: Sequence[DocumentName]
    ) -> set[DocumentName]:
        """The documents whose new versions are already waiting, in a proposal that still holds."""
        call, documents = self._call, self._admission.comparisons[group].documents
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
