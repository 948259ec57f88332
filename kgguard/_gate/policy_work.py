"""Working on policies: why a past call was decided so, what a draft would change, and tests."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from kgguard._gate.active_policy import modules_of, whole_input
from kgguard._gate.auditing import Period, audited
from kgguard._gate.call import Call
from kgguard._gate.findings import FAULTS, NOTHING
from kgguard._gate.registry import Json, Outcome, operation
from kgguard._gate.requests import Request
from kgguard._gate.screening import refuse_secrets
from kgguard._policy.rego import Decision, Modules
from kgguard.audit._encoding import canonical, sha256_hex
from kgguard.audit._entry import Entry
from kgguard.errors import InvalidInput, NotFound

_SECONDS_TO_TEST = 120


class Explain(Request):
    seq: Annotated[int, Field(ge=0, lt=2**53)]


class Replay(Period):
    folder: Path


class Test(Request):
    folder: Path | None = None


def _input(call: Call, entry: Entry, recorded: Json) -> Json:
    roster = call.view.head.authority.before(entry.seq)
    return whole_input(roster, recorded, entry.action, entry.operation, entry.group, entry.via)


def _then(call: Call, entry: Entry) -> Modules:
    return modules_of(call.view, call.view.head.authority.before(entry.seq))


@operation("policy_explain", "audit", "auditor", Explain, scope="lookup")
def explain(call: Call, request: Explain) -> Outcome:
    view = call.view
    entry = view.entry(request.seq) if request.seq < view.head.size else None
    if entry is None or not audited(call, Period()).matches(entry):
        if entry and entry.group in call.roster.groups:
            call.subjects, call.reasons = (entry.group,), ("no_role",)
        raise NotFound("no entry of your groups has that seq; `kg audit log` lists them")
    activated = view.entry(view.head.authority.before(entry.seq).policy_seq)
    fields = (
        "seq",
        "time",
        "principal",
        "action",
        "operation",
        "group",
        "outcome",
        "reasons",
        "policy",
    )
    result: Json = {
        **entry.model_dump(mode="json", include=set(fields)),
        "activated": {
            "principal": activated.principal,
            "time": activated.time,
            "seq": activated.seq,
        },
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
    from kgguard._policy.rule_values import definitions, values

    modules = _then(call, entry)
    decision = call.site.engine.decide_here(entry.policy, modules, whole)
    defined = [each for each in definitions(modules) if not each.is_function]
    try:
        found = values(modules, sorted({each.path for each in defined}), whole, _SECONDS_TO_TEST)
    except ValueError:
        found = {}
    rules = [
        {
            "rule": each.name,
            "at": f"{each.module}:{each.line}",
            "value": found.get(each.path),
            "gives": [reason for reason in decision.reasons if f'"{reason}"' in each.source],
            "source": each.source,
        }
        for each in defined
    ]
    by_code = decision.allow and entry.outcome != "allow"
    reasons = ", ".join(entry.reasons if by_code else decision.reasons)
    faults = [FAULTS[reason][0] for reason in entry.reasons if reason in FAULTS]
    if faults and (entry.data or {}).get("engine"):
        by_code = True
        why = f"{faults[0]}, so kgguard denied it; `decision` is the activated policy's"
    elif by_code:
        why = f"the policy allowed it, but kgguard itself refused it or failed: {reasons}"
    elif decision.allow:
        why = f"{entry.principal} held a role that it needs, and no rule gave a reason to deny it"
    else:
        why = f"the policy denied it: {reasons or 'it gave no reason'}"
    if (entry.data or {}).get("engine") and not faults:
        why += " (asked on the OPA server)"
    return {
        "input": whole,
        "decision": {"allow": decision.allow, "reasons": list(decision.reasons)},
        "rules": rules,
        "decided_by": "code" if by_code else "policy",
        "why": why,
    }


def _questions(call: Call, entry: Entry, recorded: Json) -> Iterator[Json]:
    """An entry keeps its last input. One about a proposal followed one about the call alone."""
    yield _input(call, entry, recorded)
    if "proposal" in recorded:
        about_call = {key: value for key, value in recorded.items() if key != "proposal"}
        yield _input(call, entry, {**about_call, "findings": NOTHING.for_policy()})


def _ask(call: Call, digest: str, modules: Modules, questions: list[Json]) -> Decision:
    # Most inputs differ only in their time, so a policy that never reads it answers from memory.
    timeless = {} if any("time" in source for source in modules.values()) else {"time": 0}
    decisions = (
        call.site.engine.decide_here(digest, modules, {**q, **timeless}) for q in questions
    )
    return next((each for each in decisions if not each.allow), Decision(True))


def _change(call: Call, entry: Entry, recorded: Json, digest: str, draft: Modules) -> Json | None:
    questions = list(_questions(call, entry, recorded))
    now, denied = _ask(call, digest, draft, questions), entry.outcome == "deny"
    if now.allow != denied:
        return None
    if denied:
        # What kgguard itself refused, no policy would have let through.
        has_role = set(recorded["needs"]) & set(recorded["principal"]["roles"])
        then = _ask(call, entry.policy, _then(call, entry), questions[:1])
        if then.allow or not has_role or recorded["findings"]["secrets"]:
            return None
    return {
        "seq": entry.seq,
        "was": "deny" if denied else "allow",
        "now": "allow" if denied else "deny",
        "reasons": list(entry.reasons if denied else now.reasons),
        **entry.model_dump(include={"time", "principal", "operation", "group"}),
    }


@operation("policy_replay", "audit", "auditor", Replay)
def replay(call: Call, request: Replay) -> Outcome:
    """Each decision is made again with the time, the roles and the settings that it had."""
    from kgguard._policy.modules import read_modules, vet

    draft = read_modules(request.folder)
    refuse_secrets([*draft, *draft.values()])
    sample = call.trial("ask").ask(call.groups[0], NOTHING)
    warnings = vet(draft, sample, call.site.config.policy.timeout_seconds)
    digest, changed, replayed = sha256_hex(canonical(draft)), [], 0
    for entry in audited(call, request).all_entries(call.view):
        if entry.input is not None:
            replayed += 1
            if change := _change(call, entry, entry.input, digest, draft):
                changed.append(change)
    if not replayed:
        raise NotFound("no decision was made in that period; widen it", code="empty_period")
    changed.sort(key=lambda each: each["seq"])
    result = {"changed": changed, "replayed": replayed, "warnings": warnings}
    return Outcome(result, [call.draft(group) for group in call.groups])


@operation("policy_test", "audit", ("auditor", "admin"), Test, scope="log")
def test(call: Call, request: Test) -> Outcome:
    """On the embedded engine, which makes or confirms every decision."""
    from kgguard._policy.modules import default_modules, read_modules
    from kgguard._policy.rule_values import definitions, values

    folder = request.folder or call.site.config.policy.dir
    modules = read_modules(folder, tests=True) if folder else default_modules(tests=True)
    refuse_secrets([*modules, *modules.values()])
    tests = {each.path: each for each in definitions(modules) if each.name.startswith("test_")}
    if not tests:
        raise InvalidInput("there are no tests; add rules named test_… to a *_test.rego file")
    try:
        found = values(modules, list(tests), {}, _SECONDS_TO_TEST)
    except ValueError as error:
        raise InvalidInput(f"the tests cannot run: {error}; `opa check` says more") from None
    failed = [
        {"test": each.name, "at": f"{each.module}:{each.line}"}
        for path, each in tests.items()
        if found.get(path) is not True
    ]
    return Outcome({"passed": len(tests) - len(failed), "failed": failed}, [call.draft(None)])
