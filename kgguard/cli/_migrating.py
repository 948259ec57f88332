"""kg migrate and kg adopt: moving in from graphiti-local, and from Graphiti."""

from pathlib import Path
from typing import Annotated

import typer

import kgguard
from kgguard._visible import visible
from kgguard.cli import _human
from kgguard.cli._session import Apply, NoPassphrase, Session, command, given
from kgguard.cli._terminal import progress

app = typer.Typer()


def _report(result: _human.Json) -> list[str]:
    said = [f"{key[:-1]}: {visible(each)}" for key in ("notes", "warnings") for each in result[key]]
    rest = {key: value for key, value in result.items() if key not in ("notes", "warnings")}
    return [*_human.fields(rest), *said, *([] if result["applied"] else ["dry run; add --apply"])]


@command(
    app, "migrate", None, "kg migrate config/falkordb.yaml --snapshot old.jsonl --admin ada --apply"
)
def migrate(
    session: Session,
    old_config: Annotated[Path, typer.Argument(help="graphiti-local's configuration file.")],
    snapshot: Annotated[Path | None, "From its `kg export`. Not needed for Ladybug."] = None,
    apply: Apply = False,
    group: Annotated[str | None, "Put every fact in this group."] = None,
    admin: Annotated[
        str | None, "A new workspace's admin. By default --as, or the OS user."
    ] = None,
    profile: Annotated[str | None, "standard (the default) or strict."] = None,
    no_passphrase: NoPassphrase = False,
) -> None:
    """Move in from graphiti-local: its settings, facts, waiting items and rejections."""
    progress("Reading graphiti-local's files ...")
    result = kgguard.Guard.migrate(
        old_config,
        config=session.config,
        principal=session.principal,
        prompt=session.prompt,
        use_only_key=True,
        via="cli",
        apply=apply,
        no_passphrase=no_passphrase,
        **given(snapshot=snapshot, group=group, admin=admin, profile=profile),
    )
    session.emit(result, _report)
    session.exit_code = 1 if result["left_behind"] else 0


@command(app, "adopt", "adopt", "kg adopt example --apply")
def adopt(
    session: Session,
    group: Annotated[str, typer.Argument(help="The group to take over.")],
    source: Annotated[
        str | None, "Copy this group of Graphiti's, and leave it be.", "--from"
    ] = None,
    skip_invalid: Annotated[bool, "Leave out the records that are refused."] = False,
    discard: Annotated[bool, "Import nothing: delete what others wrote there."] = False,
    apply: Apply = False,
) -> None:
    """Sign for a graph that Graphiti wrote in the configured database, as one import."""
    guard = session.guard
    if not discard:
        session.emit(guard.adopt(group, apply=apply, skip_invalid=skip_invalid, source=source))
    elif source is None and not skip_invalid:
        session.emit(guard.adopt(group, discard=True, apply=apply))
    else:
        guard.refuse("adopt", [group, source], "--discard imports nothing; give it only --apply")
