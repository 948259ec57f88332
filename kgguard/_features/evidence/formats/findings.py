"""What a report says, before it is laid out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kgguard._change_set import Ending
from kgguard.audit._application import Signatures
from kgguard.audit._control import Authority
from kgguard.audit._cosignature import Cosignature
from kgguard.audit._entry import Entry
from kgguard.audit._note import Checkpoint


class Applied(NamedTuple):
    """The entry that applied a proposal, and who signed for it."""

    entry: Entry
    signatures: Signatures


class ApprovedFact(NamedTuple):
    """A row of the table of facts."""

    by: Applied
    uuid: str
    text: str
    status: Literal["", "since ended", "since replaced", "erased"]


class Erased(NamedTuple):
    """One erasure: the served facts that it removed, and how many stored items it named."""

    by: Applied
    facts: list[str]
    items: int


@dataclass
class _Tally:
    count: int = 0
    records: int = 0
    last: str = ""
    among: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Entry, key: str) -> None:
        self.count += 1
        self.among[key] += 1
        self.last = max(self.last, entry.time)


@dataclass
class Findings:
    """Filled in as the log is read for the pack."""

    groups: tuple[str, ...]
    whole: bool
    since: str | None
    until: str | None
    issuer: str
    auth: str
    issued: str
    checkpoint: Checkpoint
    authority: Authority
    # Read again as the page is written, so that their text is never all in memory.
    facts: Callable[[], Iterable[ApprovedFact]]
    witnessed: Checkpoint | None = None
    cosignatures: list[Cosignature] = field(default_factory=list)
    hidden: int = 0
    last_statement: int = 0
    # Every control entry up to the period's end.
    controls: list[Entry] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    steps: Counter[str] = field(default_factory=Counter)
    independence: Counter[str] = field(default_factory=Counter)
    reads: dict[str, _Tally] = field(default_factory=lambda: defaultdict(_Tally))
    copies: dict[str, _Tally] = field(default_factory=lambda: defaultdict(_Tally))
    denials: dict[str, _Tally] = field(default_factory=lambda: defaultdict(_Tally))
    endings: list[tuple[Applied, Ending]] = field(default_factory=list)
    erasures: list[Erased] = field(default_factory=list)

    def count(self, entry: Entry) -> None:
        """Take in one entry of the period."""
        reading = (entry.action, entry.outcome) == ("read", "allow")
        if reading:
            self.reads[entry.principal].records += len(entry.ids or ())
        self.outcomes[entry.outcome] += 1
        if (entry.data or {}).get("continues"):
            return
        if entry.meaning:
            self.steps[entry.meaning] += 1
        if reading:
            self.reads[entry.principal].add(entry, entry.via)
        elif entry.outcome == "allow" and entry.action in ("export", "backup"):
            self.copies[entry.principal].add(entry, entry.operation)
        elif entry.outcome == "deny":
            for reason in entry.reasons or ("denied",):
                self.denials[reason].add(entry, entry.principal)

    def in_period(self, control: Entry) -> bool:
        """Whether one of `controls` was made in the period, and not before it."""
        return self.since is None or control.time >= self.since
