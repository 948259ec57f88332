"""Proposing, deciding, reading, moving and erasing facts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kgguard.guard._base import AnyPath, Commands, Json, Names, as_path


class Facts(Commands):
    def propose(self, group: str, fact: str, **options: Any) -> Json:
        return self.call("propose", {"group": group, "fact": fact, **options})

    def bundle(self, group: str, facts: Sequence[str], **options: Any) -> Json:
        return self.call("bundle", {"group": group, "facts": facts, **options})

    def retire(self, group: str, *, reason: str, **options: Any) -> Json:
        return self.call("retire", {"group": group, "reason": reason, **options})

    def pending(self, groups: Names = ()) -> Json:
        return self.call("pending", {"groups": groups})

    def queue(self, groups: Names = (), *, approved: bool = False, **options: Any) -> Json:
        """`limit` and `offset` give one page of it, and its `total`."""
        return self.call("queue", {"groups": groups, "approved": approved, **options})

    def rejected(self, groups: Names = ()) -> Json:
        return self.call("rejected", {"groups": groups})

    def review(self, ids: Names, *, to_approve: bool = False) -> Json:
        """All that an approval would sign. With `to_approve`, the caller must be an approver."""
        return self.call("review_to_approve" if to_approve else "review", {"ids": ids})

    def approve(self, ids: Names, **options: Any) -> Json:
        return self.call("approve", {"ids": ids, **options})

    def reject(self, ids: Names, *, reason: str = "") -> Json:
        return self.call("reject", {"ids": ids, "reason": reason})

    def drain(self, ids: Names | None = None, *, apply: bool = False) -> Json:
        """With `ids`, exactly those, and so none if it is empty. Without, all that is approved."""
        return self.call("drain", {"apply": apply, **({} if ids is None else {"ids": ids})})

    def ask(self, query: str, groups: Names = (), **options: Any) -> Json:
        return self.call("ask", {"query": query, "groups": groups, **options})

    def nodes(self, query: str, groups: Names = (), **options: Any) -> Json:
        return self.call("nodes", {"query": query, "groups": groups, **options})

    def episodes(self, groups: Names = (), **options: Any) -> Json:
        return self.call("episodes", {"groups": groups, **options})

    def documents(self, groups: Names = (), **options: Any) -> Json:
        """The ingested documents. With `document`, that one's versions and current facts."""
        return self.call("documents", {"groups": groups, **options})

    def edge(self, uuid: str, **options: Any) -> Json:
        return self.call("edge", {"uuid": uuid, **options})

    def timeline(self, subject: str, groups: Names = (), **options: Any) -> Json:
        """`subject` is a fact's UUID, or an entity's name or UUID."""
        return self.call("timeline", {"subject": subject, "groups": groups, **options})

    def trace(self, source: str, target: str, groups: Names = (), **options: Any) -> Json:
        return self.call("trace", {"source": source, "target": target, "groups": groups, **options})

    def subgraph(self, entity: str, groups: Names = (), **options: Any) -> Json:
        return self.call("subgraph", {"entity": entity, "groups": groups, **options})

    def brief(self, groups: Names = (), **options: Any) -> Json:
        return self.call("brief", {"groups": groups, **options})

    def status(self) -> Json:
        return self.call("status")

    def duplicates(self, groups: Names = (), *, propose: bool = False, **options: Any) -> Json:
        operation = "duplicates_propose" if propose else "duplicates"
        return self.call(operation, {"groups": groups, **options})

    def verify_retrieval(self, groups: Names = (), **options: Any) -> Json:
        return self.call("verify_retrieval", {"groups": groups, **options})

    def export(self, groups: Names = (), *, output: AnyPath | None = None) -> Json:
        return self.call("export", {"groups": groups, "output": as_path(output)})

    def restore(self, file: AnyPath, **options: Any) -> Json:
        return self.call("restore", {"file": Path(file), **options})

    def erase(self, group: str, *, reason: str, **options: Any) -> Json:
        return self.call("erase", {"group": group, "reason": reason, **options})

    def retention(self, groups: Names = (), *, apply: bool = False) -> Json:
        return self.call("retention", {"groups": groups, "apply": apply})
