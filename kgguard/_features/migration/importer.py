"""Importing the facts, then the waiting items, then the rejections into a workspace.

In that order, an old rejection is newer than all that graphiti-local accepted, and blocks none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import ValidationError

from kgguard._features.migration.facts import OldFacts
from kgguard._features.migration.items import OldItem
from kgguard._features.migration.old_queue import Line
from kgguard._kernel import Json
from kgguard._kernel.findings import secrets_in
from kgguard._policy.faults import FAULTS
from kgguard._records import Fact
from kgguard.errors import KgguardError

# Any other failure would meet the next item too, and so stops the run.
_REFUSALS = (2, 4, 5, 6, 7)
_ABOUT_ENDINGS = ("ends_no_fact", "ends_fewer_facts")
_STRAY = "this row is not an entity, episode, fact or mention that Graphiti could export"


class Facade(Protocol):
    """The facade, as far as a migration needs it."""

    def call(self, operation: str, arguments: Mapping[str, Any] | None = None) -> Json:
        """As `Guard.call`."""

    def refuse(self, operation: str, words: Sequence[Any], why: str) -> Json:
        """As `Guard.refuse`."""

    def close(self) -> None:
        """As `Guard.close`."""


@dataclass
class Importer:
    """One run of a migration into an open workspace. Running it again files nothing twice."""

    guard: Facade
    apply: bool
    facts: list[Json] = field(default_factory=list)
    items: list[Json] = field(default_factory=list)
    drained: list[Json] = field(default_factory=list)
    left_behind: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # For each group, the imports that await approval.
    _waiting: dict[str, str] = field(default_factory=dict)
    _renamed: dict[tuple[str, str], str] = field(default_factory=dict)
    _by_episode: dict[str, list[str]] = field(default_factory=dict)
    _landed_by: dict[str, list[str]] = field(default_factory=dict)
    _facts_to_come: bool = False

    def run(self, graphs: Sequence[OldFacts], lines: Sequence[Line]) -> Json:
        """Import everything, and report what was filed and what was left behind."""
        self._waiting = self._imports()
        for graph in graphs:
            self._restore(graph)
        if self.apply:
            self._waiting = self._imports()
        self.warnings += [
            f"the import {proposal} waits for approval in {group}; have it approved and drained, "
            "then run this again"
            for group, proposal in self._waiting.items()
        ]
        rest = [line for line in lines if not self._note_drained(line)]
        for line in sorted(rest, key=lambda each: each.fields.get("status") == "rejected"):
            try:
                self._file(line)
            except KgguardError as error:
                if error.exit_code not in _REFUSALS or error.code in FAULTS:
                    raise
                self.left_behind.append({**line.place, "code": error.code, "error": str(error)})
        names = ("facts", "items", "drained", "left_behind", "warnings")
        return {name: getattr(self, name) for name in names}

    def _imports(self) -> dict[str, str]:
        queued = self.guard.call("queue")["pending"]
        queued += self.guard.call("queue", {"approved": True})["approved"]
        return {each["domain"]: each["id"] for each in queued if each["operation"] == "import"}

    def _restore(self, graph: OldFacts) -> None:
        arguments = {"file": graph.snapshot, "group": graph.group, "skip_invalid": True}
        # A second restore would queue a second copy of an import that still waits.
        apply = self.apply and not self._waiting
        done = self.guard.call("restore", {**arguments, "apply": apply})
        if self.apply and not apply and not self._waiting.keys() & set(done["groups"]):
            apply, done = True, self.guard.call("restore", {**arguments, "apply": True})
        new = sum(done["planned"].values()) - done["unchanged"]
        self._facts_to_come |= bool(new) and not done["applied"]
        if self.apply and not apply and new:
            why = "an import already waits in its group; have it drained, then run this again"
            self.left_behind.append({"file": graph.row("")["file"], "code": "waits", "error": why})
        keys = ("groups", "planned", "unchanged", "applied", "proposals", "remapped", "revised")
        self.facts.append(
            {"file": graph.row("")["file"], **{k: done[k] for k in keys if k in done}}
        )
        self.warnings += done["warnings"]
        self.left_behind += [
            {**graph.place(each["line"]), "code": each["code"], "error": each["error"]}
            for each in done["skipped"]
        ]
        self.left_behind += [
            {**graph.row(each.uuid), "code": "invalid_input", "error": _STRAY}
            for each in graph.strays
        ]
        renamed = {**done["remapped"], **done["revised"]}
        for fact in (record for record in graph.records if isinstance(record, Fact)):
            if fact.uuid in renamed:
                group = graph.group or fact.group_id or done["groups"][0]
                self._renamed[group, fact.uuid] = renamed[fact.uuid]
            for episode in fact.episodes:
                self._by_episode.setdefault(episode, []).append(fact.uuid)

    def _note_drained(self, line: Line) -> bool:
        """Its facts are in the graph, so nothing is filed. Its approval is only reported."""
        item = _item(line)
        if item is None or item.status != "approved":
            return False
        if line.file != "archive.jsonl" and item.waiting:
            return False
        self._landed_by[item.id] = [f for e in item.episodes for f in self._by_episode.get(e, ())]
        history = item.history()
        told = {key: history.get(key) for key in ("decided_at", "decided_by", "drained_at")}
        if secrets_in(line.fields).secrets:
            why = "this drained item carries a secret; replace the secret if it is real"
            self.left_behind.append({**line.place, "code": "secret", "error": why})
        else:
            self.drained.append({"id": item.id, **told, "signed": False})
        return True

    def _file(self, line: Line) -> None:
        if line.problem:
            self.guard.refuse("migrate_item", [line.fields["text"]], line.problem)
        item, group = _item(line), line.fields.get("domain")
        ends: list[str] = []
        if item and item.operation != "assert" and isinstance(group, str):
            named = item.edges or self._landed_by.get(item.supersedes, ())
            ends = [self._renamed.get((group, uuid), uuid) for uuid in named]
            if not ends and (group, item.supersedes) in self._renamed:
                ends = [self._renamed[group, item.supersedes]]
            if self._facts_to_come and group in self._waiting and item.status != "rejected":
                why = "it ends facts whose import still waits; run this again once that is drained"
                self.left_behind.append({**line.place, "code": "waits", "error": why})
                return
        arguments = {"group": group, "item": line.fields, "ends": ends, "apply": self.apply}
        filed = self.guard.call("migrate_item", arguments)
        if self._facts_to_come:
            filed["flags"] = [flag for flag in filed["flags"] if flag not in _ABOUT_ENDINGS]
        self.items.append(filed)


def _item(line: Line) -> OldItem | None:
    """None for a malformed item, which the gate then refuses on the record."""
    try:
        return OldItem.model_validate(line.fields)
    except ValidationError:
        return None
