"""kg ask, nodes, episodes, edge and status."""

from typing import Annotated

import typer

from kgguard.cli import _human
from kgguard.cli._session import Groups, Session, command, given

app = typer.Typer()

Limit = Annotated[int, "The most results to give."]
Keyword = Annotated[bool, "Match words only, not meaning."]
AsOf = Annotated[str | None, "What was true at this time (ISO 8601)."]
KnownAt = Annotated[str | None, "As the ledger knew it at this time."]
MaxChars = Annotated[
    int | None,
    typer.Option(
        help="The most characters of JSON, up to 2000000. By default, 10000 for a search and "
        "40000 for other reads."
    ),
]


@command(app, "ask", "ask", 'kg ask "where are invoices stored"')
def ask(
    session: Session,
    query: str,
    groups: Groups = None,
    limit: Limit = 10,
    keyword: Keyword = False,
    history: Annotated[bool, "Include ended facts."] = False,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    max_chars: MaxChars = None,
) -> None:
    """Search the approved facts."""
    options = given(history=history, as_of=as_of, known_at=known_at, max_chars=max_chars)
    result = session.guard.ask(query, groups, limit=limit, keyword=keyword, **options)
    session.emit(result, _human.answer)


@command(app, "nodes", "nodes", "kg nodes billing")
def nodes(
    session: Session,
    query: str,
    groups: Groups = None,
    limit: Limit = 10,
    keyword: Keyword = False,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    max_chars: MaxChars = None,
) -> None:
    """Search the entities."""
    form = _human.listing("nodes", "uuid", "group_id", "name", empty="No entity matches.")
    options = given(keyword=keyword, as_of=as_of, known_at=known_at, max_chars=max_chars)
    session.emit(session.guard.nodes(query, groups, limit=limit, **options), form)


@command(app, "episodes", "episodes", "kg episodes example --limit 5")
def episodes(
    session: Session, groups: Groups = None, limit: Limit = 10, max_chars: MaxChars = None
) -> None:
    """List the newest episodes, which are the sources of facts."""
    columns = ("uuid", "group_id", "valid_at", "name")
    form = _human.listing("episodes", *columns, empty="There are no episodes.")
    session.emit(session.guard.episodes(groups, limit=limit, max_chars=max_chars), form)


@command(app, "edge", "edge", "kg edge FACT_UUID")
def edge(session: Session, uuid: str, max_chars: MaxChars = None) -> None:
    """Show one fact and where it came from."""
    session.emit(session.guard.edge(uuid, max_chars=max_chars))


@command(app, "status", "status", "kg status")
def status(session: Session) -> None:
    """Count the nodes in each of your groups."""
    session.emit(session.guard.status())
