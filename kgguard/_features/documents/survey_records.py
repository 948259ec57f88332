"""Finding the records that are new. A record only adds facts, and lands whole or not at all."""

from dataclasses import replace

from kgguard._citation import Citation
from kgguard._features.documents.admission import Admission, queued_episodes
from kgguard._features.documents.episodes import Piece, record_pieces, written
from kgguard._features.documents.inputs import read_record
from kgguard._features.documents.jobs import Job, Origin
from kgguard._features.documents.operations import Ingest
from kgguard._features.documents.passages import Passage
from kgguard._features.documents.records import Source
from kgguard._features.documents.report import ERASED
from kgguard._features.shared.targets import wording
from kgguard._kernel.findings import NOTHING, Findings, secrets_in
from kgguard._policy.atomicity import sentences
from kgguard._records import Episode


class RecordSurvey:
    def __init__(self, admission: Admission, request: Ingest, everything: bool) -> None:
        self._admission, self._request, self._everything = admission, request, everything
        self._call, self._report = admission.call, admission.report
        self._seen: dict[str, set[str]] = {}
        self._counted: set[str] = set()
        self.jobs: list[Job] = []
        self.new_facts: dict[Job, int] = {}

    def take(self, source: Source, group: str) -> None:
        admission, report = self._admission, self._report
        # The whole record, since a cut could fall inside a secret, or between it and its label.
        found = secrets_in([dict(source.fields), source.file])
        reading = None if found.secrets else read_record(source)
        if reading and source.format != "text":
            # What is hidden is not kept, and markup must not hide a secret from the scan.
            source = replace(source, body=written(reading.passages))
            found = Findings.merge([found, admission.scan(source.body)])
        if reading is None or found.secrets:
            admission.refuse(admission.next_job(source.place, group), found)
            return
        for skipped in reading.skipped:
            report.leave_out(source.file, source.cited_place, skipped.why)
        cited = Citation(document=source.file, link=self._request.link or None)
        record_of = dict.fromkeys(reading.passages, source)
        origin = Origin(cited, source.provenance, source.valid_at, record_of)
        if group not in self._seen:
            self._seen[group] = set() if self._everything else queued_episodes(self._call, group)
        most = self._request.max_chars
        for piece in record_pieces(source.name, source.body, reading.passages, most):
            uuid = admission.ids[group].of("episodic_node", piece.name, piece.body, source.valid_at)
            job = admission.next_job(source.place, group)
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
        ended = self._admission.comparisons[job.group].ended

        def was_erased(passage: Passage) -> bool:
            chain = (*passage.context.passages, passage)
            return any(ended.was_erased(each, source.valid_at) for each in chain)

        kept = tuple(each for each in job.passages if not was_erased(each))
        if len(kept) == len(job.passages):
            return True
        self._report.leave_out(source.file, source.cited_place, ERASED)
        job.piece = Piece(job.text.name, written(kept), kept)
        return bool(kept)

    def _rejections(self, group: str, piece: Piece) -> Findings:
        """The body is stored whole, so it is compared too, whichever facts come of it."""
        detector = self._admission.detectors[group]
        if not detector.has_rejections:
            return NOTHING
        facts = (detector.wording(each.fact, len(each.context.text)) for each in piece.passages)
        return Findings.merge([*facts, *map(detector.wording, sentences(piece.body))])

    def _screen(self, job: Job, found: Findings) -> None:
        admission = self._admission
        if not admission.allows(job.group, found):
            admission.refuse(job, found)
            return
        admission.found[job.uuid] = found
        self.jobs.append(job)
        ids, retired = admission.ids[job.group], admission.comparisons[job.group].ended.retired
        texts = (each.fact for each in job.passages if wording(each.fact) not in retired)
        uuids = {ids.of("entity_edge", text, job.origin.valid_at) for text in texts}
        new = {uuid for uuid in uuids - self._counted if self._call.records.owner(uuid) is None}
        self._counted |= new
        self.new_facts[job] = len(new)
        self._report.counts["unchanged"] += len(uuids) - len(new)
