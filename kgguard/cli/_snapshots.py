"""kg export and kg ingest."""

import gc
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from kgguard.cli._documents import ingested
from kgguard.cli._session import Groups, Session, command, given
from kgguard.cli._terminal import progress
from kgguard.cli._watch import Watch

app = typer.Typer()


@command(app, "export", "export")
def export(
    session: Session,
    groups: Groups = None,
    output: Annotated[Path | None, typer.Option(help="By default, in the workspace.")] = None,
) -> None:
    """Write groups to a snapshot.

    Example: kg export example --output example.jsonl
    """
    session.emit(session.guard.export(groups or (), output=output))


def _flag(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text)


@command(app, "ingest", "ingest")
def ingest(
    session: Session,
    file: Annotated[Path, typer.Argument(metavar="INPUT", help="A file or a folder.")],
    apply: Annotated[bool, _flag("--apply", "Without it, only a dry run.")] = False,
    domain: Annotated[str | None, typer.Option(help="The group of records that name none.")] = None,
    input_format: Annotated[
        str | None,
        typer.Option(
            help="docx, pdf, xlsx, html, markdown, text, csv, json, jsonl, or by ending: auto."
        ),
    ] = None,
    collection: Annotated[
        str | None, typer.Option(help="The documents' collection. By default, their folder's name.")
    ] = None,
    confirm_removals: Annotated[
        bool, _flag("--confirm-removals", "Go on though most of the folder's documents are gone.")
    ] = False,
    link: Annotated[
        str | None, typer.Option(help="Where readers can open the file or folder.")
    ] = None,
    max_chars: Annotated[
        int | None, typer.Option(help="Split longer bodies: 12000 by default, 0 for never.")
    ] = None,
    no_resume: Annotated[bool, _flag("--no-resume", "Read again what has landed.")] = False,
    fail_fast: Annotated[bool, _flag("--fail-fast", "Stop at the first failed record.")] = False,
    skip_invalid: Annotated[
        bool,
        _flag("--skip-invalid", "Leave out malformed records; in a restore, refused ones too."),
    ] = False,
    review_output: Annotated[
        Path | None, typer.Option(help="Write the facts to this snapshot, for review.")
    ] = None,
    restore: Annotated[bool, _flag("--restore", "INPUT is a snapshot.")] = False,
    group: Annotated[str | None, typer.Option(help="Restore every record into this group.")] = None,
    review_decisions: Annotated[
        Path | None, typer.Option(help="Restore only the facts that this file accepts.")
    ] = None,
    approved_output: Annotated[
        Path | None, typer.Option(help="Where to write the snapshot of the accepted facts.")
    ] = None,
) -> None:
    """Ingest documents, or restore a snapshot. Also installed as kg-ingest.

    Example: kg ingest notes.jsonl --apply
    """
    for_snapshots = given(
        group=group, review_decisions=review_decisions, approved_output=approved_output
    )
    for_documents = given(
        domain=domain,
        review_output=review_output,
        collection=collection,
        link=link,
        confirm_removals=confirm_removals or None,
    )
    if misplaced := for_documents if restore else for_snapshots:
        flag = f"--{next(iter(misplaced)).replace('_', '-')}"
        why = f"{flag} {'does not go with' if restore else 'needs'} --restore"
        words = [file, *for_snapshots.values(), *for_documents.values()]
        advice = "documents take --domain, and snapshots --group"
        session.guard.refuse("restore" if restore else "ingest", words, f"{why}; {advice}")
    common = {"apply": apply, "skip_invalid": skip_invalid}
    if restore:
        progress(f"Checking {file.name} ...")
        _restore(session, file, {**common, **for_snapshots})
    else:
        reading = given(input_format=input_format, max_chars=max_chars, resume=not no_resume)
        _ingest(session, file, {**common, **for_documents, **reading, "fail_fast": fail_fast})


def _restore(session: Session, file: Path, options: Mapping[str, Any]) -> None:
    # A restore makes millions of objects and no cycles, which the collector would only rescan.
    gc.disable()
    try:
        session.emit(session.guard.restore(file, **options))
    finally:
        gc.enable()


def _ingest(session: Session, file: Path, options: Mapping[str, Any]) -> None:
    with Watch() as watch:
        result = session.guard.ingest(
            file, stop=watch.stop, progress=watch.progress, status=watch.status, **options
        )
    session.emit(result, ingested)
    if exits := {each["exit"] for each in result["failed"]}:
        session.exit_code = 3 if exits == {3} else 1
