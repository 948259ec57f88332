"""Gathering the entries and proofs that let an outsider check a file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from kgguard._anchors.files import latest_witnessed
from kgguard._kernel import Call, Json
from kgguard._store.view import View
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._entry import Entry
from kgguard.audit._note import Checkpoint, Cosignature, cosigned


def last_witnessed(call: Call) -> tuple[Checkpoint | None, list[Cosignature]]:
    """The newest checkpoint of this log that went to a witness, and the known cosignatures."""
    view, vkeys = call.view, [each.vkey for each in call.workspace.config.audit.witnesses]
    note = vkeys and latest_witnessed(call.workspace.folder, view.checkpoint.origin)
    if note and view.extends(note.size, note.root):
        # A damaged one witnesses nothing, and must not make every new proof `tampered`.
        # `kg audit verify` says what is wrong with it.
        with suppress(ValueError):
            return note, cosigned(note, vkeys)
    return None, []


class ProofBuilder:
    """Begun before the file's entry is written, and finished under a checkpoint that covers it.

    Its operation must be exclusive, so that no fact or key changes in between.
    """

    def __init__(self, call: Call) -> None:
        self.witnessed, self.cosignatures = last_witnessed(call)

    @property
    def data(self) -> Json:
        """For the entry. Cosignatures that a verifier does not know are vouched for here."""
        return {"witnessed": sha256_hex(str(self.witnessed).encode())} if self.witnessed else {}

    def evidence(self, view: View, issued: Sequence[Entry], needed: Iterable[int]) -> Json:
        """A file's proof: its own entries, those `needed`, and the roster's, each with its path."""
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
    """A Merkle path as a proof holds it."""
    return [each.hex() for each in path]
