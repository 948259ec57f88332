"""A policy gate and a signed audit trail in front of a Graphiti knowledge graph."""

from typing import TYPE_CHECKING, Any

from kgguard._version import __version__
from kgguard.errors import KgguardError

__all__ = ["Guard", "KgguardError", "__version__"]

if TYPE_CHECKING:
    from kgguard.guard import Guard
else:
    # Hidden from type checkers, which would take any misspelt name for one that it supplies.
    def __getattr__(name: str) -> Any:
        # Loaded on first use, so that `kg --help` and kgguard.errors do not pay for the gate.
        if name == "Guard":
            from kgguard.guard import Guard

            return Guard
        raise AttributeError(f"module 'kgguard' has no attribute {name!r}")
