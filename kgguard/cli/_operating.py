"""kg rebuild, kg backup, kg trust and kg ledger."""

from pathlib import Path
from typing import Annotated

import typer

from kgguard.cli import _human
from kgguard.cli._session import Apply, Session, command, given, subcommands

app = typer.Typer()
trust = subcommands(app, "trust", "Trust the snapshots of other logs.")


@command(app, "rebuild", "rebuild", "kg rebuild --apply")
def rebuild(session: Session, apply: Apply = False) -> None:
    """Make the graph, the index and the derived tables again from the log."""
    session.emit(session.guard.rebuild(apply=apply))


@command(app, "backup", "backup", "kg backup --output monday.db")
def backup(
    session: Session,
    output: Annotated[Path | None, "The backup to write."] = None,
    restore: Annotated[Path | None, "A backup to go back to."] = None,
    reason: Annotated[str | None, "Why; kept with the rollback."] = None,
    trust: Annotated[Path | None, "The trust root, if none is pinned."] = None,
    without_record: Annotated[bool, "Go back though what ended since is not known."] = False,
    apply: Apply = False,
) -> None:
    """Copy the ledger while it is in use; or, as an admin, go back to such a copy."""
    guard = session.guard
    if output and not restore:
        session.emit(guard.backup(output))
    elif restore and reason and not output:
        options = given(apply=apply, without_record=without_record, trust=trust)
        session.emit(guard.go_back(restore, reason=reason, **options))
    else:
        ways = "--output FILE to make a backup, or --restore FILE --reason WHY to go back to one"
        guard.refuse("backup", [output, restore, reason], f"give {ways}")


@command(trust, "add", "trust_add", "kg trust add their-trust.json --as ada")
def add(session: Session, file: Annotated[Path, typer.Argument(help="Its trust root.")]) -> None:
    """Trust a log, so that facts restored from it keep their approvers."""
    session.emit(session.guard.trust_add(file))


@command(trust, "remove", "trust_remove", "kg trust remove LOG_ID --as ada")
def remove(session: Session, log: str) -> None:
    """Stop trusting a log. Facts already restored stay as they are."""
    session.emit(session.guard.trust_remove(log))


@command(trust, "list", "trust_list", "kg trust list")
def list_trusted(session: Session) -> None:
    """List the trusted logs."""
    form = _human.listing("trusted", "log", "vkey", empty="No other log is trusted.")
    session.emit(session.guard.trust_list(), form)


ledger = subcommands(app, "ledger", "Choose where the ledger is kept.")


@command(ledger, "move", None, "kg ledger move --apply --as ada")
def move(session: Session, apply: Apply = False) -> None:
    """Move the ledger from SQLite to the PostgreSQL that the configuration names."""
    session.emit(session.guard.ledger_move(apply=apply))
