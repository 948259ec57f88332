"""The first step of every ingest: read, screen and split the input, and find what is new."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kgguard._change_set import ChangeSet, Details
from kgguard._documents.readers import read_input
from kgguard._documents.source import Invalid, Source
from kgguard._documents.splitting import Piece, pieces
from kgguard._gate import describing
from kgguard._gate.admit import admit_groups
from kgguard._gate.call import Call
from kgguard._gate.detect import Detector
from kgguard._gate.findings import NOTHING, Findings, refusal
from kgguard._gate.import_signing import may_sign_alone
from kgguard._gate.ingest_ids import ContentIds, queued_episodes
from kgguard._gate.ingest_report import Job, Report, refused
from kgguard._gate.ingesting import Ingest
from kgguard._gate.registry import Json, Outcome
from kgguard._gate.screening import secrets_in
from kgguard._limits import GROUPS
from kgguard._policy.atomicity import sentences
from kgguard._policy.rego import Decision
from kgguard._records import Episode, Fact
from kgguard._store.append import Draft
from kgguard.audit._entry import Entry
from kgguard.errors import InvalidInput

DETAILS = Details(fact_type="source-fact", provenance="documents")


def _admit(call: Call, sources: Sequence[Source], default: str) -> None:
    """Admit the caller to the groups that the records turn out to name."""
    named = list(dict.fromkeys(each.domain or default for each in sources))[: GROUPS + 1]
    try:
        admit_groups(call, named, Findings(secrets_in(named).secrets))
    except InvalidInput as error:
        unknown = (each for each in sources if (each.domain or default) not in call.reach.roles)
        place = next(unknown, sources[0]).place
        raise InvalidInput(f"{place}: domain: {error}", code=error.code) from None


class Survey:
    """`jobs` are the episodes that passed. With `everything`, those that landed are among them."""

    def __init__(self, call: Call, request: Ingest, everything: bool = False) -> None:
        self._call = call
        self.report = Report()
        self.jobs: list[Job] = []
        self.found: dict[str, Findings] = {}
        self._refusals: list[tuple[Json, Draft]] = []
        self._decided: dict[tuple[str, Findings], Decision] = {}
        self._about = describing.for_policy("import", ChangeSet(DETAILS, ()), call.caller.name)
        sources = self._read(request)
        default = request.domain or call.site.config.graph.groups[0]
        _admit(call, sources, default)
        for group in call.groups:
            # What the policy refuses whatever the records hold is refused as a whole.
            call.require(group, NOTHING, self._about)
        self.groups = call.groups
        self._allowed = {group: call.draft(group) for group in self.groups}
        self.signs_alone = {
            group: may_sign_alone(call, group, ChangeSet(DETAILS, ()), NOTHING)
            for group in self.groups
        }
        self._ids = {group: ContentIds(call, group) for group in self.groups}
        self._seen = {g: set() if everything else queued_episodes(call, g) for g in self.groups}
        self._detectors = {
            group: Detector(call.view, group)
            for group in self.groups
            if call.queue.fingerprints(group)
        }
        for source in sources:
            self._take(source, source.domain or default, request, everything)
        if request.fail_fast and self._refusals:
            del self._refusals[1:]
            self.jobs = [job for job in self.jobs if job.number < self._refusals[0][0]["record"]]

    def _read(self, request: Ingest) -> list[Source]:
        rows = read_input(request.file, request.input_format, request.skip_invalid)
        invalid = [row for row in rows if isinstance(row, Invalid)]
        sources = [row for row in rows if isinstance(row, Source)]
        if invalid and not (request.skip_invalid and sources):
            fix = "correct it" if request.skip_invalid else "correct it, or pass --skip-invalid"
            raise InvalidInput(
                f"{invalid[0].place}: {invalid[0].problem}. Nothing was ingested; {fix}"
            )
        self.report.invalid = [{"place": each.place, "error": each.problem} for each in invalid]
        return sources

    def _take(self, source: Source, group: str, request: Ingest, everything: bool) -> None:
        report = self.report
        # The whole record, since a cut could fall inside a secret, or between it and its label.
        found = secrets_in(dict(source.fields))
        split = [] if found.secrets else pieces(source, request.max_chars)
        # Markup can hide a secret from the scan of the source, but not from that of its words.
        stated = [text for piece in split if source.markdown for text in piece.statements]
        found = Findings.merge([found, secrets_in(stated)]) if stated else found
        if found.secrets:
            report.total += 1
            self._passes(Job(report.total, source.place, group), found)
            return
        for piece in split:
            report.total += 1
            uuid = self._ids[group].of("episodic_node", piece.name, piece.body, source.valid_at)
            job = Job(report.total, source.place, group, piece, uuid)
            if uuid in self._seen[group] or (not everything and self._done(job, request.resume)):
                report.skipped += 1
            elif self._passes(job, Findings.merge([found, self._rejections(group, piece)])):
                self.jobs.append(job)
            self._seen[group].add(uuid)

    def _done(self, job: Job, resume: bool) -> bool:
        if self._call.records.owner(job.uuid) is None:
            return False
        # A body that a review cut down must not get its refused facts back.
        held = None if resume else self._call.records.get(job.uuid, [job.group])
        return not (held and isinstance(e := held.record, Episode) and e.content == job.text.body)

    def _rejections(self, group: str, piece: Piece) -> Findings:
        """The body is stored whole, so it is compared too, whichever facts come of it."""
        if (detector := self._detectors.get(group)) is None:
            return NOTHING
        ends = {"source_node_uuid": "a", "target_node_uuid": "a"}
        blank = Fact.model_validate(
            {"uuid": "a", "group_id": group, "created_at": self._call.now, "name": "", "fact": ""}
            | ends
        )
        texts = dict.fromkeys([*piece.statements, *sentences(piece.body)])
        found = (detector.part(blank.model_copy(update={"fact": text})) for text in texts)
        return replace(Findings.merge(found), sentences=0)

    def _passes(self, job: Job, found: Findings) -> bool:
        decision = self._decided.get((job.group, found))
        if decision is None or not decision.allow:
            decision = self._call.decide(job.group, found, self._about)
            self._decided[job.group, found] = decision
        if decision.allow:
            self.found[job.uuid] = found
        else:
            error = refusal(decision.reasons, found, quote=False)
            self._refusals.append(refused(self._call, job, error, decision.reasons))
        return decision.allow

    def dry_run(self) -> Outcome:
        self.report.planned = [{"domain": job.group, "name": job.text.name} for job in self.jobs]
        self.report.flags.update(Findings.merge(self.found.values()).for_approver())
        return self.outcome({"dry_run": True}, lambda: self.report.result(apply=False))

    def outcome(self, data: Json, result: Callable[[], Json] = dict) -> Outcome:
        counts = {g: sum(job.group == g for job in self.jobs) for g in self.groups}
        drafts = [replace(self._allowed[g], data={**data, "records": n}) for g, n in counts.items()]

        def recorded(entries: Sequence[Entry]) -> Json:
            rows = zip(self._refusals, entries[len(drafts) :], strict=True)
            self.report.add(failed=[{**row, "audit_seq": entry.seq} for (row, _), entry in rows])
            return {**result(), "audit_seq": entries[0].seq}

        return Outcome({}, [*drafts, *(draft for _, draft in self._refusals)], recorded)
