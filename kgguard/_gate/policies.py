"""Operations on the policy: show the active one, and activate another."""

from collections.abc import Sequence
from pathlib import Path

from kgguard._gate.active_policy import active_modules
from kgguard._gate.call import Call
from kgguard._gate.engines import publish
from kgguard._gate.findings import NOTHING
from kgguard._gate.principals import administer
from kgguard._gate.registry import Json, Outcome, operation
from kgguard._gate.requests import Request
from kgguard._gate.screening import secrets_in
from kgguard._gate.token_config import enrolment, not_activated
from kgguard._policy.rego import Modules
from kgguard.audit._changes import Activate, Policy, Rule, Settings
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._entry import Entry
from kgguard.config import Config
from kgguard.errors import InvalidInput


class ActivatePolicy(Request):
    folder: Path | None = None
    default: bool = False


def settings_of(config: Config, profile: str) -> Settings:
    """What the configuration asks for. None of it holds until an admin has signed it."""
    workspace = config.workspace
    return Settings.model_validate(
        {
            "profile": workspace.profile or profile,
            "quorum": {group: workspace.quorum_for(group) for group in config.graph.groups},
            "atomic_proposals": workspace.atomic_proposals,
            "reject_similarity": f"{workspace.reject_similarity:.6f}",
            "allow_corrections": workspace.allow_corrections,
            "require_source": workspace.require_source,
            "auto_approve": tuple(Rule(**dict(rule)) for rule in workspace.auto_approve) or None,
        }
    )


def activation(
    modules: Modules, settings: Settings
) -> tuple[Activate, list[tuple[str, str, bytes]]]:
    """The change, and the content that keeps the Rego itself in the ledger."""
    items = [("module", name, source.encode()) for name, source in sorted(modules.items())]
    digests = {name: sha256_hex(body) for _, name, body in items}
    return Activate(op="policy", policy=Policy(modules=digests, settings=settings)), items


def _differences(old: Settings, new: Settings) -> Json:
    before, after = old.plain(), new.plain()
    pairs = {key: (before.get(key), after.get(key)) for key in {**before, **after}}
    return {key: {"was": was, "now": now} for key, (was, now) in pairs.items() if was != now}


@operation("policy_show", "audit", ("auditor", "admin"), Request, scope="log")
def show(call: Call, request: Request) -> Outcome:
    roster = call.roster
    entry, settings = call.view.entry(roster.policy_seq), roster.settings.plain()
    waiting = _differences(roster.settings, settings_of(call.site.config, roster.settings.profile))
    waiting |= {section: {} for section in enrolment(call.site.config, call.view, bytes).sections()}
    settings["quorum"] = {group: settings["quorum"][group] for group in call.groups}
    result = {
        "policy": roster.policy_digest,
        "engine": call.site.config.policy.engine,
        "activated": {"principal": entry.principal, "time": entry.time, "seq": entry.seq},
        "settings": settings,
        "not_activated": sorted(waiting),
        "warnings": not_activated(call.site.config, call.view),
        "modules": dict(active_modules(call.view)),
    }
    return Outcome(result, [call.draft(None)])


@operation(
    "policy_activate",
    "policy",
    "admin",
    ActivatePolicy,
    scope="log",
    exclusive=True,
    asks_policy=False,
)
def activate(call: Call, request: ActivatePolicy) -> Outcome:
    """Sign a folder of Rego, or keep the active one, along with the configuration's settings."""
    from kgguard._policy.modules import default_modules, read_modules, vet

    config, roster = call.site.config, call.roster
    if request.folder and request.default:
        raise InvalidInput("give a folder or --default, not both")
    folder = None if request.default else request.folder or config.policy.dir
    warnings: list[str] = []
    if folder:
        modules: Modules = read_modules(folder)
        call.require(None, secrets_in([*modules, *modules.values()]))
        sample = call.trial("ask").ask(roster.groups[0], NOTHING)
        warnings = vet(modules, sample, config.policy.timeout_seconds)
    else:
        modules = default_modules() if request.default else active_modules(call.view)
    change, items = activation(modules, settings_of(config, roster.settings.profile))
    tokens = enrolment(config, call.view, call.site.sources.random)
    after, draft = administer(call, [change, *tokens.changes], call.seal([*items, *tokens.items]))
    result = {
        "policy": after.policy_digest,
        "modules": sorted(modules),
        "settings": after.settings.plain(),
        "changed": _differences(roster.settings, after.settings),
        "tokens": tokens.report,
    }

    def act(entries: Sequence[Entry]) -> Json:
        unpublished = publish(call.site)
        return {
            "warnings": [*warnings, *tokens.warnings, *unpublished],
            "audit_seq": entries[0].seq,
        }

    return Outcome(result, [draft], act)
