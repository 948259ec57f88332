"""kg documents, and the -H form of kg ingest."""

import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Annotated

import typer

from kgguard._visible import visible
from kgguard.cli import _human
from kgguard.cli._human import Json
from kgguard.cli._session import Groups, Session, command, given
from kgguard.cli._terminal import is_terminal

app = typer.Typer()

_COUNTS = ("added", "changed", "removed", "unchanged")
_PLACES_SHOWN = 8
_WIDEST_COLUMN = 80
# A new document is all additions, and its first few show how it was read.
_NEW_FACTS_SHOWN = 20


@command(app, "documents", "documents")
def documents(
    session: Session,
    groups: Groups = None,
    document: Annotated[
        str | None, typer.Option(help="Show this one's versions and current facts.")
    ] = None,
    collection: Annotated[str | None, typer.Option(help="Only those of this collection.")] = None,
    max_chars: Annotated[
        int | None, typer.Option(help="The most characters of JSON: by default, 2000000.")
    ] = None,
) -> None:
    """List the ingested documents, or show one.

    Example: kg documents example -H
    """
    options = given(document=document, collection=collection, max_chars=max_chars)
    session.emit(session.guard.documents(groups or (), **options), _listed)


def _listed(result: Json) -> list[str]:
    columns = ("group", "collection", "version", "facts", "approvers", "pending", "document")
    nothing = ["There are no documents; `kg ingest` adds them."]
    lines = _human.table(result["documents"], columns) if result["documents"] else nothing
    if result.get("versions"):
        of_each = ("version", "updated_at", "facts", *_COUNTS[:3], "approvers", "proposal")
        lines += ["", *_human.table(result["versions"], of_each), ""]
    for fact in result.get("facts", ()):
        lines += [visible(fact["fact"]), *_human.cited(fact)]
    return [*lines, *_human.footnotes(result)]


def ingested(result: Json) -> list[str]:
    """The difference, what gave no fact, and last a summary that says what to do."""
    rows = [each for each in result["documents"] if each["status"] != "unchanged"]
    parts = [
        list(_difference(result.get("difference", ()), rows)),
        _human.table(rows, ("status", "version", *_COUNTS, "document")) if rows else [],
        list(_not_read(result["not_read"])),
        [visible(f"INVALID {each['place']}: {each['error']}") for each in result["invalid"]],
        [visible(f"FAILED {each['place']}: {each['error']}") for each in result["failed"]],
        _human.fields({key: result.get(key) for key in ("contradictions", "flags")}),
        [*_human.footnotes(result), *_summary(result)],
    ]
    return [line for part in parts if part for line in ("", *part)][1:]


def _difference(rows: Sequence[Json], documents: Sequence[Json]) -> Iterator[str]:
    longest = max((len(each["old"] or "") for each in rows), default=0)
    width = wrapped = max((shutil.get_terminal_size().columns - 14) // 2, 24)
    if not is_terminal(sys.stdout):
        # In a file or a pipe each change is one line, so that it can be searched for.
        width, wrapped = min(longest, _WIDEST_COLUMN), sys.maxsize
    new = {each["document"] for each in documents if each["status"] == "new"}
    for document, found in groupby(rows, key=lambda each: each["document"]):
        changes = list(found)
        yield f"{visible(document)}:"
        if document in new:
            yield from (f"  added    {visible(e['new'])}" for e in changes[:_NEW_FACTS_SHOWN])
            if more := len(changes[_NEW_FACTS_SHOWN:]):
                yield f"  and {more:,} more, which are listed without -H"
            continue
        yield f"  {'':<9}{'OLD':<{width}} | NEW"
        for each in changes:
            sides = (textwrap.wrap(visible(each[key] or ""), wrapped) for key in ("old", "new"))
            for change, old, text in zip_longest([each["change"]], *sides, fillvalue=""):
                yield f"  {change:<9}{_human.padded(old, width)} | {text}".rstrip()


def _not_read(rows: Sequence[Json]) -> Iterator[str]:
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in rows:
        places[each["file"], each["why"]].append(_human.place(each))
    yield from ["Gave no fact:"] if rows else []
    for (file, why), found in places.items():
        listed = [each for each in dict.fromkeys(found) if each]
        more = f"; {len(listed) - _PLACES_SHOWN:,} more" if listed[_PLACES_SHOWN:] else ""
        where = f" ({'; '.join(listed[:_PLACES_SHOWN])}{more})" if listed else ""
        yield visible(f"  {file}{where}: {why}")


def _summary(result: Json) -> Iterator[str]:
    yield "Facts: " + ", ".join(f"{result[name]:,} {name}" for name in _COUNTS) + "."
    if result["not_read"]:
        files = len({each["file"] for each in result["not_read"]})
        yield f"{len(result['not_read']):,} place(s) in {files:,} file(s) gave no fact; see above."
    if result["failed"]:
        yield f"{len(result['failed']):,} failed or were refused; correct them, and ingest again."
    if result["interrupted"]:
        yield "Stopped on a signal; run it again to go on."
    if result.get("staged"):
        yield visible(f"Decide on each fact in {result['review_decisions']['output']}, then run:")
        yield visible(f"  {result['promote']}")
    elif result["planned"]:
        yield "This was a dry run; add --apply to ingest."
    elif waiting := result["proposals"] if result["queued"] else result.get("proposed"):
        ids = waiting if isinstance(waiting, str) else " ".join(waiting)
        yield f"It waits for an approver, who can run: kg workspace approve {ids} --drain"
    elif result["ingested"]:
        yield "It is signed and applied; `kg ask` now finds it."
    else:
        yield "Nothing is new."
