"""kg audit: questions about the log, and its verification."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from kgguard.cli import _access_review, _activity, _human
from kgguard.cli._session import Session, command, given, group
from kgguard.cli._witness import witness
from kgguard.errors import Tampered, Unverifiable

app = typer.Typer()
audit = group("Read the log, and prove what it says.")
app.add_typer(audit, name="audit")
audit.add_typer(_access_review.commands)
audit.add_typer(_activity.commands)

Filter = Annotated[str | None, typer.Option()]
Output = Annotated[Path | None, typer.Option(help="The file to write.")]
Trust = Annotated[Path | None, typer.Option(help="A trust root from `kg audit trust`.")]


@command(audit, "log", "audit_log")
def log(
    session: Session,
    action: Filter = None,
    principal: Filter = None,
    group: Annotated[list[str] | None, typer.Option()] = None,
    outcome: Annotated[str | None, typer.Option(help="allow, deny or error.")] = None,
    since: Annotated[str | None, typer.Option(help="From this time on (ISO 8601).")] = None,
    until: Annotated[str | None, typer.Option(help="Before this time.")] = None,
    limit: Annotated[int, typer.Option(help="Give the newest so many; 0 gives all.")] = 100,
    before: Annotated[int | None, typer.Option(metavar="SEQ", help="Only earlier entries.")] = None,
) -> None:
    """List entries, oldest first.

    Example: kg audit log --outcome deny --since 2026-01-01
    """
    filters = given(action=action, principal=principal, outcome=outcome, since=since, until=until)
    columns = ("seq", "time", "principal", "via", "operation", "group", "outcome", "reasons")
    form = _human.listing("entries", *columns, empty="No entry matches.")
    session.emit(session.guard.audit_log(group or (), limit=limit, before=before, **filters), form)


@command(audit, "who", "who")
def who(session: Session, uuid: Annotated[str, typer.Argument(metavar="FACT_UUID")]) -> None:
    """Show who proposed, approved and applied a fact.

    Example: kg audit who FACT_UUID -H
    """
    session.emit(session.guard.who(uuid), _human.who)


def report(session: Session, check: Callable[[], _human.Json]) -> None:
    """A verdict is a result, so it goes to stdout whichever it is."""
    try:
        result = check()
    except (Tampered, Unverifiable) as fault:
        session.exit_code = fault.exit_code
        result = {
            "verdict": fault.default_code,
            "entries": fault.entries,
            "first_bad_seq": fault.seq if isinstance(fault, Tampered) else None,
            "assurance": None,
            "reason": str(fault),
        }
    session.emit(result)


@command(audit, "reset-clock", "clock_reset")
def reset_clock(
    session: Session, reason: Annotated[str, typer.Option(help="What was wrong with the clock.")]
) -> None:
    """Set the log's time back to this clock's, after a wrong clock moved it ahead.

    Example: kg audit reset-clock --reason "The host started with the wrong date." --as ada
    """
    session.emit(session.guard.clock_reset(reason=reason))


@command(audit, "verify", None)
def verify(
    session: Session,
    trust: Trust = None,
    since: Annotated[Path | None, typer.Option(help="A checkpoint that you kept.")] = None,
    pin: Annotated[
        bool, typer.Option("--pin", help="If valid, trust this root hereafter.")
    ] = False,
) -> None:
    """Check the chain, the tree, every signature and every table.

    Example: kg audit verify --since last-month.checkpoint
    """
    report(session, lambda: session.guard.audit_verify(trust=trust, since=since, pin=pin))


@command(audit, "checkpoint", "checkpoint")
def checkpoint(session: Session, output: Output = None) -> None:
    """Give the signed checkpoint. Kept elsewhere, it exposes a later rollback.

    Example: kg audit checkpoint --output today.checkpoint
    """
    session.emit(session.guard.checkpoint(output=output))


command(audit, "witness", "witness")(witness)


@command(audit, "trust", "trust_root")
def trust(session: Session, output: Output = None) -> None:
    """Give the trust root, which others need in order to verify this log.

    Example: kg audit trust --output trust.json
    """
    session.emit(session.guard.trust_root(output=output))


@command(audit, "receipt", "receipt")
def receipt(
    session: Session,
    uuid: Annotated[str, typer.Argument(metavar="FACT_UUID")],
    output: Output = None,
) -> None:
    """Give a small file that proves to an outsider who approved one fact.

    Example: kg audit receipt FACT_UUID --output receipt.json
    """
    session.emit(session.guard.receipt(uuid, output=output))


@command(audit, "check", None)
def check(session: Session, file: Path, trust: Trust = None) -> None:
    """Verify a receipt, a snapshot, an exported log or an evidence pack. It needs no workspace.

    Example: kg audit check receipt.json --trust trust.json
    """
    from kgguard.guard import Guard

    report(session, lambda: Guard.audit_check(file, trust=trust))


Since = Annotated[str | None, typer.Option(help="From this time on (ISO 8601).")]
Until = Annotated[str | None, typer.Option(help="Before this time.")]
Groups = Annotated[list[str] | None, typer.Option(help="By default, all that you audit.")]


@command(audit, "export", "audit_export")
def export(
    session: Session,
    output: Annotated[Path, typer.Option(help="The file to write.")],
    format: Annotated[
        str | None, typer.Option(help="jsonl (the default, and verifiable), csv, ocsf or sqlite.")
    ] = None,
    group: Groups = None,
    since: Since = None,
    until: Until = None,
    cursor: Annotated[
        Path | None, typer.Option(help="Go on from where this file says, and then advance it.")
    ] = None,
    after: Annotated[int | None, typer.Option(metavar="SEQ", help="Start past this entry.")] = None,
) -> None:
    """Write the log for an outsider, a spreadsheet, a SIEM or Datasette.

    Example: kg audit export --format ocsf --output events.jsonl --cursor siem.cursor
    """
    options = given(format=format, groups=group, since=since, until=until, cursor=cursor)
    session.emit(session.guard.audit_export(output, after=after, **options))


@command(audit, "report", "audit_report")
def evidence_pack(
    session: Session,
    output: Annotated[Path, typer.Option(help="The zip file to write.")],
    group: Groups = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write a signed evidence pack: a printable report, and the proofs behind it.

    Example: kg audit report --group example --since 2026-01-01 --output pack.zip
    """
    options = given(groups=group, since=since, until=until)
    session.emit(session.guard.audit_report(output, **options))


@command(audit, "drift", "drift")
def drift(session: Session) -> None:
    """Compare the graph and the index with the ledger.

    Example: kg audit drift
    """
    result = session.guard.drift()
    columns = ("store", "problem", "group", "kind", "uuid")
    session.emit(result, _human.listing("drift", *columns, empty="Both agree with the ledger."))
    session.exit_code = Tampered.exit_code if result["drift"] else 0
