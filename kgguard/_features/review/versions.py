"""Whether new versions of documents still fit the ledger when they come to be applied."""

from kgguard._change_set import ChangeSet
from kgguard._document_part import is_superseded
from kgguard._kernel import Call
from kgguard._records import Episode
from kgguard._store.queries.documents import Documents, versions_in
from kgguard._store.queries.queue import Proposal
from kgguard.errors import Failed


def check_versions(call: Call, proposal: Proposal, change_set: ChangeSet) -> None:
    """Raises Failed unless each version follows the newest, and agrees with other documents."""
    if not (proposal.entry.data or {}).get("documents"):
        return
    documents = Documents(call.view, call.records, proposal.group)
    episodes = [each for each in change_set.parts if isinstance(each, Episode)]
    proposed = versions_in(episodes)
    for later in documents.waiting:
        other = later.seq > proposal.entry.seq and call.queue.get(later.proposal, [proposal.group])
        if other and other.status == "approved":
            parts = call.queue.change_set(other.entry).parts
            theirs = versions_in(each for each in parts if isinstance(each, Episode))
            if all(
                n in theirs and theirs[n].about.folder == v.about.folder
                for n, v in proposed.items()
            ):
                raise Failed(
                    f"{other.id} is approved, and holds newer versions of the same documents; "
                    f"reject {proposal.id}",
                    code="conflict",
                )
    rewritten = {each.uuid for each in episodes if is_superseded(each)}
    ended = {each.uuid for each in change_set.endings}
    stated = (uuid for version in proposed.values() for uuid in version.fact_uuids)
    if any(
        held.ended and held.ended.ending.by_version for _, held in documents.facts(stated)
    ) or any(
        any(each.uuid not in rewritten for each in newest.episodes)
        if name in proposed
        else not ended.isdisjoint(newest.fact_uuids)
        for name, newest in documents.newest.items()
    ):
        raise Failed(
            f"another version of a document has landed since {proposal.id} was made; reject the "
            "proposal, and ingest the files again",
            code="conflict",
        )
