"""Finding an operation by its name.

`scripts/generate.py` writes `catalog.json` from the declarations. With it a command imports only
the feature that it runs, and a thin client imports none.
"""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgguard._remote import FileArgument, Remote

if TYPE_CHECKING:
    from kgguard._kernel import Operation

CATALOG_FILE = Path(__file__).with_name("catalog.json")


@cache
def _catalog() -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = json.loads(CATALOG_FILE.read_bytes(), object_hook=_frozen)
    return rows


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}


@cache
def _declared(place: str) -> "Operation":
    module, _, attribute = place.partition(":")
    declared: Operation = getattr(import_module(module), attribute)
    return declared


def operation_named(name: str) -> "Operation":
    """For an unknown name, an operation that records the call and refuses it."""
    row = _catalog().get(name)
    return _declared(row["declared"] if row else "kgguard._features.shared.unknown:UNKNOWN")


def operations() -> dict[str, "Operation"]:
    """Every operation that can be called by name."""
    return {name: operation_named(name) for name in _catalog()}


def remote_of(name: str) -> Remote:
    """The operation's `remote`, without importing it."""
    fields = _catalog().get(name, {}).get("remote", {})
    files = {argument: FileArgument(**each) for argument, each in fields.get("files", {}).items()}
    return Remote(**{**fields, "files": files})
