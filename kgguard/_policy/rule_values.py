"""The rules that some Rego defines, and the value of each, for explaining and for testing."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from kgguard._policy.faults import EvaluationError
from kgguard._policy.modules import package_roots
from kgguard._policy.rego import CompiledPolicy, load

_PACKAGE = re.compile(r"^package\s+([\w.]+)", re.M)
# As `opa fmt` leaves them, a rule starts in the first column and its body is indented.
_RULE = re.compile(
    r"^(?:default\s+)?(?!package\b|import\b|else\b)(\w+).*(?:\n+(?:[ \t}\])]|else\b).*)*", re.M
)


@dataclass(frozen=True)
class Definition:
    """One rule or function, with the file and line where it starts."""

    module: str
    line: int
    package: str
    name: str
    source: str

    @property
    def path(self) -> str:
        """Its place under `data`, written as an entrypoint is."""
        return f"{self.package}.{self.name}".replace(".", "/")

    @property
    def is_function(self) -> bool:
        """Whether it takes arguments, and so has no value of its own."""
        return self.source.removeprefix("default ").startswith(f"{self.name}(")


def definitions(modules: Mapping[str, str]) -> list[Definition]:
    """Each rule and function. They are found by their layout, with no `opa`."""
    found = []
    for module, text in modules.items():
        if package := _PACKAGE.search(text):
            for rule in _RULE.finditer(text):
                line = text.count("\n", 0, rule.start()) + 1
                found.append(Definition(module, line, package[1], rule[1], rule[0].rstrip()))
    return found


def values(policy: CompiledPolicy, policy_input: Any, timeout: float) -> dict[str, Any]:
    """By each definition's path. Undefined rules, and packages that fail, are left out."""
    data: Any = {}
    for root in package_roots(policy.modules.values()) if policy.wasm else ():
        with suppress(EvaluationError):
            data[root] = load(policy.wasm).evaluate(root, json.dumps(policy_input), timeout)
    found = {}
    for each in definitions(policy.modules):
        with suppress(LookupError, TypeError):
            found[each.path] = reduce(getitem, each.path.split("/"), data)
    return found
