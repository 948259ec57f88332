"""kg doctor, kg verify, kg duplicates and kg setup."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import kgguard
from kgguard._visible import visible
from kgguard.cli import _human
from kgguard.cli._session import Apply, Groups, Session, command, given
from kgguard.errors import KgguardError

app = typer.Typer()

Offline = Annotated[bool, "Call no model, and search nothing."]
_READ_TOOLS = {
    "search_nodes",
    "search_memory_facts",
    "get_entity_edge",
    "get_episodes",
    "get_episode_entities",
    "get_status",
}


@command(app, "doctor", None, "kg doctor --offline")
def doctor(session: Session, offline: Offline = False) -> None:
    """Check the configuration, the ledger, the policy, the graph and the models."""
    _report(session, _examined(session, offline))


def _examined(session: Session, offline: bool) -> list[_human.Json]:
    # A service answers according to who asks.
    named = {} if session.principal is None else {"KGGUARD_PRINCIPAL": session.principal}
    env = {**os.environ, **named}
    report = kgguard.Guard.doctor(session.config, offline=offline, env=env, prompt=session.prompt)
    return list(report["checks"])


@command(app, "verify", "verify_retrieval", 'kg verify --query "where are invoices stored"')
def verify(
    session: Session,
    offline: Offline = False,
    query: Annotated[str | None, "What to search for."] = None,
) -> None:
    """Run the doctor, check that MCP has only its six read tools, and try a real search."""
    checks = [*_examined(session, offline), *_tool_checks()]
    if offline:
        checks.append(_check("retrieval", "warn", "skipped (--offline)"))
    else:
        try:
            checks += session.guard.verify_retrieval(**given(query=query))["checks"]
        except KgguardError as error:
            checks.append(_check("retrieval", "fail", str(error)))
    _report(session, checks)


def _tool_checks() -> Iterator[_human.Json]:
    from kgguard.mcp._tools import TOOLS

    odd = sorted({tool.name for tool in TOOLS} ^ _READ_TOOLS)
    detail = f"missing or unexpected: {', '.join(odd)}" if odd else "exactly the six read tools"
    yield _check("tool-surface", "fail" if odd else "ok", detail)
    writing = [t.name for t in TOOLS if not (t.annotations and t.annotations.read_only_hint)]
    detail = ", ".join(writing) or "every tool is read-only"
    yield _check("no-write-tools", "fail" if writing else "ok", detail)


def _check(name: str, status: str, detail: str) -> _human.Json:
    return {"check": name, "status": status, "detail": detail}


def _report(session: Session, checks: list[_human.Json]) -> None:
    def form(result: _human.Json) -> list[str]:
        return [*_human.table(checks, ("status", "check", "detail")), f"overall: {worst}"]

    worst = max((each["status"] for each in checks), key=("ok", "warn", "fail").index)
    session.exit_code = int(worst == "fail")
    session.emit({"status": worst, "checks": checks}, form)


@command(app, "duplicates", "duplicates", "kg duplicates example --facts --propose")
def duplicates(
    session: Session,
    groups: Groups = None,
    limit: Annotated[int | None, "The most clusters; 50 by default."] = None,
    facts: Annotated[bool, "Repeated facts, not entities."] = False,
    propose: Annotated[bool, "Queue a merge of each."] = False,
    source: Annotated[str | None, "With --propose, its source."] = None,
    link: Annotated[str | None, "With --propose, its link."] = None,
) -> None:
    """List entities whose names differ only in case and punctuation, or repeated facts."""
    options = given(limit=limit, source=source, link=link)
    result = session.guard.duplicates(groups, facts=facts, propose=propose, **options)
    session.exit_code = int(any("refused" in each for each in result["clusters"]))
    session.emit(result, _clusters)


def _clusters(result: _human.Json) -> list[str]:
    lines = []
    for cluster in result["clusters"]:
        lines.append(f"{cluster['count']}x {visible(cluster.get('fact') or cluster['name'])}")
        for member in cluster["members"]:
            told = visible(member.get("name") or member.get("created_at"))
            lines.append(f"    {member['group_id']}  {member['uuid']}  {told}")
        notes: dict[str, Any] = {**cluster, "refused": cluster.get("refused", {}).get("error")}
        for key in ("proposed", "skipped", "refused"):
            lines += [f"    {key}: {visible(notes[key])}"] if notes.get(key) else []
    kind = "facts" if "facts" in result else "entities"
    return [*lines, f"{result['duplicates']} of {result[kind]} {kind} repeat."]


@command(app, "setup", None, "kg setup --database memory.ladybug --apply")
def setup(
    session: Session,
    database: Annotated[Path, "The Ladybug file."],
    apply: Apply = False,
    lock_timeout: Annotated[float, "Seconds to wait for a writer."] = 30.0,
) -> None:
    """Make a Ladybug file with Graphiti's schema. It downloads nothing."""
    from kgguard.ladybug import setup_database

    kgguard.Guard.screen(str(database))
    target = database.expanduser().resolve()
    created = apply and setup_database(target, lock_timeout=lock_timeout)
    session.emit({"applied": apply, "database": str(target), "created": created})
