"""A policy that fails for one group or item refuses the whole call."""

import pytest
from kernel.samples import FACT, refused

# Where the condition holds there is no decision, which is a fault and not a denial.
FAULTY = """package kgguard

decision := {"allow": true, "reasons": []} if not broken

broken if {
	%s
}
"""


def test_an_unscoped_call_is_not_answered_without_the_group_that_failed(world):
    world.land(FACT)
    world.land("Payroll runs in Oslo.", "finance")
    world.activate(FAULTY % 'input.group == "finance"')
    ada, output = world.ada, world.folder / "export.jsonl"
    attempts = (lambda: ada.ask("invoices"), lambda: ada.export(output=output), ada.queue)
    for attempt in (*attempts, ada.audit_log, ada.drain):
        refused(world, 7, attempt, "policy_error")
        assert world.entries()[-1]["group"] == "finance"
    assert not output.exists()
    assert world.facts("invoices", groups=["example"]) == [FACT]


def test_a_denial_of_one_group_still_leaves_only_that_group_out(world):
    world.land(FACT)
    world.activate('package kgguard\n\ndecision := {"allow": input.group != "finance"}\n')
    assert world.facts("invoices") == [FACT]


@pytest.mark.parametrize("case", ["check", "restore", "ingest", "plan", "signing", "waiting"])
def test_a_fault_in_one_item_or_side_question_is_not_taken_for_a_no(make_world, case):
    world, source = make_world(), make_world("source")
    mail = "Write to dana@corp.example for access."
    source.land(FACT)
    source.land(mail)
    snapshot, notes = world.folder / "in.jsonl", world.folder / "notes.md"
    source.ada.export("example", output=snapshot)
    notes.write_text(f"{FACT}\n\n{mail}\n")
    world.ada.approve(world.local.propose("example", "Mail goes to bo@corp.example.")["proposed"])
    world.local.propose("example", "Search runs in Riga.")
    flagged, ada = '"email_address" in input.findings.flags', world.ada
    condition, attempt = {
        "check": (
            flagged,
            lambda: ada.policy_check(proposals=[{"group": "example", "fact": mail}]),
        ),
        "restore": (flagged, lambda: ada.restore(snapshot, apply=True, skip_invalid=True)),
        "ingest": (flagged, lambda: ada.ingest(notes, domain="example")),
        "plan": (flagged, ada.drain),
        "signing": ('input.operation == "approve"', lambda: ada.restore(snapshot, apply=True)),
        "waiting": ('input.operation == "queue"', lambda: ada.ask("search")),
    }[case]
    world.activate(FAULTY % condition)
    refused(world, 7, attempt, "policy_error")
