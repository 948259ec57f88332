"""One workspace with a little of everything in its past, which each test gets back unharmed."""

import json
import shutil
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from world import World

from kgguard._records import Entity, Fact
from kgguard._snapshot import snapshot_lines
from kgguard.errors import KgguardError, Tampered

CURRENT = "Billing stores invoices in PostgreSQL."
RETIRED = "The Zanzibar cluster hosts the wiki."
FINANCE = "Payroll closes on the Quokka calendar."
REJECTED = "Deploys happen from a Marmot laptop."
WAITING = "Backups are copied to the Narwhal vault."
OLD_SUMMARY, NEW_SUMMARY = "Run by the Ocelot team.", "Run by the Lemur team."
ENDED_SUMMARY = "Relay forwards mail through Pangolin."
THEN = datetime(2024, 1, 1, tzinfo=UTC)


def verdict(world, **options):
    """The fault that `verify` finds. It must find one."""
    with pytest.raises(Tampered) as caught:
        world.local.audit_verify(**options)
    return caught.value


def answers(*calls):
    """All that the calls return, as one text. A refusal returns nothing."""
    results = []
    for call in calls:
        with suppress(KgguardError):
            results.append(call())
    return json.dumps(results)


class Story(World):
    def __init__(self, folder):
        super().__init__(folder)
        self.enrol("bo", "approver", "proposer")
        self.enrol("eve", "reader", "approver")
        # With this an insider can write a valid application, and lacks only the approval.
        self.ada.principal_add("local", roles=["operator"], groups=["example"])
        self.applied = self.local.propose("example", CURRENT)
        self.current = self.applied["fact_uuids"][0]
        self.ada.approve(self.applied["proposed"])
        self.finance = self._approved(self.local.propose("finance", FINANCE))
        self.enrol("bot", "reader", kind="agent")
        self.retired = self._approved(self.local.propose("example", RETIRED))
        self.ada.drain(apply=True)
        self.restate(OLD_SUMMARY)
        self.restate(NEW_SUMMARY)
        self.rejected = self.local.propose("example", REJECTED)
        self.ada.approve(self.rejected["proposed"])
        self.ada.reject(self.rejected["proposed"], reason="Hearsay")
        self.retirement = self.local.retire("example", reason="Moved", edges=[self.retired, "fwd"])
        self.apply(self.retirement)
        self.revocation = self.ada.principal_revoke("eve")["audit_seq"]
        self.waiting = self.local.propose("example", WAITING)
        self.trust, self.kept = folder / "trust.json", folder / "kept.txt"
        self.ada.trust_root(output=self.trust)
        self.local.ask("invoices")
        self.ada.checkpoint(output=self.kept)
        self.close()
        self.size = len(self.entries())
        self._saved = folder.with_name("saved")
        shutil.copytree(folder, self._saved)

    def _approved(self, proposed):
        self.ada.approve(proposed["proposed"])
        return proposed["fact_uuids"][0]

    def restate(self, summary):
        common = {"group_id": "example", "created_at": THEN}
        ends = {"source_node_uuid": "relay", "target_node_uuid": "relay"}
        records = [
            Entity(uuid="portal", name="Portal", summary=summary, **common),
            Entity(uuid="relay", name="Relay", summary=ENDED_SUMMARY, **common),
            Fact(uuid="fwd", name="FORWARDS", fact=ENDED_SUMMARY, **ends, **common),
        ]
        header, lines = snapshot_lines(
            records, groups=["example"], provider="ladybug", created_at=THEN
        )
        path = self.folder / "import.jsonl"
        path.write_bytes(b"".join([header, *lines]))
        self.ada.restore(path, apply=True)

    def reset(self):
        self.close()
        shutil.rmtree(self.folder)
        shutil.copytree(self._saved, self.folder)

    def forget(self):
        """Be a user who has seen nothing of this log."""
        self.close()
        shutil.rmtree(self.home / "pins")

    def shown(self):
        """What default reads give an agent of `example`."""
        bot = self.guard("bot")
        return answers(
            lambda: bot.ask("invoices wiki payroll deploys backups mail", limit=50),
            lambda: bot.nodes("portal relay cluster payroll", limit=50),
            lambda: bot.episodes(limit=50),
            lambda: bot.edge(self.finance),
            lambda: bot.edge(self.waiting["fact_uuids"][0]),
            lambda: bot.edge(self.rejected["fact_uuids"][0]),
        )
