"""What rollbacks keep from coming back, though the ledger no longer holds its text."""

from collections.abc import Iterator

from kgguard._change_set import Tombstone, parse_tombstone
from kgguard._store.view import View, blaming
from kgguard.audit import _rules
from kgguard.audit._entry import Entry


def carried_steps(view: View, start: int = 0) -> Iterator[Entry]:
    """Those from entry `start` on. The rosters say where they are, so no table can hide one."""
    for roster in view.head.authority.rosters:
        for seq in range(max(roster.seq + 1, start), min(roster.carried_until, view.head.size)):
            entry = view.entry(seq)
            with blaming(seq):
                _rules.check_carried(entry, roster)
            yield entry


def tombstones(view: View, group: str) -> list[tuple[int, Tombstone]]:
    """Each of the group's, with the seq of its proposal."""
    name = ("tombstones", group, min(view.roster.carried_until, view.head.size))
    found: list[tuple[int, Tombstone]] | None = view.head.proved.get(name)
    if found is None:
        found = []
        for entry in carried_steps(view):
            if (entry.meaning, entry.group) == ("proposed", group):
                with blaming(entry.seq):
                    _rules.check_step(entry, (), view.head.authority.before)
                    items = (item for item in view.items(entry) if item.kind == "tombstone")
                    found += ((entry.seq, parse_tombstone(item)) for item in items)
        view.head.proved.keep(name, found)
    return found
