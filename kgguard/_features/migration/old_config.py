"""graphiti-local's configuration, read by its rules: loose keys, paths from the working folder."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from kgguard._files import read_text, shown
from kgguard._limits import SMALL_FILE_BYTES
from kgguard._settings.redirects import has_ledger, has_queue
from kgguard._settings.sections import Groups
from kgguard._settings.yaml_file import parse_yaml
from kgguard._validation import describe_problem
from kgguard.errors import InvalidInput

# A private-use character that hides `${` from expansion while the file is parsed.
_HIDDEN = "$\ue000{"


class _Loose(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class _Graph(_Loose):
    groups: Groups = ("main",)
    workspace_dir: str = "./workspace"


class _Ladybug(_Loose):
    path: str = "./workspace/graph.ladybug"
    layout: Literal["single", "per-group"] = "single"
    directory: str = "./workspace/groups"


class _Database(_Loose):
    provider: Literal["falkordb", "neo4j", "ladybug"] = "falkordb"
    ladybug: _Ladybug = _Ladybug()


class _Settings(_Loose):
    graph: _Graph = _Graph()
    database: _Database = _Database()


@dataclass(frozen=True)
class OldConfig:
    """`written` is the file's tree with no `${VAR}` expanded, and `expanded` the same with all."""

    path: Path
    written: dict[str, Any]
    expanded: dict[str, Any]
    groups: tuple[str, ...]
    provider: str
    # The folder at which its relative paths start.
    base: Path
    workspace: Path
    # Each Ladybug file by its group, or by "" where one file holds them all.
    graphs: dict[str, Path]


def read_old_config(path: Path, env: Mapping[str, str]) -> OldConfig:
    """Read graphiti-local's configuration as it would, with its paths resolved."""
    text = read_text(path, SMALL_FILE_BYTES, "graphiti-local's configuration")
    path = Path(os.path.realpath(path))
    document = parse_yaml(text, shown(path), env)
    expanded = _tidy(document.tree)
    try:
        settings = _Settings.model_validate(expanded)
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
        raise document.refusal(problem["loc"], describe_problem(problem)) from None
    written = _tidy(parse_yaml(text.replace("${", _HIDDEN), shown(path), {}).tree)
    try:
        # The working folder is graphiti-local's rule. The others are where it is usually run.
        readings = [
            OldConfig(
                path,
                written,
                expanded,
                settings.graph.groups,
                settings.database.provider,
                base,
                _workspace(settings, base, env),
                _graphs(settings, base),
            )
            for base in (Path.cwd(), path.parent, path.parent.parent)
        ]
    except (OSError, RuntimeError, ValueError):
        raise InvalidInput(
            f"{shown(path)} holds a path that cannot be resolved; check its ~, links and characters"
        ) from None
    return next(filter(_holds_data, readings), readings[0])


def _holds_data(old: OldConfig) -> bool:
    graphs = (file for file in old.graphs.values() if not has_ledger(old.workspace))
    return has_queue(old.workspace) or any(map(os.path.exists, graphs))


def _from(base: Path, path: str) -> Path:
    return (base / Path(path).expanduser()).resolve()


def _workspace(settings: _Settings, base: Path, env: Mapping[str, str]) -> Path:
    if override := env.get("KG_WORKSPACE_DIR"):
        folder = _from(Path.cwd(), override)
        if not has_ledger(folder):
            return folder
    return _from(base, settings.graph.workspace_dir)


def _graphs(settings: _Settings, base: Path) -> dict[str, Path]:
    ladybug = settings.database.ladybug
    if settings.database.provider != "ladybug":
        return {}
    if ladybug.layout == "single":
        return {"": _from(base, ladybug.path)}
    folder = _from(base, ladybug.directory)
    return {
        group: folder / f"{hashlib.sha256(group.encode()).hexdigest()}.ladybug"
        for group in settings.graph.groups
    }


def _tidy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tidy(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_tidy(each) for each in value]
    return value.replace(_HIDDEN, "${") if isinstance(value, str) else value
