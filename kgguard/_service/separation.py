"""Whether this user alone can open the workspace. `separated` is claimed only while that holds."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, SecretStr

from kgguard._files import shown
from kgguard.config import Config

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


def exposure(config: Config, home: Path) -> str | None:
    """The first way in which another user could get in, and its fix."""
    return next(_exposures(config, home), None)


def _exposures(config: Config, home: Path) -> Iterator[str]:
    workspace, ladybug = config.graph.workspace_dir, config.database.ladybug
    apart = [p for p in (ladybug.path, ladybug.directory) if not p.is_relative_to(workspace)]
    # Nothing under a closed folder can be reached, but by a link that leads out of it.
    with suppress(OSError):
        apart += [each for each in workspace.iterdir() if each.is_symlink()]
    for path in (workspace, *apart):
        if found := _status(path):
            if found.st_uid != os.geteuid():
                yield f"{shown(path)} belongs to another user; chown it to the service's"
            if found.st_mode & _OTHERS:
                yield f"other users can open {shown(path)}; close it with chmod go-rwx"
    for path in (workspace, *apart, config.path, home):
        yield from _replaceable(path.resolve())
    found = _status(config.path)
    if found and stat.S_ISREG(found.st_mode) and found.st_mode & stat.S_IROTH:
        text = config.path.read_text(errors="replace")
        if any(secret in text for secret in _secrets(config)):
            yield f"other users can read a credential in {shown(config.path)}; chmod o-r it"


def _replaceable(path: Path) -> Iterator[str]:
    for each in (path, *path.parents):
        if (found := _status(each)) is None:
            continue
        shared = found.st_mode & _OTHERS_WRITE and not found.st_mode & stat.S_ISVTX
        if shared or found.st_uid not in (0, os.geteuid()):
            yield (
                f"another user can change {shown(each)}; give it to root or the service's user, "
                "and chmod go-w it"
            )


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr) and value:
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | tuple):
        for each in dict(value).values() if isinstance(value, BaseModel) else value:
            yield from _secrets(each)
