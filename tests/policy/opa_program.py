"""The real `opa`, as the judge of what some Rego means."""

import json
import subprocess
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from shared_data import ROOT
from world import program

from kgguard._policy.compiler import Compiler
from kgguard._policy.rego import ENTRYPOINT, CompiledPolicy

CASES = ROOT / "tests" / "cases"
INPUT = json.loads((CASES / "rego-input.json").read_text())


def opa(*words, **options):
    ran = subprocess.run([program("opa"), *map(str, words)], capture_output=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def opa_eval(scratch, modules, query, given=INPUT):
    """The query's value, or None if it is undefined or its evaluation fails."""
    folder = Path(mkdtemp(dir=scratch))
    for name, source in modules.items():
        (folder / name).write_text(source)
    ran = subprocess.run(
        [program("opa"), "eval", "--stdin-input", "--data", folder, query],
        input=json.dumps(given).encode(),
        capture_output=True,
        env={"TZ": "UTC"},
    )
    printed = json.loads(ran.stdout)
    assert all(each["code"].startswith("eval_") for each in printed.get("errors", ())), printed
    return printed["result"][0]["expressions"][0]["value"] if "result" in printed else None


@cache
def compiled(source, *entrypoints):
    """With none of an activation's checks, so that any input will do."""
    program("opa")
    modules = {"p.rego": source}
    return CompiledPolicy(modules, Compiler({}).build(modules, [ENTRYPOINT, *entrypoints]))
