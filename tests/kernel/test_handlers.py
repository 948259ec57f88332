"""A handler reads the ledger and returns what it wants done."""

import sqlite3
from dataclasses import fields

import pytest

from kgguard import Guard
from kgguard._kernel import Operation, Outcome, Request
from kgguard.errors import KgguardError


def run(guard, handler):
    return guard._gate.run(Operation("status", "read", ("reader",), Request, handler), {})


def test_its_view_of_the_ledger_cannot_write(world):
    def handler(call, request):
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            call.view.db.execute("DELETE FROM entries")
        return Outcome({"tried": True}, [call.draft("example")])

    assert run(world.local, handler) == {"tried": True}
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_its_workspace_has_no_writer_key_or_passphrase(world):
    def handler(call, request):
        workspace = call.workspace
        told = {"has": {each.name for each in fields(workspace)} | set(vars(workspace.ledger))}
        return Outcome({**told, "env": dict(workspace.env)}, [call.draft("example")])

    with Guard(world.config, env=world.env, passphrase="correct horse") as guard:
        seen = run(guard, handler)
    assert seen["has"].isdisjoint({"record", "storage", "log_key", "keyring", "passphrases"})
    assert "KGGUARD_HOME" in seen["env"]
    assert "correct horse" not in seen["env"].values()


def test_what_it_wants_done_waits_for_the_commit(world):
    def act(entries):
        return {"stored": world.entries()[entries[0].seq]["operation"]}

    assert run(world.local, lambda call, _: Outcome({}, [call.draft("example")], act)) == {
        "stored": "status"
    }


def test_with_no_entry_it_gets_no_answer_and_nothing_is_done(world):
    done = []
    with pytest.raises(KgguardError):
        run(world.local, lambda call, _: Outcome({"fact": "Mail is slow."}, [], done.append))
    assert done == []
