"""An authenticator names a caller and may refuse a call. It cannot allow one."""

from dataclasses import replace

import pytest
from kernel.samples import fake_secret

from kgguard._features.catalog import operation_named
from kgguard._kernel.caller import Authenticator, Caller, Signatory
from kgguard.errors import CarriesSecret, Denied, Failed

PROPOSAL = {"group": "example", "fact": "Billing stores invoices in PostgreSQL 16."}


class Naming(Authenticator):
    via = "library"

    def __init__(self, caller):
        self.caller, self.restricted = caller, []

    def identify(self, view, operation, arguments):
        return self.caller

    def restrict(self, caller, operation, request):
        self.restricted.append(operation.name)
        return request


def run(world, login, name, arguments):
    return replace(world.local._gate, authenticator=login).run(operation_named(name), arguments)


def test_a_caller_whom_the_roster_does_not_hold_has_no_role(world):
    login = Naming(Caller("nobody", "key"))
    with pytest.raises(Denied) as refusal:
        run(world, login, "propose", PROPOSAL)
    assert (refusal.value.code, login.restricted) == ("no_role", [])
    assert world.entries()[refusal.value.audit_seq]["outcome"] == "deny"


def test_it_is_shown_no_request_that_the_gate_has_refused(world):
    login = Naming(Caller("local", "none"))
    with pytest.raises(CarriesSecret):
        run(world, login, "propose", {**PROPOSAL, "fact": f"The key is {fake_secret()}."})
    assert login.restricted == []
    assert run(world, login, "propose", PROPOSAL)["status"] == "pending"
    assert login.restricted == ["propose"]


def test_naming_an_approver_without_their_key_approves_nothing(world):
    waiting = world.local.call("propose", PROPOSAL)["proposed"]
    with pytest.raises(Failed) as failure:
        run(world, Naming(Caller("ada", "key")), "approve", {"ids": [waiting]})
    assert world.entries()[failure.value.audit_seq]["outcome"] == "error"
    assert [each["id"] for each in world.ada.pending()["pending"]] == [waiting]
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_a_callers_own_veto_denies_what_the_policy_allows(world):
    class Unwilling(Signatory):
        def vetoes(self, operation):
            return ("unwilling",) if operation == "propose" else ()

    login = Naming(Caller("local", "none", Unwilling()))
    with pytest.raises(Denied) as refusal:
        run(world, login, "propose", PROPOSAL)
    assert world.entries()[refusal.value.audit_seq]["reasons"] == ["unwilling"]
    assert run(world, login, "pending", {}) == {"pending": []}
