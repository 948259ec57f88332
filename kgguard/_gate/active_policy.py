"""What the ledger gives a decision: the Rego that an admin activated, and its settings."""

from kgguard._gate.registry import Json
from kgguard._policy.rego import Modules
from kgguard._store.view import View, tampered
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._roster import Roster


def whole_input(
    roster: Roster, recorded: Json, action: str, operation: str, group: str | None, via: str
) -> Json:
    """The recorded input, with what the entry's other fields and the active policy supply."""
    settings = roster.settings
    return {
        **recorded,
        "action": action,
        "operation": operation,
        "group": group,
        "via": via,
        "settings": {**settings.plain(), "quorum": settings.quorum.get(group or "", 0)},
    }


def active_modules(view: View) -> Modules:
    return modules_of(view, view.roster)


def modules_of(view: View, roster: Roster) -> Modules:
    """The Rego that an admin signed for, read from the ledger and never from a folder."""
    proved = view.head.proved
    modules: Modules | None = proved.get(("policy", roster.policy_seq))
    if modules is None:
        items = [i for i in view.items(view.entry(roster.policy_seq)) if i.kind == "module"]
        if {item.id: sha256_hex(item.body) for item in items} != roster.policy.modules:
            raise tampered(roster.policy_seq, "its Rego is not the Rego that was activated")
        modules = {item.id: item.body.decode() for item in items}
        proved.keep(("policy", roster.policy_seq), modules)
    return modules
