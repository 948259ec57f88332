"""The full check of a ledger (SPEC section 9). It needs no key, no policy and no write access."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

from kgguard._store.database import checking_file
from kgguard._store.head import stored_note
from kgguard._store.replay import Observers, Replay
from kgguard._store.sql import Db
from kgguard.audit._control import Authority
from kgguard.audit._note import Checkpoint
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Tampered, Unverifiable


@dataclass(frozen=True)
class Verified:
    checkpoint: Checkpoint
    authority: Authority
    # Kept checkpoints of a history that a signed rollback gave up.
    abandoned: tuple[Checkpoint, ...]

    @property
    def rollbacks(self) -> list[dict[str, object]]:
        return [each.plain() for each in self.authority.now.rollbacks]


def verify(
    db: Db,
    trust: TrustRoot,
    kept: Sequence[Checkpoint],
    observers: Observers | None = None,
) -> Verified:
    """Raises Tampered at the first entry in doubt. `kept` are checkpoints held elsewhere."""
    # An empty name gives a temporary file, so memory stays flat however long the log is.
    with closing(sqlite3.connect("")) as scratch, checking_file(db) as file_is_sound:
        replay = Replay(db, scratch)
        replay.run(trust, observers)
        authority = replay.authority
        excused = authority.abandonment if authority.rosters else lambda checkpoint: None
        checkpoint = _check_head(db, replay, [each for each in kept if not excused(each)])
        trust.check(authority.trust_root(), checkpoint.size)
        if trust.keys[-1].seq >= checkpoint.size:
            raise Tampered(
                "the ledger ends before a change of its key that the trust root knows",
                seq=checkpoint.size,
            )
        if checkpoint.size < authority.now.carried_until:
            raise Tampered(
                "the ledger ends before the last of the steps that its rollback carries",
                seq=checkpoint.size,
            )
        replay.check_nothing_else()
        if wrong := replay.wrong_tables():
            raise Tampered(
                f"the log is whole, but replaying it does not give the table {wrong[0]}; "
                "`kg rebuild --apply` makes it again",
                code="derived_table",
            )
        # An index that hides rows leaves its table looking right.
        if not file_is_sound():
            raise Tampered("SQLite finds the ledger's file inconsistent; put back a good copy")
    return Verified(checkpoint, authority, tuple(filter(excused, kept)))


def _check_head(db: Db, replay: Replay, kept: Sequence[Checkpoint]) -> Checkpoint:
    size = replay.frontier.size
    if not size:
        raise Tampered("the ledger holds no entries", seq=0)
    try:
        head = Checkpoint.parse(stored_note(db)[0])
    except ValueError as fault:
        raise Tampered(f"the ledger's checkpoint is unreadable: {fault}") from None
    agreed = [each.size for each in kept if replay.root_at(each.size) == each.root]
    vouched = max([replay.vouched, *agreed])
    if head.size < size:
        raise Tampered(f"entry {head.size}: no checkpoint signs it", seq=head.size)
    for each in chain([head], kept):
        whose = "the ledger's checkpoint" if each is head else "a checkpoint kept elsewhere"
        if each.size > size:
            raise Tampered(
                f"the ledger ends at {size} entries, but {whose} signs {each.size}: its tail "
                "was cut, or it was rolled back",
                seq=size,
            )
        if replay.root_at(each.size) != each.root:
            first = min(vouched, each.size - 1)
            raise Tampered(
                f"some entry from {first} to {each.size - 1} is not what {whose} signs", seq=first
            )
    for each in kept:
        try:
            each.check(replay.authority.before(each.size).log_key)
        except ValueError as fault:
            raise Unverifiable(f"a checkpoint kept elsewhere proves nothing: {fault}") from None
    try:
        head.check(replay.authority.now.log_key)
    except ValueError as fault:
        raise Tampered(f"the ledger's checkpoint: {fault}", seq=min(vouched, size - 1)) from None
    return head
