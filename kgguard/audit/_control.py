"""The chain of control entries, and the roster at each point of the log (SPEC section 5)."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from msgspec import Struct

from kgguard.audit._amend import changed, founded
from kgguard.audit._changes import EVERY_GROUP
from kgguard.audit._entry import Entry
from kgguard.audit._note import Checkpoint
from kgguard.audit._roster import Rolled, Roster, RuleBroken
from kgguard.audit._rules import check_carried, check_statement
from kgguard.audit._trust import LogKey, TrustRoot
from kgguard.errors import Tampered


class Authority(Struct, frozen=True):
    """Every roster that the log has had, oldest first."""

    rosters: tuple[Roster, ...] = ()

    @property
    def now(self) -> Roster:
        """The roster in force."""
        return self.rosters[-1]

    def before(self, seq: int) -> Roster:
        """The roster under which entry `seq` was written; for entry 0, the one it founds."""
        return self.rosters[max(bisect_left(self.rosters, seq, key=lambda r: r.seq) - 1, 0)]

    def trust_root(self, witnesses: Sequence[str] = ()) -> TrustRoot:
        """The trust root that names each key which the log has had."""
        firsts = (next(run) for _, run in groupby(self.rosters, lambda roster: roster.log_key))
        keys = tuple(LogKey(vkey=str(r.log_key), seq=r.seq, hash=r.hash) for r in firsts)
        return TrustRoot(
            type="kgguard/trust/v1",
            log=self.now.log,
            vkey=keys[-1].vkey,
            keys=keys,
            witnesses=tuple(witnesses) or None,
        )

    def abandonment(self, checkpoint: Checkpoint) -> Rolled | None:
        """The signed rollback that gave up the history which this checkpoint is of, if any."""
        size, origin = checkpoint.size, checkpoint.origin
        return next((r for r in self.now.rollbacks if size > r.seq and origin in r.origins), None)

    def follow(self, entry: Entry, leaf: bytes) -> "Authority":
        """The authority after any entry, which must name the roster and policy then in force."""
        said = entry.statement
        if not self.rosters or (said and said.meaning == "administered"):
            return self.advance(entry, leaf)
        now = self.rosters[-1]
        if entry.control != now.seq or entry.policy != now.policy_digest:
            raise ValueError("it names a roster or policy that was not in force")
        if said or entry.seq < now.carried_until:
            check_carried(entry, now)
        return self

    def advance(self, entry: Entry, leaf: bytes) -> "Authority":
        """Check a control entry, and return the authority after it."""
        changes = entry.said.changes
        if entry.meaning != "administered" or not changes:
            raise RuleBroken("malformed", "a control entry must hold changes")
        if self.rosters:
            if entry.seq <= self.now.seq:
                raise RuleBroken("malformed", "control entries are out of order")
            check_statement(entry, self.now)
            roster = changed(self.now, changes, entry.principal, entry.seq)
        else:
            roster = founded(entry.said.log, changes)
            if entry.seq or not roster.holds(entry.principal, "admin", EVERY_GROUP):
                raise RuleBroken("malformed", "entry 0 must be signed by the admin that it names")
            check_statement(entry, roster)
        return Authority((*self.rosters, replace(roster, seq=entry.seq, hash=leaf.hex())))


def broken_chain(seq: int) -> Tampered:
    """The error when the `prev` of entry `seq` is wrong. The entry before it is then in doubt."""
    before = max(seq - 1, 0)
    return Tampered(f"entry {before}: the next entry does not follow it", seq=before)
