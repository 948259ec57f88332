"""Gathering the entries and proofs that let an outsider check a file."""

from collections.abc import Iterable, Sequence

from kgguard._anchors import latest_witnessed
from kgguard._kernel import Call, Json
from kgguard._store.view import View
from kgguard.audit._cosignature import cosigned
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._entry import Entry


class Issuing:
    """Begun before the file's entry is written, and finished under a checkpoint that covers it.

    Its operation must be exclusive, so that no fact or key changes in between.
    """

    def __init__(self, call: Call) -> None:
        view = call.view
        witnesses = call.workspace.config.audit.witnesses
        latest = witnesses and latest_witnessed(call.workspace.folder, view.checkpoint.origin)
        self.witnessed = latest if latest and view.extends(latest.size, latest.root) else None
        try:
            if self.witnessed:
                cosigned(self.witnessed, [each.vkey for each in witnesses])
        except ValueError:
            # One damaged file in the anchors would otherwise make every new proof `tampered`.
            self.witnessed = None

    @property
    def data(self) -> Json:
        """For the entry. Cosignatures that a verifier does not know are vouched for here."""
        return {"witnessed": sha256_hex(str(self.witnessed).encode())} if self.witnessed else {}

    def evidence(self, view: View, issued: Sequence[Entry], needed: Iterable[int]) -> Json:
        seqs = [entry.seq for entry in issued]
        entries = []
        for seq in sorted({*needed, *seqs, *(r.seq for r in view.head.authority.rosters)}):
            body, path = view.proof(seq)
            entries.append({"seq": seq, "body": body.decode(), "path": hexes(path)})
        evidence: Json = {
            "log": view.roster.log,
            "checkpoint": view.head.note,
            "issued": seqs,
            "entries": entries,
        }
        if old := self.witnessed:
            path = view.consistency(old.size)
            evidence["witnessed"] = {"checkpoint": str(old), "path": hexes(path)}
        return evidence


def hexes(path: Iterable[bytes]) -> list[str]:
    return [each.hex() for each in path]
