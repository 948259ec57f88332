"""kg rebuild, kg backup and kg trust."""

from pathlib import Path
from typing import Annotated

import typer

from kgguard.cli import _human
from kgguard.cli._session import Session, command, given, group

app = typer.Typer()
trust = group("Trust the snapshots of other logs.")
app.add_typer(trust, name="trust")

Apply = Annotated[bool, typer.Option("--apply", help="Without it, only a dry run.")]


@command(app, "rebuild", "rebuild")
def rebuild(session: Session, apply: Apply = False) -> None:
    """Make the graph, the index and the derived tables again from the log.

    Example: kg rebuild --apply
    """
    session.emit(session.guard.rebuild(apply=apply))


@command(app, "backup", "backup")
def backup(
    session: Session,
    output: Annotated[Path | None, typer.Option(help="The backup to write.")] = None,
    restore: Annotated[Path | None, typer.Option(help="A backup to go back to.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why; kept with the rollback.")] = None,
    trust: Annotated[Path | None, typer.Option(help="The trust root, if none is pinned.")] = None,
    without_record: Annotated[
        bool,
        typer.Option("--without-record", help="Go back though what ended since is not known."),
    ] = False,
    apply: Apply = False,
) -> None:
    """Copy the ledger while it is in use; or, as an admin, go back to such a copy.

    Example: kg backup --output monday.db
    """
    guard = session.guard
    if output and not restore:
        session.emit(guard.backup(output))
    elif restore and reason and not output:
        options = {"apply": apply, "without_record": without_record, **given(trust=trust)}
        session.emit(guard.go_back(restore, reason=reason, **options))
    else:
        why = (
            "give --output FILE to make a backup, or --restore FILE --reason WHY to go back to one"
        )
        guard.refuse("backup", [output, restore, reason], why)


@command(trust, "add", "trust_add")
def add(session: Session, file: Annotated[Path, typer.Argument(help="Its trust root.")]) -> None:
    """Trust a log, so that facts restored from it keep their approvers.

    Example: kg trust add their-trust.json --as ada
    """
    session.emit(session.guard.trust_add(file))


@command(trust, "remove", "trust_remove")
def remove(session: Session, log: str) -> None:
    """Stop trusting a log. Facts already restored stay as they are.

    Example: kg trust remove LOG_ID --as ada
    """
    session.emit(session.guard.trust_remove(log))


@command(trust, "list", "trust_list")
def list_trusted(session: Session) -> None:
    """List the trusted logs.

    Example: kg trust list
    """
    form = _human.listing("trusted", "log", "vkey", empty="No other log is trusted.")
    session.emit(session.guard.trust_list(), form)
