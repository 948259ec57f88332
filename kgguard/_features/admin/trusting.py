"""Trusting another log, so that facts from its snapshots keep their original approvers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from kgguard._change_set import Part, Source
from kgguard._features.admin.changes import administer, roster_change
from kgguard._features.evidence.outside import has_proof, proof_path, read_proof, read_trust_root
from kgguard._files import shown
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._kernel.findings import refuse_secrets, secrets_in
from kgguard._records import Fact
from kgguard._remote import FileArgument, Remote
from kgguard.audit._application import Signatures
from kgguard.audit._base import LogId
from kgguard.audit._changes import Distrust, Trust
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._note import VerifierKey
from kgguard.audit._snapshot_proof import check_snapshot
from kgguard.errors import InvalidInput, NotFound, Tampered, Unverifiable

_READS_ROOT = Remote({"file": FileArgument("the trust root", ("",))}, signs="administered")


class _AddTrust(Request):
    file: Path


class _RemoveTrust(Request):
    log: LogId


@roster_change("trust_add", "trust", "admin", _AddTrust, remote=_READS_ROOT)
def add(call: Call, request: _AddTrust) -> Outcome:
    """Trust another log, so that facts restored from its snapshots keep their approvers."""
    try:
        root = read_trust_root(request.file).model_copy(update={"witnesses": None})
        names = [VerifierKey.parse(key.vkey).name for key in root.keys]
    except (Unverifiable, ValueError):
        raise InvalidInput(
            f"{shown(request.file)} is not a trust root; get one from `kg audit trust --output`"
        ) from None
    call.require(None, secrets_in(names))
    if root.log == call.roster.log:
        raise InvalidInput("that is this log's own root, and a log always trusts itself")
    if (known := call.roster.trusted.get(root.log)) and known.keys[0] != root.keys[0]:
        raise InvalidInput(
            "that root has the ID of a log that is trusted here, but another founding key; if it "
            f"is the true one, first run `kg trust remove {root.log}`"
        )
    _, draft = administer(call, [Trust(op="trust", root=root)])
    return Outcome({"trusted": root.log, "vkey": root.vkey}, [draft])


@roster_change("trust_remove", "trust", "admin", _RemoveTrust)
def remove(call: Call, request: _RemoveTrust) -> Outcome:
    """Stop trusting another log."""
    if request.log not in call.roster.trusted:
        raise NotFound("that log is not trusted here; see `kg trust list`")
    _, draft = administer(call, [Distrust(op="distrust", log=request.log)])
    return Outcome({"removed": request.log}, [draft])


@operation("trust_list", "audit", ("admin", "auditor"), Request, grouping="log")
def list_trusted(call: Call, request: Request) -> Outcome:
    """List the other logs that are trusted here."""
    roots = [{"log": root.log, "vkey": root.vkey} for root in call.roster.trusted.values()]
    return Outcome({"trusted": roots}, [call.draft(None)])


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
