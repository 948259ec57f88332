"""What one call lets a client sign. A service chooses the statement, so nothing else is signed."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from kgguard._citation import innermost
from kgguard._client.evidence import READ, proved_items, proved_roster
from kgguard._client.reviews import Reviews
from kgguard._client.roster_consent import RosterChange, listed, require
from kgguard._client.wire import Json
from kgguard._features.catalog import remote_of
from kgguard._files import json_lines, read_bytes, read_text
from kgguard._limits import SNAPSHOT_BYTES
from kgguard._remote import Remote
from kgguard.audit._changes import Key
from kgguard.audit._content import Item
from kgguard.audit._entry import Statement
from kgguard.audit._trust import TrustRoot
from kgguard.config import Config
from kgguard.errors import KgguardError

_SKEW = timedelta(minutes=15)
_DETAILS = ("provenance", "source", "link", "said", "supersedes", "supersedes_rejection")

# Each fact's text, and the quote that it cites.
_Stated = set[tuple[str, str | None]]


@dataclass
class Consent:
    operation: str
    arguments: Mapping[str, Any]
    config: Config
    reviews: Reviews
    env: Mapping[str, str]
    new_key: Key | None = None
    decided: list[str] = field(default_factory=list)
    # Whether every fact of the last import proposed was found in the caller's own files.
    approves: bool = True
    _imported: tuple[_Stated, set[str]] | None = None
    _imports: dict[str | None, Statement] = field(default_factory=dict)
    # The reasons that the caller's decisions give for each fact that they refuse.
    _refused: dict[str, set[str]] = field(default_factory=dict)
    # The proposals that file one of those facts, each with its reason.
    _refusals: dict[str | None, tuple[Statement, str]] = field(default_factory=dict)

    @property
    def _declared(self) -> Remote:
        return remote_of(self.operation)

    @property
    def _is_import(self) -> bool:
        return "import" in self._declared.proposes

    def read_import(self) -> None:
        """Done before the service takes its lock, since it is slow."""
        if self._is_import and self.arguments.get("apply"):
            try:
                self._imported, self._refused = _facts_in(self.operation, self.arguments)
            except (KgguardError, KeyError, TypeError, ValueError):
                self._imported = None

    def check(self, message: bytes, shown: Json, principal: str, root: TrustRoot) -> None:
        """Raises ValueError, saying what differs."""
        said = Statement.model_validate_json(message)
        require(said.encode() == message, "the statement is not canonical JSON")
        require(said.log == root.log, "it is for another log")
        require(said.principal == principal, "it is in another's name")
        skew = abs(datetime.fromisoformat(said.time) - datetime.now(UTC))
        require(skew < _SKEW, "its time is not the time here, so check both clocks")
        items = proved_items(shown["items"], said.content)
        require(not any(i.erased and i.kind in READ for i in items), "part of it is withheld")
        signs = self._declared.signs
        if said.meaning == "administered":
            require(signs == "administered", "it makes another change")
            roster = proved_roster(shown["roster"], said, root)
            asked = RosterChange(self.arguments, self.config, roster, said, self.new_key, self.env)
            asked.check(self.operation)
            self._check_reason(items)
        elif said.meaning == "proposed":
            self._check_proposal(said, items)
        elif self._is_import:
            self._check_own_import(said, items)
        elif said.meaning in ("approved", "rejected"):
            self._check_decision(said, items)
        elif signs == "applied" and "id" in self.arguments:
            require([said.proposal] == listed(self.arguments["id"]), "it is of another proposal")
        else:
            draining = signs == "applied" and self.arguments.get("apply")
            require(draining, "it applies a proposal")
            ids = self.arguments.get("ids")
            require(ids is None or said.proposal in listed(ids), "it is of another proposal")

    def _text(self, name: str) -> str:
        return str(self.arguments.get(name) or "").strip()

    def _check_reason(self, items: list[Item]) -> None:
        reasons = [item.body.decode().strip() for item in items if item.kind == "reason"]
        require(all(each == self._text("reason") for each in reasons), "it gives another reason")

    def _check_decision(self, said: Statement, items: list[Item]) -> None:
        require(said.meaning == self._declared.signs, f"it says {said.meaning}")
        proposal = said.proposal or ""
        require(proposal in listed(self.arguments["ids"]), "it is of another proposal")
        shown = self.arguments.get("shown")
        digest = self.reviews.digest(proposal) or said.proposal_digest
        digest = digest if shown is None else shown.get(proposal)
        require(digest == said.proposal_digest, "it is not of what was shown")
        self._check_reason(items)
        knowing = any(item.kind == "acknowledged" for item in items)
        require(not knowing or self.arguments.get("ends_nothing"), "it accepts that no fact ends")
        self.decided.append(proposal)

    def _check_proposal(self, said: Statement, items: list[Item]) -> None:
        declared, arguments = self._declared, self.arguments
        kinds = declared.proposes
        if declared.verbatim:
            kinds = tuple(each for each in kinds if each == arguments.get("operation", kinds[0]))
        require(said.kind in kinds, "it is another kind of proposal")
        groups = listed(arguments.get("group") or arguments.get("groups"))
        require(not groups or said.group in groups, "it is for another group")
        records = [json.loads(item.body) for item in items if item.kind == "entity_edge"]
        facts = {(each["fact"], each.get("source", {}).get("quote")) for each in records}
        if self._is_import:
            require(arguments.get("apply"), "this is a dry run")
            if reason := self._refusal_in(records, items):
                self._refusals[said.proposal], self.approves = (said, reason), True
                return
            # A fact may end only if the caller's file holds it, or one of its facts replaces it.
            added = {item.id for item in items if item.kind == "entity_edge"}
            endings = (json.loads(item.body) for item in items if item.kind == "ending")
            ended = {each["uuid"] for each in endings if each["successor"] not in added}
            texts, uuids = self._imported or (set(), set())
            self.approves = self._imported is not None and facts <= texts and ended <= uuids
            if self.approves:
                self._imports[said.proposal] = said
        elif declared.verbatim:
            stated = listed(arguments.get("fact") or arguments.get("facts"))
            stated = [] if said.kind == "invalidate" else stated
            require({text.strip() for text, _ in facts} == set(stated), "it states other facts")
            details = json.loads(items[0].body)
            same = all(details[name].strip() == self._text(name) for name in _DETAILS)
            cited = {"system": self._text("source"), "link": self._text("link")}
            cited = {name: value for name, value in cited.items() if value}
            same &= all(each.get("source", {}) == cited for each in records)
            require(same, "it gives another source")
            typed = said.kind == "retire" or details["fact_type"] == (
                arguments.get("fact_type") or "belief"
            )
            require(typed, "it is another type of fact")
            ended = {item.id for item in items if item.kind == "ending"}
            edges = {each.lower() for each in listed(arguments.get("edges"))}
            fits = not edges or {each.lower() for each in ended} <= edges
            require(fits and not (said.kind == "assert" and ended), "it ends other facts")

    def _refusal_in(self, records: list[Json], items: list[Item]) -> str | None:
        """The reason, if the import is one refused fact, perhaps with itself under no heading."""
        texts = [each["fact"] for each in records]
        if not texts or len(items) != len(texts) + 1:
            return None
        reason = str(json.loads(items[0].body)["reason"])
        is_one = texts[1:] in ([], [innermost(texts[0])])
        return reason if is_one and reason in self._refused.get(texts[0], ()) else None

    def _check_own_import(self, said: Statement, items: list[Item]) -> None:
        if said.meaning == "rejected" and said.proposal in self._refusals:
            filed, reason = self._refusals[said.proposal]
            require(filed.digest() == said.proposal_digest, "it is of another proposal")
            reasons = [item.body.decode() for item in items if item.kind == "reason"]
            require(reasons == [reason], "it gives another reason")
            return
        proposed = self._imports.get(said.proposal)
        ours = proposed is not None and proposed.digest() == said.proposal_digest
        require(ours and said.meaning in ("approved", "applied"), "it is of another proposal")


def _can_reread(path: Path) -> bool:
    """A pipe cannot be read a second time."""
    return str(path) != "-" and (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113


def _refusals_in(decisions: str | Path | None) -> dict[str, str]:
    """The reason for each refused fact, by its UUID."""
    if not decisions or not _can_reread(path := Path(decisions)):
        return {}
    rows = json_lines(read_text(path, SNAPSHOT_BYTES, "the decisions"), "the decisions")
    return {
        row["uuid"]: str(row.get("reason") or "").strip()
        for _, row in rows
        if str(row.get("decision")).strip().lower() == "refuse"
    }


def _facts_in(
    operation: str, arguments: Mapping[str, Any]
) -> tuple[tuple[_Stated, set[str]] | None, dict[str, set[str]]]:
    """Their texts and quotes, and any UUIDs that the file gives them. Then those refused."""
    if not _can_reread(path := Path(arguments["file"])):
        return None, {}
    if operation == "restore":
        from kgguard._records import Fact
        from kgguard._snapshot import parse_snapshot

        records = parse_snapshot(read_bytes(path, SNAPSHOT_BYTES, "the snapshot")).records
        facts = [each for each in records if isinstance(each, Fact)]
        reasons = _refusals_in(arguments.get("review_decisions"))
        refused: dict[str, set[str]] = {}
        for fact in (each for each in facts if each.uuid in reasons):
            refused.setdefault(fact.fact, set()).add(reasons[fact.uuid])
        facts = [each for each in facts if each.uuid not in reasons]
        stated = {(each.fact, each.source.quote if each.source else None) for each in facts}
        return (stated, {each.uuid for each in facts}), refused
    from kgguard._features.documents.inputs import read_input, read_record

    found = read_input(path, arguments.get("input_format", "auto"), True)
    readings = [*(each.reading for each in found.documents), *map(read_record, found.records)]
    passages = (each for reading in readings for each in reading.passages if each.states)
    return ({(each.fact, each.quote) for each in passages}, set()), {}
