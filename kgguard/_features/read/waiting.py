"""The pending proposals that are shown beside an answer."""

from kgguard._features.read.serving import Serving
from kgguard._features.shared import describing, permissions
from kgguard._kernel import Json
from kgguard.errors import Tampered

_SHOWN_WITH_ANSWERS = 20


def in_brief(item: Json) -> Json:
    """A listed proposal, cut down to its ID, group and text."""
    return {key: item[key] for key in ("id", "domain", "text")}


def waiting(serving: Serving, group: str) -> list[Json]:
    """The newest pending proposals. Their text is unapproved, so only a reviewer gets it."""
    call = serving.call
    newest = call.queue.filed(group, "pending")[-_SHOWN_WITH_ANSWERS:]
    reviewer = newest and call.trial(permissions.QUEUE).decide(group).allow
    items = []
    for _, each in newest:
        try:
            proposal = call.queue.get(each, [group])
            if proposal and proposal.status == "pending":
                bare = {"id": proposal.id, "domain": group}
                items.append(in_brief(describing.listed(call, proposal)) if reviewer else bare)
        except Tampered:
            # Damage to a proposal must not keep approved facts from being served.
            serving.report_damage(each)
    return items
