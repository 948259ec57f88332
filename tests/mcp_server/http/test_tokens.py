"""Issued and configured tokens, at the gate."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from kernel.samples import fake_secret, furnish, refused, samples, set_config
from mcp_server.http.served import FACT, PAY, token_for

from kgguard import Guard
from kgguard._features.catalog import operations
from kgguard.errors import NotFound, Tampered

OLD, NEW, THIRD = (f"{word}-" + "x" * 16 for word in ("old", "new", "third"))


def groups_of(guard, token):
    return guard.with_token(token).call("get_status")["groups"]


def shut_out(world, guard, token, code):
    refused(world, 7, lambda: groups_of(guard, token), code)
    assert (world.entries()[-1]["action"], world.entries()[-1]["auth"]) == ("auth", "failed")


def configure(world, *tokens, **auth):
    set_config(world, "server", auth={"tokens": list(tokens), **auth})


def test_a_token_is_shown_once_and_neither_it_nor_its_hash_is_in_an_entry(world):
    world.enrol("scout", "reader", kind="agent")
    made = world.kg("token", "create", "scout", "--as", "ada").json
    assert re.fullmatch(r"kgg_[\w-]{43}", made["token"])
    left = datetime.fromisoformat(made["expires"]) - datetime.now(UTC)
    assert round(left / timedelta(days=1)) == 90
    listed = world.kg("token", "list", "--as", "ada")
    assert [(t["id"], t["status"]) for t in listed.json["tokens"]] == [(made["id"], "live")]
    assert groups_of(world.local, made["token"]) == ["example"]
    assert world.entries()[-1]["data"]["token"] == made["id"]
    mistaken = world.kg("token", "revoke", made["token"], "--as", "ada")
    assert mistaken.exit == 6
    world.ada.audit_export(world.folder / "log.jsonl")
    public = json.dumps(world.entries()) + (world.folder / "log.jsonl").read_text() + listed.stdout
    assert sha256(made["token"].encode()).hexdigest() not in public
    assert made["token"][4:].encode() not in world.stored_bytes() + mistaken.stderr.encode()
    assert world.ada.audit_verify()["verdict"] == "valid"


def test_tokens_overlap_and_are_revoked_by_id_by_name_or_with_their_principal(world):
    world.enrol("scout", "reader", kind="agent")
    first, second, third = (world.ada.token_create("scout") for _ in range(3))
    assert world.kg("token", "revoke", first["id"], "--as", "ada").json["revoked"] == [first["id"]]
    shut_out(world, world.local, first["token"], "token_revoked")
    assert groups_of(world.local, second["token"]) == ["example"]
    assert world.ada.token_revoke("scout")["revoked"] == [second["id"], third["id"]]
    shut_out(world, world.local, third["token"], "token_revoked")
    refused(world, 1, lambda: world.ada.token_revoke("scout"), "not_found")
    last = world.ada.token_create("scout")["token"]
    world.ada.principal_revoke("scout")
    world.enrol("scout", "reader", kind="agent")
    shut_out(world, world.local, last, "token_revoked")


def test_a_token_ends_at_its_expiry(world):
    token, guard = token_for(world, expires="2h"), world.local
    assert groups_of(guard, token) == ["example"]
    later = datetime.now(UTC) + timedelta(hours=2)
    guard._bearers._workspace.sources = replace(guard._workspace.sources, now=lambda: later)
    shut_out(world, guard, token, "token_expired")


def test_a_bad_expiry_or_principal_issues_nothing(world):
    for expires in (
        "0d",
        "-1d",
        "soon",
        "",
        "2001-01-01",
        "9" * 30 + "d",
        "9999-12-31T23:59-23:00",
    ):
        refused(world, 2, lambda e=expires: world.ada.token_create("ada", expires=e))
    for name in ("local", "nobody"):
        refused(world, 2, lambda n=name: world.ada.token_create(n))
    made = world.ada.token_create("ada", expires="2999-01-01T02:00+02:00")
    assert made["expires"] == "2999-01-01T00:00:00.000000Z"


def test_even_an_admins_token_can_only_read(world):
    calls = samples(furnish(world))
    bearer = world.ada.with_token(world.ada.token_create("ada")["token"])
    for name, operation in operations().items():
        if "reader" not in operation.needs:
            refused(world, 7, lambda n=name: bearer.call(n, calls[n]), "no_role")


def test_a_bad_token_never_falls_back_on_local_or_a_key(world):
    with Guard(env=world.env, use_only_key=True) as anyone:
        for guard in (anyone, world.ada):
            shut_out(world, guard, "", "token_missing")
            shut_out(world, guard, OLD, "token_unknown")


def test_a_hash_edited_into_the_ledger_lets_nobody_in(world):
    token_for(world)
    world.close()
    world.sql(
        "UPDATE content SET body = ? WHERE kind = 'token'",
        sha256(OLD.encode()).hexdigest().encode(),
    )
    with pytest.raises(Tampered):
        groups_of(world.local, OLD)


def test_init_enrols_an_old_configurations_tokens_as_readers_of_their_groups(tmp_path):
    named = [{"token": NEW, "name": "ci", "groups": ["b"]}, {"token": THIRD, "name": "Ada"}]
    auth = {"token": OLD, "groups": ["a"], "tokens": named}
    config = tmp_path / "kgguard.yaml"
    config.write_text(json.dumps({"graph": {"groups": ["a", "b"]}, "server": {"auth": auth}}))
    made = Guard.init(config, admin="ada", no_passphrase=True)
    assert [t["principal"] for t in made["tokens"]] == ["config-token", "ci", "config-token-2"]
    with Guard(config) as guard:
        assert [groups_of(guard, t) for t in (OLD, NEW, THIRD)] == [["a"], ["b"], ["a", "b"]]
        assert guard.audit_verify()["verdict"] == "valid"


def test_a_configured_token_gains_access_only_when_activated_and_loses_it_at_once(world):
    world.land(FACT)
    world.land(PAY, "finance")
    with Guard(env=world.env) as running:
        configure(world, {"token": OLD, "name": "ci", "groups": ["example"]})
        shut_out(world, running, OLD, "token_unknown")
        shown = world.ada.policy_show()
        assert shown["not_activated"] == ["server.auth"]
        assert "server.auth.tokens[0] does nothing until" in shown["warnings"][0]
        world.ada.policy_activate()
        assert world.ada.policy_show()["not_activated"] == []
        configure(world, {"token": OLD, "name": "ci"})
        assert [f["fact"] for f in running.with_token(OLD).ask("invoices")["facts"]] == [FACT]
        world.ada.policy_activate()
        assert groups_of(running, OLD) == ["example", "finance"]
        configure(world, {"token": OLD, "name": "ci", "groups": ["finance"]})
        assert [f["fact"] for f in running.with_token(OLD).ask("invoices")["facts"]] == [PAY]
        refused(world, 7, lambda: running.with_token(OLD).ask("invoices", "example"), "no_role")
        good = world.config.read_text()
        world.config.write_text("server: [")
        shut_out(world, running, OLD, "token_removed")
        world.config.write_text(good)
        assert groups_of(running, OLD) == ["finance"]
        configure(world, {"token": NEW, "name": "ci"})
        shut_out(world, running, OLD, "token_removed")
        changes = [(t["change"], t["principal"]) for t in world.ada.policy_activate()["tokens"]]
        assert changes == [("revoked", "ci"), ("enrolled", "ci")]
        configure(world, {"token": NEW, "name": "ci"}, {"token": OLD})
        shut_out(world, running, OLD, "token_revoked")
        assert groups_of(running, NEW) == ["example", "finance"]
    assert world.ada.audit_verify()["verdict"] == "valid"
    assert OLD.encode() not in world.stored_bytes()


def test_activation_does_not_revive_a_token_that_an_admin_revoked(world):
    configure(world, {"token": OLD, "name": "ci"})
    world.ada.policy_activate()
    world.ada.token_revoke("ci")
    assert "was revoked, and stays so" in world.ada.policy_activate()["warnings"][0]
    shut_out(world, world.local, OLD, "token_revoked")


def test_a_configured_token_never_takes_anothers_name_or_a_secret_as_its_own(world):
    world.enrol("bo", "reader", kind="agent")
    world.ada.principal_revoke("bo")
    names = ["ada", "LOCAL", "bo", "two words", fake_secret(), f"{OLD}5"]
    configure(world, *({"token": f"{OLD}{n}", "name": name} for n, name in enumerate(names)))
    enrolled = [each["principal"] for each in world.ada.policy_activate()["tokens"]]
    assert enrolled == ["config-token", *(f"config-token-{n}" for n in range(2, 7))]


@pytest.mark.parametrize("layout", ["single", "per-group"])
def test_a_token_for_some_groups_reads_no_other_on_any_layout(world, layout):
    set_config(world, "database", ladybug={"layout": layout})
    world.land(FACT)
    hidden = world.land(PAY, "finance")
    configure(world, {"token": OLD, "groups": ["example"]})
    world.ada.policy_activate()
    bearer = world.local.with_token(OLD)
    found = bearer.call("search_memory_facts", {"query": "invoices"})["facts"]
    assert [each["fact"] for each in found] == [FACT]
    with pytest.raises(NotFound):
        bearer.call("get_entity_edge", {"uuid": hidden})


def test_going_back_to_a_backup_does_not_revive_a_revoked_token(world):
    token, kept = token_for(world), world.ada.token_create("scout")["token"]
    world.ada.backup(world.folder / "backup.db")
    world.ada.token_revoke(world.ada.token_list()["tokens"][0]["id"])
    world.close()
    world.ada.go_back(world.folder / "backup.db", reason="A drill.", apply=True)
    world.close()
    shut_out(world, world.local, token, "token_revoked")
    assert groups_of(world.local, kept) == ["example"]
