"""Whether a call made now could be decided, answered and recorded. A probe makes no entry."""

from collections.abc import Callable

from kgguard._gate.active_policy import active_policy, whole_input
from kgguard._gate.findings import NOTHING, fault_in
from kgguard._gate.registry import Json
from kgguard._gate.site import Site
from kgguard.audit._roster import Roster


def of(site: Site) -> dict[str, Callable[[], object]]:
    return {
        "ledger": lambda: _ledger(site),
        "graph": site.projections.ping,
        "policy": lambda: policy(site),
    }


def sample_read(site: Site, roster: Roster) -> Json:
    reader = {
        "time": int(site.sources.now().timestamp()),
        "needs": ["reader"],
        "principal": {"name": "local", "kind": "local", "roles": ["reader"]},
        "findings": NOTHING.for_policy(),
    }
    return whole_input(roster, reader, "read", "ask", roster.groups[0], "cli")


def _ledger(site: Site) -> None:
    with site.ledger.view() as view:
        site.log_key.require(view.roster.log_key)


def policy(site: Site) -> None:
    """A policy that denies the sample has still answered."""
    with site.ledger.view() as view:
        roster, active = view.roster, active_policy(view)
    decision = site.engine.decide(active, sample_read(site, roster))
    if fault := fault_in(decision.reasons):
        raise fault
