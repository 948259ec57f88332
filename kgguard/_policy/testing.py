"""A policy's own tests, compiled by OPA and run on the engine that makes the decisions."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kgguard._policy import shipped
from kgguard._policy.compiler import Compiler, DoesNotCompile
from kgguard._policy.faults import EvaluationError
from kgguard._policy.modules import default_modules
from kgguard._policy.rego import Modules, load
from kgguard._policy.rule_values import Definition, definitions
from kgguard.errors import InvalidInput

_SECONDS_IN_ALL = 120


@dataclass(frozen=True)
class Result:
    """One test's outcome. `error` is set if it could not run to its end."""

    test: Definition
    passed: bool
    error: str | None = None


def _tests(modules: Modules) -> list[Definition]:
    found = definitions(modules)
    return [each for each in found if each.name.startswith("test_") and not each.is_function]


def _distinct(modules: Modules) -> Modules:
    """Tests that share a name are one rule to Rego, so one that passes would hide the others."""
    lines = {name: source.split("\n") for name, source in modules.items()}
    seen: Counter[str] = Counter()
    for test in _tests(modules):
        if earlier := seen[test.path]:
            line = lines[test.module][test.line - 1]
            renamed = line.replace(test.name, f"{test.name}__{earlier}", 1)
            lines[test.module][test.line - 1] = renamed
        seen[test.path] += 1
    return {name: "\n".join(each) for name, each in lines.items()}


def build_tests(modules: Modules, compiler: Compiler) -> bytes:
    """A module with an entrypoint for each test. Raises InvalidInput if it does not compile."""
    distinct = _distinct(modules)
    try:
        return compiler.build(distinct, [each.path for each in _tests(distinct)])
    except DoesNotCompile as error:
        raise InvalidInput(f"the tests cannot run: {error}; correct the Rego") from None


def run_tests(modules: Modules, env: Mapping[str, str], timeout: float) -> Iterator[Result]:
    """`timeout` is for each test."""
    tests = _tests(modules)
    if not tests:
        raise InvalidInput("there are no tests; add rules named test_… to a *_test.rego file")
    is_default = modules == default_modules(tests=True)
    program = load(
        shipped.TESTS.read_bytes() if is_default else build_tests(modules, Compiler(env))
    )
    deadline = time.monotonic() + _SECONDS_IN_ALL
    for test, built in zip(tests, _tests(_distinct(modules)), strict=True):
        if time.monotonic() > deadline:
            raise InvalidInput(f"the tests take over {_SECONDS_IN_ALL} s; run fewer at a time")
        try:
            value = program.evaluate(built.path, "{}", timeout)
        except EvaluationError as error:
            yield Result(test, False, str(error))
        else:
            # A case that fails is merely absent from the value, so none can be counted as passed.
            cases = "it has cases, which only `opa test` can run" if type(value) is dict else None
            yield Result(test, value is True, cases)
