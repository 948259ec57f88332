"""Filing the facts that a staged review refused as rejections.

Each becomes an import of its own that can only be rejected, which the log's rules allow an
operator to propose. The operator signs the rejection too if they may reject. Otherwise it waits in
the queue for an approver, and blocks nothing until then.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kgguard._change_set import ChangeSet, Details
from kgguard._citation import innermost
from kgguard._features.propose.proposing import Drafted, new_proposal_id, proposed
from kgguard._features.shared import describing, permissions
from kgguard._features.shared.content_ids import ContentIds
from kgguard._features.shared.targets import wording
from kgguard._features.transfer.review_files import Refusal
from kgguard._kernel import Call, Json
from kgguard._kernel.detect import Detector
from kgguard._kernel.findings import Findings
from kgguard._policy.similarity import fingerprint
from kgguard._quotes import words_of
from kgguard._records import Fact
from kgguard._store.append import Draft

# Fewer words, such as "Yes", say nothing without their headings.
_TELLING_WORDS = 3


@dataclass
class Filed:
    """What became of each refusal, and the entries to record."""

    rows: list[Json] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        """Names the rejections that still need an approver."""
        waiting = [row["id"] for row in self.rows if row["status"] == "pending"]
        told = (
            f"{len(waiting)} refused fact(s) are not blocked until an approver signs their "
            f"rejection: kg workspace reject {' '.join(waiting)}"
        )
        return [told] if waiting else []


def file_refusals(call: Call, refusals: Sequence[Refusal], apply: bool) -> Filed:
    """Record these after the import, so that they never block a fact that the review accepted."""
    filed = Filed()
    groups = {group: _InGroup(call, group, filed) for group in call.groups}
    for each in refusals:
        told = groups[each.fact.group_id].file(each, apply)
        filed.rows.append({"uuid": each.fact.uuid, "domain": each.fact.group_id, **told})
    return filed


class _InGroup:
    def __init__(self, call: Call, group: str, filed: Filed) -> None:
        self._call, self._group, self._filed = call, group, filed

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self._call.view, self._group)

    @cached_property
    def _erased_words(self) -> set[str]:
        return self._call.records.erased_words(self._group)

    @cached_property
    def _known(self) -> dict[str, Json]:
        """By wording, the refusals already filed, so that a second promotion adds none."""
        queue = self._call.queue
        return {
            wording(fact.fact): {"id": each.id, "status": status}
            for status in ("pending", "rejected")
            for each in queue.with_status(self._group, status)
            if describing.is_refusal(each.entry)
            for fact in queue.change_set(each.entry).facts[:1]
        }

    def file(self, refusal: Refusal, apply: bool) -> Json:
        call, group, fact = self._call, self._group, refusal.fact
        if known := self._known.get(wording(fact.fact)):
            return known
        if self._was_erased(fact):
            return {"status": "not_stored", "why": "erased"}
        details = Details(
            fact_type="source-fact", reason=refusal.reason, provenance="refused in a staged review"
        )
        change_set = ChangeSet(details, self._as_stored(fact))
        found = self._detector.change_set(change_set)
        # Its form and its likeness to other rejections are no reason not to reject it.
        findings = Findings(found.secrets, (*found.flags, describing.REFUSED_IN_REVIEW))
        about = describing.for_policy("import", change_set, call.caller.name)
        filing = call.trial(permissions.RESTORE)
        if not (decision := filing.decide(group, findings, about)).allow:
            if apply:
                self._filed.drafts.append(
                    filing.draft(group, outcome="deny", reasons=decision.reasons)
                )
            return {"status": "not_stored", "why": "secret" if found.secrets else "denied"}
        rejecting = call.trial(permissions.REJECT)
        may_reject = rejecting.decide(group).allow
        if not apply:
            return {"status": "would_reject" if may_reject else "would_queue"}
        drafted = Drafted(new_proposal_id(call), group, "import", change_set)
        proposal = proposed(filing, drafted, findings)
        self._filed.drafts.append(proposal)
        # A thin client signs only a refusal that it has found in the caller's own decisions.
        may_reject &= not call.caller.signatory.vetoes(permissions.APPROVE.name)
        if may_reject:
            items = [("reason", "", refusal.reason.encode())]
            items += [
                ("fingerprint", f.uuid, fingerprint(f.fact).encode()) for f in change_set.facts
            ]
            rejection = rejecting.step("rejected", proposal, content=call.seal(items))
            self._filed.drafts.append(rejection)
        told = {"id": drafted.id, "status": "rejected" if may_reject else "pending"}
        self._known[wording(fact.fact)] = told
        return told

    def _was_erased(self, fact: Fact) -> bool:
        """Filing it would put the text back in the ledger."""
        ids = ContentIds(self._call, self._group)
        own = (fact.source and fact.source.quote) or fact.fact
        return self._call.records.was_erased(fact.uuid) or ids.of_words(own) in self._erased_words

    def _as_stored(self, fact: Fact) -> tuple[Fact, ...]:
        """The fact, and the same without its headings, as someone would propose it."""
        whole, inner = fact.model_copy(update={"attributes": {}}), innermost(fact.fact)
        if inner == fact.fact or len(words_of(inner)) < _TELLING_WORDS:
            return (whole,)
        bare = {"uuid": self._call.new_uuid(), "fact": inner, "source": None}
        return whole, whole.model_copy(update=bare)
