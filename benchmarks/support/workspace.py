"""A real workspace in a folder of its own, with `ada` as its admin."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml

from kgguard import Guard
from kgguard._store.append import Draft
from kgguard.audit._content import Content
from kgguard.config import starter_config

GROUP = "example"
_ALIKE = ("principal", "auth", "via", "action", "operation", "outcome", "group", "input", "os_user")
# The caller's own settings must not reach a benchmark, nor a proxy its loopback calls.
_NOT_INHERITED = ("KGGUARD_", "KG_", "GRAPHITI_", "ATTESTARI_", "OPENAI_", "PYTHONDONTWRITE")


def plain_environment() -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    return {**kept, "GRAPHITI_TELEMETRY_ENABLED": "false", "NO_PROXY": "*", "no_proxy": "*"}


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / "kgguard.yaml"

    @property
    def env(self) -> dict[str, str]:
        own = {"KGGUARD_HOME": str(self.folder / "home"), "KGGUARD_CONFIG": str(self.config)}
        return plain_environment() | own

    def init(
        self, settings: Mapping[str, Any] | None = None, groups: Sequence[str] = (GROUP,)
    ) -> Self:
        """`settings` are more sections for the default configuration."""
        self.folder.mkdir(parents=True, exist_ok=True)
        more = yaml.safe_dump(settings) if settings else ""
        self.config.write_text(starter_config(groups, "standard") + more)
        Guard.init(admin="ada", no_passphrase=True, env=self.env)
        return self

    def guard(self, principal: str | None = None) -> Guard:
        return Guard(principal=principal, env=self.env)

    def command(self, *words: object) -> list[str]:
        return [str(Path(sys.executable).with_name("kg")), *map(str, words)]

    def land(self, *facts: str) -> list[str]:
        """Propose, approve and drain. Returns the facts' UUIDs."""
        with self.guard() as local, self.guard("ada") as ada:
            proposed = [local.propose(GROUP, fact) for fact in facts]
            ada.approve([each["proposed"] for each in proposed])
            ada.drain(apply=True)
        return [each["fact_uuids"][0] for each in proposed]

    def last_entry(self) -> dict[str, Any]:
        """The newest entry. Asking for it adds another."""
        with self.guard("ada") as ada:
            return dict(ada.audit_log(limit=1)["entries"][-1])

    def last_draft(self) -> Draft:
        """A pattern for more entries like the newest, less its IDs and its query."""
        entry = self.last_entry()
        return Draft(**{name: entry[name] for name in _ALIKE}, reasons=tuple(entry["reasons"]))

    def search_draft(self, principal: str | None = None) -> Draft:
        with self.guard(principal) as guard:
            guard.call("search_memory_facts", {"query": "nothing", "group_ids": [GROUP]})
        return self.last_draft()


def searched(pattern: Draft, query: str, ids: Sequence[str]) -> Draft:
    """What the gate records of one search."""
    content = Content.seal([("query", "", query.encode())], os.urandom)
    return replace(pattern, ids=ids, content=content)
