"""kg ledger."""

import typer

from kgguard.cli._operating import Apply
from kgguard.cli._session import Session, command, group

app = typer.Typer()
ledger = group("Choose where the ledger is kept.")
app.add_typer(ledger, name="ledger")


@command(ledger, "move", None)
def move(session: Session, apply: Apply = False) -> None:
    """Move the ledger from SQLite to the PostgreSQL that the configuration names.

    Example: kg ledger move --apply --as ada
    """
    session.emit(session.guard.ledger_move(apply=apply))
