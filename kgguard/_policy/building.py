"""From Rego files to a policy that can be activated, or to the reason why there is none."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kgguard._policy import shipped
from kgguard._policy.builtins import SUPPLIED
from kgguard._policy.builtins.values import unsupported_directive
from kgguard._policy.compiler import Compiler, DoesNotCompile
from kgguard._policy.faults import EvaluationError
from kgguard._policy.modules import STRING, code_of, package_roots
from kgguard._policy.rego import BROKEN, ENTRYPOINT, TOO_SLOW, CompiledPolicy, Engine, Modules, load
from kgguard.errors import InvalidInput

_DATA = re.compile(r"(?<![\w.])data\.(\w+)")
_DECISION = re.compile(r"^\s*package\s+kgguard(\.decision\b|\s(?s:.*)\bdecision\b)", re.M)
# With these a decision could not be made again from its recorded input.
_IMPURE = re.compile(
    r"(?<![\w.])(http\.send|net\.lookup_ip_addr|opa\.runtime|rand\.intn|time\.now_ns"
    r"|uuid\.rfc4122|io\.jwt\.decode_verify|print(?=\s*\())\b"
)
# Each string, with the function whose first operand it is. Comments are matched to be skipped.
_LITERALS = re.compile(rf"(?:(?<![\w.])([\w.]++)\(\s*)?({STRING})|#[^\n]*")


def entrypoints(modules: Modules) -> list[str]:
    """Each package is one too, so that `kg policy explain` can show its rules with no `opa`."""
    return [ENTRYPOINT, *sorted(package_roots(modules.values()))]


def build(modules: Modules, env: Mapping[str, str]) -> CompiledPolicy:
    """Refuses what can never work as a policy. All but the default policy need `opa`."""
    if wasm := shipped.module_for(shipped.source_digests(modules)):
        return CompiledPolicy(modules, wasm)
    if fault := next(_faults_in_source(modules), None):
        raise _unfit(fault)
    compiler = Compiler(env)
    try:
        compiler.check(modules)
        wasm = compiler.build(modules, entrypoints(modules))
    except DoesNotCompile as error:
        raise _unfit(f"{error}; correct the Rego, and try again") from None
    try:
        lacking = load(wasm).host_builtins() - SUPPLIED.keys()
    except EvaluationError:
        raise _unfit("this `opa` builds a module that kgguard cannot run; use OPA 1.17") from None
    if lacking:
        raise _unfit(
            f"it calls {', '.join(sorted(lacking))}, which kgguard does not supply; write the "
            "rule with the built-ins that docs/policy.md lists"
        )
    return CompiledPolicy(modules, wasm)


def build_past(policy: CompiledPolicy, env: Mapping[str, str]) -> CompiledPolicy:
    """A policy that was once in force, with a module. It is not held to today's checks."""
    if policy.wasm:
        return policy
    modules = policy.modules
    return CompiledPolicy(modules, Compiler(env).build(modules, entrypoints(modules)))


def warnings_for(policy: CompiledPolicy, sample: Mapping[str, Any], engine: Engine) -> list[str]:
    """Try the policy on a sample call, and say if it gives no decision."""
    decision = engine.decide_here(policy, sample)
    if decision == TOO_SLOW:
        return [
            "the policy took too long or too much memory over a sample call, and will deny such "
            "calls"
        ]
    if decision == BROKEN:
        return ["the policy gave no {allow, reasons} for a sample call, and will deny such calls"]
    return []


def _faults_in_source(modules: Modules) -> Iterator[str]:
    """Those that OPA would let pass."""
    code = {name: code_of(source) for name, source in modules.items()}
    packages = package_roots(modules.values())
    for name, text in code.items():
        if call := _IMPURE.search(text):
            yield (
                f"{name} calls {call[0]}, but a decision must follow from its input alone; "
                "remove the call (the time is in input.time)"
            )
        # A rule that reads missing data is undefined, so the denial in it would never fire.
        if missing := next((root for root in _DATA.findall(text) if root not in packages), None):
            yield (
                f"{name} reads data.{missing}, which no .rego file defines; data files are not "
                f"loaded, so write the values as rules in `package {missing}`"
            )
        for function, literal in _LITERALS.findall(modules[name]):
            if fault := _fault_in_literal(function, literal[1:-1]):
                yield f"{name} has {fault}"
    if not any(map(_DECISION.search, code.values())):
        yield "no file defines `decision` in `package kgguard`; see docs/policy.md"


def _fault_in_literal(function: str, text: str) -> str | None:
    """A format or a pattern that the module would read otherwise than `opa eval` does."""
    if function == "sprintf" and (directive := unsupported_directive(text)):
        return f"{directive} in a sprintf, which kgguard does not supply; use %v"
    if function == "glob.match" and re.search(r"[()$]", text):
        return "`(`, `)` or `$` in a glob, which OPA's WebAssembly misreads; use regex.match"
    if re.search(r"\(\?<\w+>", text):
        return "(?<name>…) in a pattern, which OPA's WebAssembly cannot read; write (?P<name>…)"
    return None


def _unfit(why: str) -> InvalidInput:
    return InvalidInput(f"this cannot serve as the policy: {why}", code="bad_policy")
