"""The modules that come with kgguard, so that its own policy needs no `opa`.

`scripts/build_policy.py` makes them, and a test checks that each is the build of its source.
"""

from collections.abc import Mapping
from pathlib import Path

from kgguard._policy.modules import default_modules
from kgguard._policy.rego import CompiledPolicy, Modules
from kgguard.audit._encoding import sha256_hex

POLICY = Path(__file__).with_name("default.wasm")
TESTS = Path(__file__).with_name("default_test.wasm")

# The default policy of release 0.1.0, which differs in a comment and builds to the same module.
_EARLIER = {"kgguard.rego": "80ee148c16514019464fd6f306b6c32b170661596b7bb739d4deb5b5de17e534"}


def source_digests(modules: Modules) -> dict[str, str]:
    """The SHA-256 of each file, as an activation signs it."""
    return {name: sha256_hex(source.encode()) for name, source in modules.items()}


def default_policy() -> CompiledPolicy:
    """The shipped source with its shipped module."""
    return CompiledPolicy(default_modules(), POLICY.read_bytes())


def module_for(digests: Mapping[str, str]) -> bytes | None:
    """The shipped module, if these are the digests of the default policy's source."""
    is_default = digests in (_EARLIER, source_digests(default_modules()))
    return POLICY.read_bytes() if is_default else None
