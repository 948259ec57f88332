"""The rules that some Rego defines, and the value of each, for explaining and for testing."""

import json
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_PACKAGE = re.compile(r"^package\s+([\w.]+)", re.M)
# As `opa fmt` leaves them, a rule starts in the first column and its body is indented.
_RULE = re.compile(
    r"^(?:default\s+)?(?!package\b|import\b|else\b)(\w+).*(?:\n+(?:[ \t}\])]|else\b).*)*", re.M
)
_INPUT = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`|#.*|(?<![\w.])(input)\b')


@dataclass(frozen=True)
class Definition:
    module: str
    line: int
    package: str
    name: str
    source: str

    @property
    def path(self) -> str:
        return f"{self.package}.{self.name}".replace(".", "/")

    @property
    def is_function(self) -> bool:
        return self.source.removeprefix("default ").startswith(f"{self.name}(")


def definitions(modules: Mapping[str, str]) -> list[Definition]:
    found = []
    for module, text in modules.items():
        package = _PACKAGE.search(text)
        for rule in _RULE.finditer(text) if package else ():
            line = text.count("\n", 0, rule.start()) + 1
            found.append(
                Definition(module, line, package[1] if package else "", rule[1], rule[0].rstrip())
            )
    return found


def values(
    modules: Mapping[str, str], paths: Sequence[str], policy_input: Any, timeout: float
) -> dict[str, Any]:
    """Undefined rules, and those that fail, are left out. Raises ValueError.

    In a process of its own, since regopy can crash, hang, or print.
    """
    # regopy crashes on `with input as`, but not on `with input.key as`, so the input is nested.
    nested = {
        name: _INPUT.sub(lambda found: "input.whole" if found[1] else found[0], source)
        for name, source in modules.items()
    }
    # Here, since the child runs this file without kgguard.
    from kgguard._policy.rego import run_apart

    try:
        ran = run_apart(
            __file__, [nested, list(paths), json.dumps({"whole": policy_input})], timeout
        )
    except subprocess.TimeoutExpired:
        raise ValueError("it takes too long") from None
    if ran.returncode:
        raise ValueError("it does not compile")
    found: dict[str, Any] = json.loads(ran.stdout.splitlines()[-1])
    return found


def _evaluate(modules: dict[str, str], paths: list[str], input_json: str) -> dict[str, Any]:
    import regopy

    interpreter = regopy.Interpreter()
    interpreter.strict_built_in_errors = True
    for name, source in modules.items():
        interpreter.add_module(name, source)
    bundle, found = interpreter.build(None, paths), {}
    if not bundle.ok():
        sys.exit(1)
    for path in paths:
        try:
            interpreter.set_input_term(input_json)
            output = interpreter.query_bundle_entrypoint(bundle, path)
            (found[path],) = json.loads(str(output))["expressions"]
        except (ValueError, LookupError, regopy.RegoError):
            continue
    return found


if __name__ == "__main__":
    print("\n" + json.dumps(_evaluate(*json.load(sys.stdin))))
