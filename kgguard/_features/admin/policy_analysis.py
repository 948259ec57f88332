"""Analysing policies: why a past call was decided as it was, what a draft changes, and tests."""

from collections.abc import Iterator
from pathlib import Path

from kgguard._features.evidence.queries import Period, audited
from kgguard._features.shared import permissions
from kgguard._features.shared.requests import NonNegative
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._kernel.findings import NOTHING, refuse_secrets
from kgguard._policy.faults import FAULTS
from kgguard._policy.modules import default_modules, read_modules
from kgguard._policy.rego import WASM, CompiledPolicy, Decision
from kgguard._policy.rule_values import definitions, values
from kgguard._policy.shipped import module_for
from kgguard._remote import REGO_FOLDER, Remote
from kgguard._workspace.active_policy import policy_of, whole_input
from kgguard.audit._entry import Entry
from kgguard.errors import KgguardError, NotFound

_WITH_TESTS = REGO_FOLDER._replace(folder="rego_and_tests", default="policy_dir")
_EXPLAINED = {
    "seq",
    "time",
    "principal",
    "action",
    "operation",
    "group",
    "outcome",
    "reasons",
    "policy",
}


class _Explain(Request):
    seq: NonNegative


class _Replay(Period):
    folder: Path


class _Test(Request):
    folder: Path | None = None


def _input(call: Call, entry: Entry, recorded: Json) -> Json:
    roster = call.view.head.authority.before(entry.seq)
    return whole_input(roster, recorded, entry.action, entry.operation, entry.group, entry.via)


class _History:
    """The policies that were in force. One that an earlier release activated is compiled now."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._built: dict[int, CompiledPolicy] = {}
        self.warnings: list[str] = []

    def policy_at(self, entry: Entry) -> CompiledPolicy:
        """It has no module if none could be built, and then a warning says why."""
        from kgguard._policy.building import build_past

        view = self._call.view
        roster = view.head.authority.before(entry.seq)
        if (seq := roster.policy_seq) not in self._built:
            self._built[seq] = policy_of(view, roster)
            try:
                self._built[seq] = build_past(self._built[seq], self._call.workspace.env)
            except KgguardError as error:
                self.warnings.append(
                    f"the policy that an earlier release activated in entry {seq} cannot be "
                    f"evaluated: {error}"
                )
        return self._built[seq]


@operation("policy_explain", "audit", "auditor", _Explain, grouping="lookup")
def explain(call: Call, request: _Explain) -> Outcome:
    """Explain why a past call was allowed or denied, with the policy's input and rules."""
    view = call.view
    entry = view.entry(request.seq) if request.seq < view.head.size else None
    if entry is None or not audited(call, Period()).matches(entry):
        if entry and entry.group in call.roster.groups:
            call.subjects, call.reasons = (entry.group,), ("no_role",)
        raise NotFound("no entry of your groups has that seq; `kg audit log` lists them")
    activated = view.entry(view.head.authority.before(entry.seq).policy_seq)
    result: Json = {
        **entry.some(*_EXPLAINED),
        "activated": {key: getattr(activated, key) for key in ("principal", "time", "seq")},
        "engine": None if entry.input is None else (entry.data or {}).get("engine", "embedded"),
        "input": None,
        "decision": None,
        "rules": [],
        "decided_by": "code",
        "why": "the policy was not asked: a failed login is refused before it, and a few "
        "operations, such as activating a policy, do not depend on it",
    }
    if entry.input is not None:
        result |= _decided(call, entry, _input(call, entry, entry.input))
    group = entry.group if entry.group in call.groups else None
    return Outcome(result, [call.draft(group, data={"entry": entry.seq})])


def _decided(call: Call, entry: Entry, whole: Json) -> Json:
    history = _History(call)
    policy = history.policy_at(entry)
    decision = call.workspace.engine.decide_here(policy, whole)
    given = decision.reasons if policy.wasm else entry.reasons
    defined = [each for each in definitions(policy.modules) if not each.is_function]
    found = values(policy, whole, call.workspace.config.policy.timeout_seconds)
    rules = [
        {
            "rule": each.name,
            "at": f"{each.module}:{each.line}",
            "value": found.get(each.path),
            "gives": [reason for reason in given if f'"{reason}"' in each.source],
            "source": each.source,
        }
        for each in defined
    ]
    shown = {"input": whole, "rules": rules}
    if policy.wasm is None:
        decided_by = "policy" if entry.outcome == "allow" else None
        return {**shown, "decided_by": decided_by, "why": history.warnings[0]}
    on_opa = (entry.data or {}).get("engine")
    by_code = decision.allow and entry.outcome != "allow"
    reasons = ", ".join(entry.reasons if by_code else decision.reasons)
    faults = [FAULTS[reason][0] for reason in entry.reasons if reason in FAULTS]
    signed = call.view.head.authority.before(entry.seq).policy.modules
    earlier = WASM not in signed and module_for(signed) is None
    if faults and on_opa:
        by_code = True
        why = f"{faults[0]}, so kgguard denied it; `decision` is the activated policy's"
    elif "policy_not_compiled" in entry.reasons:
        by_code = True
        why = f"{faults[0]}, so kgguard denied it; `decision` is what its Rego gives"
    elif earlier and decision.allow and entry.outcome == "deny":
        why = (
            f"OPA's evaluation allows it, so kgguard itself refused it, or the Rego engine of an "
            f"earlier release did: {reasons}"
        )
    elif earlier and not decision.allow and entry.outcome == "allow":
        why = f"the Rego engine of an earlier release allowed it, but OPA's denies it: {reasons}"
    elif by_code:
        why = f"the policy allowed it, but kgguard itself refused it or failed: {reasons}"
    elif decision.allow:
        why = f"{entry.principal} held a role that it needs, and no rule gave a reason to deny it"
    else:
        why = f"the policy denied it: {reasons or 'it gave no reason'}"
    if on_opa and not faults:
        why += " (asked on the OPA server)"
    answer = {"allow": decision.allow, "reasons": list(decision.reasons)}
    return {**shown, "decision": answer, "decided_by": "code" if by_code else "policy", "why": why}


