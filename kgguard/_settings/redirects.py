"""Where a migrated configuration or workspace has gone, for scripts that still name it."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from kgguard._files import private_dir, shown, write_private
from kgguard.errors import InvalidInput

OLD_DEFAULT = "config/falkordb.yaml"
QUEUE_FILES = ("pending.jsonl", "archive.jsonl")


def _place(old: Path, env: Mapping[str, str]) -> Path:
    if named := env.get("KGGUARD_HOME"):
        home = Path(named).expanduser().absolute()
    else:
        from platformdirs import user_data_path

        home = user_data_path("kgguard")
    key = hashlib.sha256(os.fsencode(os.path.realpath(old))).hexdigest()
    return home / "redirects" / f"{key}.json"


def redirected(old: Path, env: Mapping[str, str]) -> Path | None:
    """Where `kg migrate` moved this path to, if it did."""
    try:
        place = _place(old, env)
        data = place.read_bytes()
    except (OSError, RuntimeError, ValueError):
        return None
    try:
        return Path(json.loads(data)["to"])
    except (ValueError, LookupError, TypeError):
        raise InvalidInput(
            f"the redirect at {shown(place)} is damaged; delete it, and run `kg migrate` again"
        ) from None


def redirect(old: Path, new: Path, env: Mapping[str, str]) -> None:
    """Note in KGGUARD_HOME that `new` replaces `old`."""
    place = _place(old, env)
    private_dir(place.parent)
    write_private(place, json.dumps({"from": os.path.realpath(old), "to": str(new)}).encode())


def has_ledger(folder: Path) -> bool:
    """Whether the folder holds kgguard's SQLite ledger."""
    return os.path.lexists(folder / "audit.db")


def has_queue(folder: Path) -> bool:
    """Whether the folder holds graphiti-local's review queue."""
    return any(os.path.lexists(folder / name) for name in QUEUE_FILES)


def _is_old_workspace(folder: Path) -> bool:
    # The log's key marks a workspace of ours that has lost its ledger.
    if has_ledger(folder) or os.path.lexists(folder / "log.key"):
        return False
    names = ("ingest-receipts.jsonl", "graph.ladybug", "groups")
    return has_queue(folder) or any(os.path.lexists(folder / name) for name in names)


def refuse_old_workspace(folder: Path) -> None:
    """Its graph file has the name of ours, and would be rebuilt as a damaged projection."""
    if _is_old_workspace(folder):
        raise InvalidInput(
            f"{shown(folder)} is graphiti-local's workspace, which kgguard never writes to; run "
            "`kg migrate OLD_CONFIG`, or if that is done, set KGGUARD_CONFIG to the new "
            "configuration and unset KG_WORKSPACE_DIR",
            code="not_migrated",
        )
