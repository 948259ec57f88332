"""What a snapshot's proof shows of who first approved its facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from kgguard._change_set import Part, Source
from kgguard._features.evidence.offline import has_proof, proof_path, read_proof
from kgguard._files import shown
from kgguard._kernel import Call, Json
from kgguard._kernel.findings import refuse_secrets
from kgguard._records import Fact
from kgguard.audit._application import Signatures
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._snapshot_proof import check_snapshot
from kgguard.errors import Tampered, Unverifiable


@dataclass(frozen=True)
class Provenance:
    """What a snapshot's proof shows: `none`, `untrusted` or `trusted`."""

    proof: str
    log: str = ""
    snapshot: str = ""
    signatures: Mapping[tuple[str, object], Signatures] = field(default_factory=dict)

    def report(self) -> Json:
        """The fields for the result of an import."""
        return {"proof": self.proof, **({"source_log": self.log} if self.log else {})}

    def sources(self, parts: Sequence[Part], original: Mapping[str, str]) -> tuple[Source, ...]:
        """One for each run of facts with the same signatures. `original` undoes any remapping."""
        signed = [
            (index, self.signatures.get((original.get(part.uuid, ""), part.fact)))
            for index, part in enumerate(parts, 1)
            if isinstance(part, Fact) and self.signatures
        ]
        runs = ((key, [i for i, _ in run]) for key, run in groupby(signed, lambda each: each[1]))
        return tuple(
            Source(log=self.log, snapshot=self.snapshot, signatures=key, first=run[0], last=run[-1])
            for key, run in runs
            if key
        )


def provenance(call: Call, snapshot: Path, data: bytes) -> Provenance:
    """A proof that lies beside a snapshot must hold, even if its log is not trusted."""
    if not has_proof(snapshot):
        return Provenance("none")
    try:
        proof = read_proof(snapshot, len(data))
        own = proof.log == call.roster.log
        root = call.view.head.authority.trust_root() if own else call.roster.trusted.get(proof.log)
        checked = check_snapshot(data, proof, root)
    except (Tampered, Unverifiable) as fault:
        advice = f"to sign for it as a fresh import, move {shown(proof_path(snapshot))} away"
        raise type(fault)(f"{fault}. Get a good copy; or, {advice}", code=fault.code) from None
    if root is None:
        return Provenance("untrusted", checked.log)
    names = {s.name for each in set(checked.signatures.values()) for s in each.signers}
    refuse_secrets(sorted(names))
    return Provenance("trusted", checked.log, sha256_hex(data), checked.signatures)