def _questions(call: Call, entry: Entry, recorded: Json) -> Iterator[Json]:
    """An entry keeps its last input. One about a proposal followed one about the call alone."""
    yield _input(call, entry, recorded)
    if "proposal" in recorded:
        about_call = {key: value for key, value in recorded.items() if key != "proposal"}
        yield _input(call, entry, {**about_call, "findings": NOTHING.for_policy()})


def _ask(call: Call, policy: CompiledPolicy, questions: list[Json]) -> Decision:
    # Most inputs differ only in their time, so a policy that never reads it answers from memory.
    timeless = {} if any("time" in source for source in policy.modules.values()) else {"time": 0}
    decisions = (call.workspace.engine.decide_here(policy, {**q, **timeless}) for q in questions)
    return next((each for each in decisions if not each.allow), Decision(True))


def _change(
    call: Call, entry: Entry, recorded: Json, draft: CompiledPolicy, history: _History
) -> Json | None:
    questions = list(_questions(call, entry, recorded))
    now, denied = _ask(call, draft, questions), entry.outcome == "deny"
    if now.allow != denied:
        return None
    if denied:
        # What kgguard itself refused, no policy would have let through.
        has_role = set(recorded["needs"]) & set(recorded["principal"]["roles"])
        then = _ask(call, history.policy_at(entry), questions[:1])
        if then.allow or not has_role or recorded["findings"]["secrets"]:
            return None
    return {
        "seq": entry.seq,
        "was": "deny" if denied else "allow",
        "now": "allow" if denied else "deny",
        "reasons": list(entry.reasons if denied else now.reasons),
        **entry.some("time", "principal", "operation", "group"),
    }


@operation("policy_replay", "audit", "auditor", _Replay, remote=Remote({"folder": REGO_FOLDER}))
def replay(call: Call, request: _Replay) -> Outcome:
    """Show which past decisions a draft policy would change.

    Each is made again with the time, the roles and the settings that it had.
    """
    from kgguard._policy.building import build, warnings_for

    modules = read_modules(request.folder)
    refuse_secrets([*modules, *modules.values()])
    draft, history = build(modules, call.workspace.env), _History(call)
    sample = call.trial(permissions.ASK).ask(call.groups[0], NOTHING)
    warnings = warnings_for(draft, sample, call.workspace.engine)
    changed, replayed = [], 0
    for entry in audited(call, request).all_entries(call.view):
        if entry.input is not None:
            replayed += 1
            if change := _change(call, entry, entry.input, draft, history):
                changed.append(change)
    if not replayed:
        raise NotFound("no decision was made in that period; widen it", code="empty_period")
    changed.sort(key=lambda each: each["seq"])
    result = {"changed": changed, "replayed": replayed, "warnings": [*warnings, *history.warnings]}
    return Outcome(result, [call.draft(group) for group in call.groups])


@operation(
    "policy_test",
    "audit",
    ("auditor", "admin"),
    _Test,
    grouping="log",
    remote=Remote({"folder": _WITH_TESTS}),
)
def test(call: Call, request: _Test) -> Outcome:
    """Run a policy's Rego tests on the embedded engine, which makes or confirms every decision."""
    from kgguard._policy.testing import run_tests

    settings = call.workspace.config.policy
    folder = request.folder or settings.dir
    modules = read_modules(folder, tests=True) if folder else default_modules(tests=True)
    refuse_secrets([*modules, *modules.values()])
    results = list(run_tests(modules, call.workspace.env, settings.timeout_seconds))
    failed = [
        {"test": each.test.name, "at": f"{each.test.module}:{each.test.line}"}
        | ({"error": each.error} if each.error else {})
        for each in results
        if not each.passed
    ]
    return Outcome({"passed": len(results) - len(failed), "failed": failed}, [call.draft(None)])
