"""The doctor's checks of the workspace: its files, ledger, keys, policy and roster."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from kgguard._auth.tokens.config import enrolment
from kgguard._features.admin.policies import differences, settings_of
from kgguard._features.erasure.scrubbing import outstanding
from kgguard._features.maintenance.doctor.report import Verdict
from kgguard._features.maintenance.probes import sample_read
from kgguard._files import shown
from kgguard._kernel.scope import Scope, closed_groups
from kgguard._policy.faults import fault_in
from kgguard._policy.modules import read_modules
from kgguard._policy.opa import OpaEngine
from kgguard._policy.rego import BROKEN, TOO_SLOW
from kgguard._store.queries.documents import Documents
from kgguard._store.queries.endings import Endings
from kgguard._store.queries.records import Records
from kgguard._workspace.active_policy import active_modules, active_policy
from kgguard._workspace.workspace import Workspace
from kgguard.audit._roster import Roster
from kgguard.errors import InvalidInput

_PROBE = b"kgguard doctor\n"


def folder(workspace: Workspace) -> Verdict:
    """Fails if the workspace's folder is missing or cannot be written."""
    path = shown(workspace.folder)
    if not workspace.folder.is_dir():
        return "fail", f"there is no folder {path}; run `kg init`, or check graph.workspace_dir"
    if not os.access(workspace.folder, os.W_OK | os.X_OK):
        return "fail", f"{path} is not writable, so no call can be recorded; check its owner"
    return "ok", f"{path} is writable"


def file_modes(workspace: Workspace) -> Verdict:
    """Warns if other OS users can open the workspace, the graph or the keys."""
    ladybug = workspace.config.database.ladybug
    tops = (workspace.folder, workspace.home, ladybug.path, ladybug.directory)
    paths = {path for top in tops for path in (top, *top.rglob("*"))}
    if exposed := sorted(filter(_is_open_to_others, paths)):
        return "warn", (
            f"other users have access to {len(exposed)} file(s) or folder(s), the first being "
            f"{shown(exposed[0])}; close them with chmod -R go-rwx"
        )
    return "ok", "only their owner can open the workspace, the graph and the keys"


def _is_open_to_others(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return bool(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))
    return False


def head(workspace: Workspace) -> Verdict:
    """Opening a view checks the head's signature, the roster behind it, and the pin."""
    with workspace.ledger.view():
        return "ok", "its newest checkpoint is sound; `kg audit verify` checks every entry"


def pin(workspace: Workspace) -> Verdict:
    """Warns if a replaced or rolled-back ledger would go unnoticed."""
    if workspace.pin.pinned_here() is None:
        return "warn", (
            "no trust root is pinned for this workspace, so a replaced ledger would pass; "
            "run `kg audit verify --trust FILE --pin`"
        )
    if workspace.pin.seen() is None:
        return "warn", "no checkpoint is kept, so a rollback would pass; run `kg audit verify`"
    return "ok", "the ledger has the pinned trust root, and continues the checkpoint last seen"


def log_key(workspace: Workspace) -> Verdict:
    """Fails if the log's key cannot sign."""
    # The probe is no checkpoint, and its signature is thrown away.
    workspace.log_key.sign(_roster(workspace).log_key, _PROBE)
    return "ok", "the key that the log names can sign"


def policy(workspace: Workspace, offline: bool = False) -> Verdict:
    """Asks the active policy about a sample read, on the OPA server too unless `offline`."""
    with workspace.ledger.view() as view:
        roster, active = view.roster, active_policy(view)
    sample = sample_read(workspace, roster)
    decision = workspace.engine.decide_here(active, sample)
    if decision in (BROKEN, TOO_SLOW):
        fault = "takes too long over" if decision == TOO_SLOW else "gives no decision on"
        return "fail", (
            f"the active policy {fault} a sample read, and denies such calls; have an admin "
            "run `kg policy activate` with a folder or --default"
        )
    if unusable := fault_in(decision.reasons):
        return "fail", str(unusable)
    if isinstance(workspace.engine, OpaEngine) and not offline:
        asked = workspace.engine.ask(active, sample)
        if unusable := fault_in(asked.reasons):
            return "fail", str(unusable)
    if not decision.allow:
        return "warn", "the active policy denies a sample read by `local`; see `kg policy show`"
    return "ok", "the active policy allows a sample read"


def activation(workspace: Workspace) -> Verdict:
    """Warns of edits to the configuration or the Rego that are not in force."""
    with workspace.ledger.view() as view:
        active, modules = view.roster.settings, active_modules(view)
        tokens = enrolment(workspace.config, view, bytes).sections()
    wanted = settings_of(workspace.config, active.profile)
    edited = sorted(differences(active, wanted))
    if active.quorum.keys() != wanted.quorum.keys():
        edited = ["graph.groups" if key == "quorum" else key for key in edited]
    edited += tokens
    try:
        if workspace.config.policy.dir and read_modules(workspace.config.policy.dir) != modules:
            edited.append("policy.dir")
    except InvalidInput as error:
        return "warn", f"policy.dir could not be activated: {error}"
    if edited:
        return "warn", (
            f"edited but not in force: {', '.join(edited)}; have an admin run `kg policy activate`"
        )
    return "ok", "the configuration's settings and policy are those in force"


def local_access(workspace: Workspace) -> Verdict:
    """Says which groups are closed to a caller with no name."""
    roster = _roster(workspace)
    granted = Scope.granted(roster, workspace.config.graph.groups, "local").roles
    if lost := [group for group in sorted(closed_groups(roster)) if granted.get(group)]:
        return "ok", (
            f"`local` is kept out of {', '.join(lost)}, which an agent or token may not read; "
            "there, name the caller with --as"
        )
    return "ok", "`local` can read nothing that an agent may not"


def citations(workspace: Workspace) -> Verdict:
    """Warns of current facts that were ingested with no citation."""
    uncited: set[str] = set()
    with workspace.ledger.view() as view:
        for group in workspace.config.graph.groups:
            records = Records(view)
            documents = Documents(view, records, group)
            endings = Endings(view, records, workspace.sources.now())
            uuids = (uuid for each in documents.unversioned() for uuid in each.entity_edges)
            facts = (fact for fact, _ in documents.facts(uuids))
            uncited |= {f.uuid for f in facts if not f.source and endings.is_current(f)}
    if uncited:
        return "warn", (
            f"{len(uncited):,} fact(s) that an earlier release ingested from files have no context "
            "or citation; ingest those files again with `kg ingest`, and approve the difference"
        )
    return "ok", "every current fact that was ingested from a file has its citation"


def erasure(workspace: Workspace) -> Verdict:
    """Warns if a file in the workspace may still hold erased text."""
    with workspace.ledger.view() as view:
        if warnings := outstanding(workspace, view).get("warnings"):
            return "warn", ". ".join(warnings)
    return "ok", "no file in the workspace is known to hold erased text"


def _roster(workspace: Workspace) -> Roster:
    with workspace.ledger.view() as view:
        return view.roster
