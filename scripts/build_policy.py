"""Compile policies/ to the modules that ship in the package. A test fails when they differ."""

import os
from pathlib import Path

from kgguard._policy import shipped
from kgguard._policy.building import entrypoints
from kgguard._policy.compiler import Compiler
from kgguard._policy.modules import default_modules
from kgguard._policy.testing import build_tests


def modules() -> dict[Path, bytes]:
    compiler, policy = Compiler(os.environ), default_modules()
    compiler.check(policy)
    return {
        shipped.POLICY: compiler.build(policy, entrypoints(policy)),
        shipped.TESTS: build_tests(default_modules(tests=True), compiler),
    }


if __name__ == "__main__":
    for path, wasm in modules().items():
        path.write_bytes(wasm)
