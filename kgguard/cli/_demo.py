"""`kg demo`: the whole story, played for real through the gate."""

import os
import secrets
import shlex
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from kgguard._visible import visible
from kgguard.cli._human import Json, citation
from kgguard.errors import Failed, InvalidInput, KgguardError, Tampered
from kgguard.guard import Guard

_GROUP = "example"
# The README's first run starts from the same document.
POLICY = """\
# Access policy
Tokens last 12 hours.

Staff must not:
- Disable the firewall.
- Share an account.

Retention
---------
| Record     | Kept for |
|------------|----------|
| Audit logs | 7 years  |
"""
_TOKENS = "how long do tokens last"
_RUMOUR = "The billing service is being shut down this year."


def _new_folder(asked: Path | None) -> Path:
    Guard.screen(str(asked or ""))
    names = (Path("kgguard-demo" if n == 1 else f"kgguard-demo-{n}") for n in count(1))
    folder = (asked or next(name for name in names if not name.exists())).absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            return folder
    except OSError:
        pass
    raise InvalidInput("the demo needs a new or empty folder that you can write to; name another")


class _Story:
    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []

    def tell(self, step: str, result: str, exit_code: int = 0) -> None:
        """Add a step, and what came of it."""
        self.steps.append({"step": step, "result": result, "exit": exit_code})

    def refused(self, step: str, attempt: Callable[[], object]) -> None:
        """Add a step that must raise a `KgguardError`."""
        try:
            attempt()
        except KgguardError as error:
            self.tell(step, str(error), error.exit_code)
        else:
            raise Failed(f"the demo expected a refusal at: {step}")


def play(asked: Path | None) -> Json:
    """Run the demo in a new or empty folder, and return its steps."""
    folder, story = _new_folder(asked), _Story()
    config = folder / "kgguard.yaml"
    # The demo must not be steered into a real workspace.
    env = {k: v for k, v in os.environ.items() if k in ("KGGUARD_HOME", "KGGUARD_LOG_PASSPHRASE")}
    made = Guard.init(config, admin="ada", groups=[_GROUP], no_passphrase=True, env=env)
    story.tell("ada starts a log", f"log {made['log']}")
    with (
        Guard(config, principal="ada", env=env) as ada,
        Guard(config, principal="scout", env=env) as scout,
        Guard(config, principal="sync", env=env) as sync,
    ):
        ada.principal_add("scout", roles=["proposer", "reader"], groups=[_GROUP], kind="agent")
        ada.principal_add("sync", roles=["operator"], groups=[_GROUP], kind="agent")
        story.tell("ada enrols two agents", "scout may propose and read, and sync may ingest")
        _first_version(story, folder / "policy.md", ada, scout)
        fact = _second_version(story, folder / "policy.md", ada, scout, sync)
        _receipt(story, folder, fact, ada, scout)
        _refusals(story, ada, scout)
        checked = ada.audit_verify()
        story.tell("ada verifies the ledger", f"{checked['verdict']}, {checked['entries']} entries")
    _tampering(story, folder, env)
    explore = [
        'kg ask "how long are audit logs kept" -H',
        "kg documents --document policy.md -H",
        f"kg audit who {fact} -H",
        "kg audit log -H",
    ]
    return {"folder": str(folder), "config": str(config), "steps": story.steps, "explore": explore}


def _ask(story: _Story, scout: Guard, question: str) -> str:
    """Returns the UUID of the best fact."""
    found = scout.ask(question)["facts"][0]
    stale = "; stale: a newer version is waiting" if found["stale"] else ""
    story.tell(f"scout asks: {question}?", f"{found['fact']} ({citation(found['source'])}{stale})")
    return found["uuid"]


def _first_version(story: _Story, policy: Path, ada: Guard, scout: Guard) -> None:
    policy.write_text(POLICY)
    added = ada.ingest(policy, apply=True)["added"]
    story.tell(f"ada ingests {policy.name}, and signs for it", f"{added} facts")
    _ask(story, scout, "may staff disable the firewall")


def _second_version(story: _Story, policy: Path, ada: Guard, scout: Guard, sync: Guard) -> str:
    policy.write_text(POLICY.replace("12 hours", "8 hours"))
    (change,) = sync.ingest(policy)["difference"]
    step = f"someone edits {policy.name}, and a dry run shows the difference"
    story.tell(step, f"{change['old']} → {change['new']}")
    proposal = sync.ingest(policy, apply=True)["proposed"]
    story.tell("sync ingests the new version", f"{proposal} waits for a person")
    _ask(story, scout, _TOKENS)
    story.refused("sync tries to approve it", lambda: sync.approve(proposal))
    story.tell("ada signs it", ada.approve(proposal)["status"])
    story.tell("ada drains the queue", f"{ada.drain(apply=True)['ingested']} proposal applied")
    return _ask(story, scout, _TOKENS)


def _receipt(story: _Story, folder: Path, fact: str, ada: Guard, scout: Guard) -> None:
    who = scout.who(fact)
    approver, proposer = who["approvals"][0]["principal"], who["proposer"]["principal"]
    story.tell("scout asks who approved that", f"{approver} did, on {proposer}'s proposal")
    receipt, trust = folder / "receipt.json", folder / "trust.json"
    scout.receipt(fact, output=receipt)
    ada.trust_root(output=trust)
    checked = Guard.audit_check(receipt, trust=trust)
    story.tell("an outsider checks its receipt, with no workspace", checked["verdict"])


def _refusals(story: _Story, ada: Guard, scout: Guard) -> None:
    leak = f"The deploy bot pushes with ghp_{secrets.token_hex(18)}."
    story.refused("scout proposes a fact that holds a token", lambda: scout.propose(_GROUP, leak))
    two = "Backups run nightly. They are kept for 35 days."
    story.refused("scout proposes two facts as one", lambda: scout.propose(_GROUP, two))
    rumour = scout.propose(_GROUP, _RUMOUR)["proposed"]
    story.tell(f"ada rejects: {_RUMOUR}", ada.reject(rumour, reason="No source.")["status"])
    again = "This year the billing service is being shut down."
    story.refused("scout tries it in other words", lambda: scout.propose(_GROUP, again))


def _tampering(story: _Story, folder: Path, env: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, "copy")))
        with closing(sqlite3.connect(copy / "workspace" / "audit.db")) as db, db:
            db.execute("UPDATE content SET body = replace(body, '8 hours', '80 hours')")
        try:
            with Guard(copy / "kgguard.yaml", env=env) as auditor:
                auditor.audit_verify()
        except Tampered as fault:
            step = "in a copy, someone edits the stored fact to say 80 hours"
            story.tell(step, f"tampered: {fault}", fault.exit_code)
        else:
            raise Failed("the demo expected the edit to be caught")


def story(result: Json) -> list[str]:
    """The -H form of `play`'s result."""
    lines = []
    for number, step in enumerate(result["steps"], 1):
        mark = f"refused (exit {step['exit']}): " if step["exit"] else ""
        lines += [f"{number:>2}. {step['step']}", f"      {mark}{visible(step['result'])}"]
    folder = visible(shlex.quote(result["folder"]))
    commands = [f"cd {folder}", *result["explore"]]
    return [*lines, "", "Explore it:", *(f"  {each}" for each in commands)]
