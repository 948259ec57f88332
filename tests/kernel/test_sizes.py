"""What is too large is refused before any of it is scanned, stored or echoed."""

import pytest
from kernel.samples import fake_secret, furnish, refused, samples

from kgguard._features.catalog import operations
from kgguard._kernel import findings
from kgguard._limits import MALFORMED_CHARS, QUERY_CHARS
from kgguard.errors import InvalidInput

WORDS = f"Xk9#mQ2v Summer2024 {fake_secret()} "
LONG = WORDS * (50_000 // len(WORDS))
# Too long as one text, and too much in pieces that are each short.
SHAPES = (LONG, [LONG], [WORDS] * 1_001, {LONG: LONG})


@pytest.fixture
def scanned(monkeypatch):
    """The size of each thing that the gate scans."""
    sizes = []
    for name in ("scan", "scan_value"):
        real = getattr(findings, name)
        monkeypatch.setattr(findings, name, lambda v, f=real: sizes.append(len(str(v))) or f(v))
    return sizes


def test_no_argument_of_any_operation_is_scanned_when_it_is_too_large(world, scanned):
    calls, said = samples(furnish(world)), []
    scanned.clear()
    for name, operation in operations().items():
        fields = [f for f in operation.request.model_fields if f not in operation.screens_itself]
        changes = [{LONG: 1}, *({field: LONG} for field in fields)]
        for change in changes:
            with pytest.raises(InvalidInput) as caught:
                world.ada.call(name, {**calls[name], **change})
            assert caught.value.audit_seq is not None
            said.append(str(caught.value))
            assert scanned == [], (name, str(list(change))[:40])
    assert "Xk9#" not in str(said) and max(map(len, said)) < 1_000
    assert b"Xk9#" not in world.stored_bytes()


@pytest.mark.parametrize("shape", SHAPES, ids=["text", "list", "pieces", "mapping"])
def test_no_shape_of_a_large_argument_gets_it_scanned(world, scanned, shape):
    scanned.clear()
    for field in ("query", "group_ids", "edge_types", "as_of", "max_facts", "unknown"):
        arguments = {"query": "invoices", field: shape}
        refused(world, 2, lambda a=arguments: world.ada.call("search_memory_facts", a))
    refused(world, 2, lambda: world.ada.refuse("ask", [shape], f"{WORDS} is unknown"), "too_large")
    rows = [{"group": "example", "fact": shape}]
    assert world.ada.policy_check(proposals=rows)["results"][0]["exit"] == 2
    assert scanned == []


def test_the_limit_is_exact_and_a_secret_within_it_still_outranks_a_bad_argument(world, scanned):
    query = f"{fake_secret()} ".ljust(QUERY_CHARS, "a")
    refused(world, 6, lambda: world.local.ask(query, limit=0), "secret")
    scanned.clear()
    assert "4000" in str(refused(world, 2, lambda: world.local.ask(query + "a")))
    assert scanned == []


def test_a_large_valid_call_is_scanned_whole_unless_the_caller_lacks_the_role(world, scanned):
    facts = [f"Rack {n} is {'very ' * 20}full." for n in range(400)]
    assert sum(map(len, facts)) > MALFORMED_CHARS
    facts.append(f"It is {fake_secret()}.")
    refused(world, 6, lambda: world.local.bundle("example", facts, source="wiki"), "secret")
    bo = world.enrol("bo", "reader")
    scanned.clear()
    refused(world, 7, lambda: bo.bundle("example", facts, source="wiki"), "no_role")
    assert scanned == []
