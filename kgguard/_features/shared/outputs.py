"""Files that a caller asks us to write."""

from collections.abc import Iterable
from pathlib import Path

from kgguard._files import private_dir, shown, writable_target, write_private
from kgguard._workspace.read_only import ReadOnlyWorkspace
from kgguard.errors import InvalidInput

_OURS = ("audit.", "erasures.", "log.key", "change.lock", "projections.lock", "index", "anchors")


def check_output(workspace: ReadOnlyWorkspace, path: Path) -> None:
    """Refuse, before anything is recorded as done, a path that would fail or destroy evidence."""
    target = writable_target(path)
    folder, graph = workspace.folder.resolve(), workspace.config.database.ladybug.path.resolve()
    inside = target.relative_to(folder).parts[0] if target.is_relative_to(folder) else ""
    if (
        inside.startswith(_OURS)
        or str(target).startswith(str(graph))
        or (
            target.parent == workspace.config.database.ladybug.directory
            and ".ladybug" in target.name
        )
        or target == workspace.config.path.resolve()
        or any(target.is_relative_to(workspace.home.resolve() / own) for own in ("keys", "pins"))
    ):
        raise InvalidInput(f"{shown(path)} is one of kgguard's own files; name another")


def write_output(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Write the file whole or not at all, for its owner alone, making its folder."""
    private_dir(path.parent)
    write_private(path, data)
