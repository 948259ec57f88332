"""Whether a call made now could be decided, answered and recorded. A probe makes no entry."""

from collections.abc import Callable

from kgguard._kernel import Json
from kgguard._kernel.findings import NOTHING
from kgguard._policy.faults import fault_in
from kgguard._projections.projections import projections_of
from kgguard._workspace.active_policy import active_policy, whole_input
from kgguard._workspace.workspace import Workspace
from kgguard.audit._roster import Roster


def of(workspace: Workspace) -> dict[str, Callable[[], object]]:
    """The readiness checks by name. Each raises if its part cannot be used."""
    return {
        "ledger": lambda: _ledger(workspace),
        "graph": projections_of(workspace).ping,
        "policy": lambda: policy(workspace),
    }


def sample_read(workspace: Workspace, roster: Roster) -> Json:
    """The policy's input for a harmless `ask` by the local reader."""
    reader = {
        "time": int(workspace.sources.now().timestamp()),
        "needs": ["reader"],
        "principal": {"name": "local", "kind": "local", "roles": ["reader"]},
        "findings": NOTHING.for_policy(),
    }
    return whole_input(roster, reader, "read", "ask", roster.groups[0], "cli")


def _ledger(workspace: Workspace) -> None:
    with workspace.ledger.view() as view:
        workspace.log_key.require(view.roster.log_key)


def policy(workspace: Workspace) -> None:
    """A policy that denies the sample has still answered."""
    with workspace.ledger.view() as view:
        roster, active = view.roster, active_policy(view)
    decision = workspace.engine.decide(active, sample_read(workspace, roster))
    if fault := fault_in(decision.reasons):
        raise fault
