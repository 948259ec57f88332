"""kg adopt."""

from typing import Annotated

import typer

from kgguard.cli._session import Session, command, given

app = typer.Typer()


@command(app, "adopt", "adopt")
def adopt(
    session: Session,
    group: Annotated[str, typer.Argument(help="The group to take over.")],
    source: Annotated[
        str | None, typer.Option("--from", help="Copy this group of Graphiti's, and leave it be.")
    ] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out the records that are refused.")
    ] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Import nothing: delete what others wrote there.")
    ] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Without it, only a dry run.")] = False,
) -> None:
    """Sign for a graph that Graphiti wrote in the configured database, as one import.

    Example: kg adopt example --apply
    """
    guard = session.guard
    if not discard:
        session.emit(
            guard.adopt(group, apply=apply, skip_invalid=skip_invalid, **given(source=source))
        )
    elif source is None and not skip_invalid:
        session.emit(guard.adopt(group, discard=True, apply=apply))
    else:
        guard.refuse("adopt", [group, source], "--discard imports nothing; give it only --apply")
