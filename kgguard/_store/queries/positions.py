"""A projection's position: its last change set, named so as to tell histories apart."""

from collections.abc import Sequence

from kgguard._store.queries.records import Records
from kgguard._store.view import View


def every_group(view: View) -> list[str]:
    """With those no longer active, whose records the graph still holds."""
    return sorted({group for roster in view.head.authority.rosters for group in roster.groups})


def wanted_position(view: View, groups: Sequence[str]) -> str:
    """The position of a projection that is up to date. Empty if nothing was applied."""
    applied = [seq for group in groups if (seq := Records(view).last_applied(group)) is not None]
    return _name(view, max(applied)) if applied else ""


def seq_of(view: View, position: str) -> int:
    """The entry that a position names, or -1 if it names none of this history."""
    seq = position.partition(":")[0]
    known = seq.isdecimal() and len(seq) < 18 and int(seq) < view.head.size
    return int(seq) if known and _name(view, int(seq)) == position else -1


def _name(view: View, seq: int) -> str:
    return f"{seq}:{view.entry(seq).nonce}"
