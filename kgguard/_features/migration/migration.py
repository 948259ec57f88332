"""Moving in from graphiti-local: choosing or founding the workspace that it all moves to."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import ValidationError

from kgguard._features.admin.new_workspace import create_workspace
from kgguard._features.migration.facts import OldFacts, old_facts
from kgguard._features.migration.importer import Facade, Importer
from kgguard._features.migration.new_config import render, translate
from kgguard._features.migration.old_config import OldConfig, read_old_config
from kgguard._features.migration.old_queue import Line, read_queue
from kgguard._files import private_dir, shown, write_private
from kgguard._kernel import Json, Request
from kgguard._kernel.caller import os_user
from kgguard._kernel.findings import refuse_secrets
from kgguard._keys.passphrases import Passphrases
from kgguard._settings.redirects import has_ledger, redirect, redirected
from kgguard._validation import describe_validation
from kgguard.config import Config, find_config, load_config
from kgguard.errors import InvalidInput

Env = Mapping[str, str]
Opener = Callable[[Config, str | None, Env], Facade]


class _Migrate(Request):
    old_config: Path
    config: Path | None = None
    snapshot: Path | None = None
    group: str | None = None
    apply: bool = False
    principal: str | None = None
    admin: str | None = None
    profile: Literal["standard", "strict"] | None = None
    no_passphrase: bool = False


def migrate(arguments: Json, env: Env, passphrases: Passphrases, opener: Opener) -> Json:
    """Move a graphiti-local workspace in, or rehearse that. The old files are only read."""
    refuse_secrets([str(value) for value in arguments.values()])
    try:
        request = _Migrate.model_validate(arguments)
    except ValidationError as error:
        raise InvalidInput(describe_validation(error)) from None
    old = read_old_config(request.old_config, env)
    override = env.get("KG_WORKSPACE_DIR")
    if override and not has_ledger(Path(override).expanduser()):
        env = {name: value for name, value in env.items() if name != "KG_WORKSPACE_DIR"}
    with TemporaryDirectory(prefix="kgguard-migrate-") as folder:
        scratch = Path(folder)
        # Everything old is read first, so that a file which cannot be read changes nothing.
        graphs = old_facts(old, request.snapshot, request.group, scratch)
        lines = read_queue(old.workspace)
        if not (graphs or os.path.lexists(old.workspace)):
            raise InvalidInput(
                f"there is no workspace at {shown(old.workspace)}, and no graph; run this in the "
                "folder where you run graphiti-local, with the same environment"
            )
        return _Move(request, old, graphs, lines, env, passphrases, opener, scratch).run()


@dataclass
class _Move:
    request: _Migrate
    old: OldConfig
    graphs: list[OldFacts]
    lines: list[Line]
    env: Env
    passphrases: Passphrases
    opener: Opener
    scratch: Path

    def run(self) -> Json:
        request, old, env = self.request, self.old, self.env
        target, notes = self._target(), self._what_was_found()
        fresh = not os.path.lexists(target)
        text = b""
        if fresh:
            tree, differences = translate(old, target, self.scratch, env)
            notes += differences
            text = render(tree)
            write_private(self.scratch / "new.yaml", text)
            config = load_config(self.scratch / "new.yaml", env)
            workspace = (target.parent / tree["graph"]["workspace_dir"]).resolve()
        else:
            config = load_config(target, env)
            workspace = config.graph.workspace_dir
            self._check_apart(config)
        missing = self._missing_groups(config)
        founding = not has_ledger(workspace)
        principal = request.principal or env.get("KGGUARD_PRINCIPAL") or request.admin
        if founding:
            principal = request.admin or principal or os_user()
            if request.apply:
                config = self._found(target, text, principal)
            else:
                config, env = self._rehearsal(config, principal)
        with closing(self.opener(config, principal, env)) as guard:
            carried = Importer(guard, request.apply).run(self.graphs, self.lines)
        if request.apply:
            redirect(old.path, target, env)
            if old.workspace != workspace:
                redirect(old.workspace, workspace, env)
        notes.append(
            f"for this user, whatever names {shown(old.path)} or its workspace "
            f"{'now reaches' if request.apply else 'would reach'} the new one; other users set "
            f"KGGUARD_CONFIG={shown(target)}, drop --config and unset KG_WORKSPACE_DIR"
        )
        return {
            "applied": request.apply,
            "old_config": shown(old.path),
            "old_workspace": shown(old.workspace),
            "config": shown(target),
            "workspace": shown(workspace),
            "new_config": fresh,
            "admin": principal if founding else None,
            "missing_groups": missing,
            **carried,
            "notes": notes,
        }

    def _target(self) -> Path:
        """graphiti-local's own variables name its files, and so are not asked."""
        old, env = self.old.path, self.env
        named = self.request.config or env.get("KGGUARD_CONFIG")
        choices = (named, redirected(old, env), "kgguard.yaml")
        for path in (find_config(Path(choice), env) for choice in choices if choice):
            if Path(os.path.realpath(path)) != old:
                return path
        raise InvalidInput("the old configuration is kgguard.yaml; name a new file with --config")

    def _what_was_found(self) -> list[str]:
        old = self.old
        signs = {
            f"the old relative paths were taken to start at {shown(old.base)}, since nothing of "
            "graphiti-local's is at them from here": old.base != Path.cwd(),
            f"no queued item was found in {shown(old.workspace)}": not self.lines,
            "no Ladybug file was found, so no fact moves": not self.graphs,
        }
        return [note for note, seen in signs.items() if seen]

    def _check_apart(self, config: Config) -> None:
        ladybug, old = config.database.ladybug, self.old
        shared = config.graph.workspace_dir == old.workspace and not has_ledger(old.workspace)
        if shared or any(
            file == ladybug.path
            or (ladybug.layout != "single" and file.parent == ladybug.directory)
            for file in old.graphs.values()
            if file.exists()
        ):
            raise InvalidInput(
                f"{shown(config.path)} shares a workspace or a graph file with graphiti-local, "
                "whose files are never written to; give it its own, or pass --config NEW_FILE"
            )

    def _missing_groups(self, config: Config) -> list[str]:
        """The old groups that the configuration lacks. None of them may hold anything."""
        missing = [group for group in self.old.groups if group not in config.graph.groups]
        used = {str(line.fields.get("domain")) for line in self.lines}
        used |= {each.group or r.group_id for each in self.graphs for r in each.records}
        if used.intersection(missing):
            raise InvalidInput(
                f"{shown(config.path)} lacks groups of graphiti-local's: {', '.join(missing)}; "
                "add them to graph.groups, and have an admin run `kg policy activate`",
                code="unknown_group",
            )
        return missing

    def _found(self, target: Path, text: bytes, admin: str) -> Config:
        request = self.request
        if text:
            private_dir(target.parent)
            write_private(target, text)
        options = {"profile": request.profile, "no_passphrase": request.no_passphrase}
        try:
            create_workspace(target, {"admin": admin, **options}, self.env, self.passphrases)
        except BaseException:
            if text and not has_ledger(load_config(target, self.env).graph.workspace_dir):
                target.unlink()
            raise
        return load_config(target, self.env)

    def _rehearsal(self, config: Config, admin: str) -> tuple[Config, Env]:
        """With no gate yet to ask, a dry run asks a disposable one that has the same rules."""
        path, env = self.scratch / "rehearsal.yaml", {"KGGUARD_HOME": str(self.scratch / "home")}
        tree = {
            "graph": {"groups": list(config.graph.groups), "workspace_dir": "rehearsal"},
            "workspace": config.workspace.model_dump(mode="json", exclude_none=True),
        }
        write_private(path, json.dumps(tree).encode())
        options = {"admin": admin, "profile": self.request.profile, "no_passphrase": True}
        create_workspace(path, options, env, self.passphrases)
        return load_config(path, env), env
