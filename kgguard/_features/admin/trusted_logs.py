"""Trusting another log, so that facts from its snapshots keep their original approvers."""

from pathlib import Path

from kgguard._features.admin.changes import administer, roster_change
from kgguard._features.evidence.offline import read_trust_root
from kgguard._files import shown
from kgguard._kernel import Call, Outcome, Request, operation
from kgguard._kernel.findings import secrets_in
from kgguard._remote import FileArgument, Remote
from kgguard.audit._base import LogId
from kgguard.audit._changes import Distrust, Trust
from kgguard.audit._note import VerifierKey
from kgguard.errors import InvalidInput, NotFound, Unverifiable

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
