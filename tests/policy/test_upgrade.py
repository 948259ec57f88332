"""Workspaces with no `opa` at hand, and those whose policy was activated with no module."""

import tarfile
from contextlib import closing
from sqlite3 import connect

import pytest
from kernel.samples import FACT, refused
from shared_data import ROOT
from world import ALLOW_ALL, program

from kgguard import Guard
from kgguard._features.admin import policies
from kgguard._policy import shipped
from kgguard._policy.building import entrypoints
from kgguard._policy.compiler import Compiler
from kgguard._policy.modules import default_modules
from kgguard._policy.rego import WASM, CompiledPolicy
from kgguard.errors import Tampered

DEFAULT = default_modules()["kgguard.rego"]
NO_FINANCE = (
    DEFAULT + '\nreasons contains "closed" if [input.action, input.group] == ["read", "finance"]\n'
)


def without_opa(world):
    world.close()
    world.env["KGGUARD_OPA"] = str(world.folder / "absent")


def with_opa(world):
    world.close()
    world.env["KGGUARD_OPA"] = program("opa")


def as_an_earlier_release(world, monkeypatch, modules):
    """Sign only the source, as release 0.1.0 did."""
    sign = policies.activation

    def source_alone(_, settings):
        change, items = sign(CompiledPolicy(modules, b"unused"), settings)
        digests = shipped.source_digests(modules)
        policy = change.policy.model_copy(update={"modules": {**digests}})
        return change.model_copy(update={"policy": policy}), items[:-1]

    with monkeypatch.context() as patch:
        patch.setattr(policies, "activation", source_alone)
        # It reports the module's digest, which is not there.
        patch.setattr(policies, "WASM", next(iter(modules)))
        world.ada.policy_activate(default=True)


@pytest.fixture
def earlier_default(tmp_path):
    with tarfile.open(ROOT / "tests/golden/workspace-0.1.0.tar.xz") as files:
        (tmp_path / "old.db").write_bytes(files.extractfile("./workspace/audit.db").read())
    with closing(connect(tmp_path / "old.db")) as db:
        name, body = db.execute("SELECT id, body FROM content WHERE kind = 'module'").fetchone()
    return {name: body.decode()}


def test_the_default_policy_needs_no_opa(world):
    without_opa(world)
    world.land(FACT)
    assert world.ada.policy_activate(ROOT / "policies")["warnings"] == []
    assert world.ada.policy_activate(default=True)["wasm"] == world.ada.policy_show()["wasm"]
    assert world.ada.policy_test()["failed"] == []
    assert world.ada.policy_replay(ROOT / "policies")["changed"] == []
    rules = world.ada.policy_explain(1)["rules"]
    assert {each["rule"]: each["value"] for each in rules}["allow"] is True


def test_rego_of_your_own_needs_opa_only_to_be_activated(world):
    world.activate(NO_FINANCE)
    without_opa(world)
    error = refused(world, 2, lambda: world.activate(ALLOW_ALL), "opa_missing")
    assert "openpolicyagent.org" in str(error) and "KGGUARD_OPA" in str(error)
    assert world.ada.policy_activate()["warnings"] == []
    denial = refused(world, 7, lambda: world.ada.ask("invoices", "finance"), "denied")
    assert world.ada.policy_explain(denial.audit_seq)["decision"]["reasons"] == ["closed"]


def test_a_program_that_is_not_opa_is_reported(world):
    program("opa")
    world.env["KGGUARD_OPA"] = program("true")
    refused(world, 1, lambda: world.activate(ALLOW_ALL), "opa_unusable")


def test_the_earlier_default_builds_to_the_shipped_module(earlier_default):
    program("opa")
    now, compiler = default_modules(), Compiler({})
    assert earlier_default != now
    built = [compiler.build(each, entrypoints(each)) for each in (earlier_default, now)]
    assert built[0] == built[1]


def test_the_earlier_default_carries_on_with_no_step(world, monkeypatch, earlier_default):
    as_an_earlier_release(world, monkeypatch, earlier_default)
    without_opa(world)
    world.land(FACT)
    assert (world.facts("invoices"), world.ada.policy_show()["wasm"]) == ([FACT], None)
    assert world.ada.policy_activate()["wasm"]


def test_earlier_rego_of_your_own_denies_until_an_admin_compiles_it(world, monkeypatch):
    world.land(FACT)
    as_an_earlier_release(world, monkeypatch, {"mine.rego": NO_FINANCE})
    error = refused(world, 7, lambda: world.local.ask("invoices"), "policy_not_compiled")
    assert "`kg policy activate`" in str(error)
    checks = Guard.doctor(env=world.env, offline=True)["checks"]
    (failing,) = (each for each in checks if each["status"] == "fail")
    assert "`kg policy activate`" in str(failing)
    without_opa(world)
    refused(world, 2, world.ada.policy_activate, "opa_missing")
    with_opa(world)
    assert world.ada.policy_activate()["modules"] == ["mine.rego"]
    assert world.facts("invoices") == [FACT]
    refused(world, 7, lambda: world.local.ask("invoices", "finance"), "denied")
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_decisions_under_earlier_rego_are_explained_and_replayed(world, monkeypatch):
    # `opa check --strict` refuses this, but it was once in force.
    lax = NO_FINANCE + "\nunused if { x := 1 }\n"
    as_an_earlier_release(world, monkeypatch, {"mine.rego": lax})
    seq = refused(world, 7, lambda: world.local.ask("invoices", "finance")).audit_seq
    with_opa(world)
    assert "mine.rego:" in str(refused(world, 2, world.ada.policy_activate, "bad_policy"))
    world.ada.policy_activate(default=True)
    assert world.ada.policy_explain(seq)["decision"] == {"allow": False, "reasons": ["closed"]}
    replayed = world.ada.policy_replay(ROOT / "policies")
    assert ([each["seq"] for each in replayed["changed"]], replayed["warnings"]) == ([seq], [])
    without_opa(world)
    explained = world.ada.policy_explain(seq)
    assert (explained["decision"], explained["input"]["group"]) == (None, "finance")
    assert "KGGUARD_OPA" in explained["why"]
    assert "KGGUARD_OPA" in world.ada.policy_replay(ROOT / "policies")["warnings"][0]


def test_a_module_that_was_swapped_in_the_ledger_is_never_run(world):
    world.activate(ALLOW_ALL)
    (lax,) = world.sql("SELECT body FROM content WHERE id = ? ORDER BY place DESC", WASM)[0]
    world.ada.policy_activate(default=True)
    world.close()
    world.sql("UPDATE content SET body = ? WHERE id = ?", lax, WASM)
    with pytest.raises(Tampered):
        world.local.status()
