"""Leaving out one's name never gains a group."""

from zipfile import ZipFile

import pytest
from kernel.samples import FACT, furnish, refused, samples, set_config

from kgguard import Guard
from kgguard._features.catalog import operations
from kgguard.audit._changes import ROLES
from kgguard.errors import KgguardError

PAY = "Payroll runs in Quokkabase."
PASSPHRASE = "tulip ladder"


def enrol(world, name, role, *groups, **options):
    options = options or {"kind": "agent"}
    return world.ada.principal_add(name, roles=[role], groups=groups, **options)


@pytest.mark.parametrize("use_only_key", [False, True])
def test_no_operation_shows_or_changes_a_closed_group(world, use_only_key):
    furnished = furnish(world)
    for name in ("bo", "cy"):
        world.ada.principal_revoke(name)
    enrol(world, "local", "operator", "*", kind=None)
    enrol(world, "local", "auditor", "*", kind=None)
    enrol(world, "scout", "reader", "finance")
    before, said = len(world.entries()), []
    with Guard(env=world.env, use_only_key=use_only_key) as nobody:
        for name, arguments in samples(furnished).items():
            scoped = {**arguments, operations()[name].group_argument: "example"}
            for each in (arguments, scoped):
                try:
                    said.append(nobody.call(name, each))
                except KgguardError as error:
                    said.append(str(error))
    assert "invoices in" not in str(said) and "is in use" not in str(said)
    added = world.entries()[before:]
    assert {each["principal"] for each in added} == {"local"}
    assert [e for e in added if (e.get("group"), e["outcome"]) == ("example", "allow")] == []
    written = [each for each in world.folder.iterdir() if each.suffix in (".jsonl", ".json")]
    assert {each.name for each in written if "invoices" in each.read_text()} == {"snapshot.jsonl"}


def test_as_an_auditor_of_every_group_local_does_not_get_the_whole_log(world):
    world.land(FACT)
    world.land(PAY, "finance")
    enrol(world, "local", "auditor", "*", kind=None)
    enrol(world, "scout", "reader", "example")
    assert {each.get("group") for each in world.local.audit_log(limit=0)["entries"]} == {"example"}
    world.local.audit_report(world.folder / "pack.zip")
    with ZipFile(world.folder / "pack.zip") as pack:
        packed = b"".join(map(pack.read, pack.namelist()))
    assert FACT.encode() in packed and PAY.encode() not in packed


def test_an_agent_that_drops_its_name_is_refused_with_the_fix(world):
    world.land(FACT)
    world.land(PAY, "finance")
    assert "Quokkabase" in world.kg("ask", "payroll").stdout
    enrol(world, "scout", "reader", "example")
    assert [each["fact"] for each in world.kg("ask", "payroll invoices").json["facts"]] == [FACT]
    ran, unknown = (world.kg("ask", "payroll", group) for group in ("finance", "nowhere"))
    assert (ran.exit, ran.refusal["code"]) == (7, "no_role")
    assert "--as NAME" in ran.refusal["error"] and "principal add" not in ran.refusal["error"]
    assert unknown.refusal["error"] == ran.refusal["error"]
    assert "Quokkabase" in world.kg("ask", "payroll", "finance", "--as", "ada").stdout


def test_the_one_key_is_then_used_only_with_its_passphrase(world):
    world.land(PAY, "finance")
    enrol(world, "scout", "reader", "example")
    for words in (["export"], ["workspace", "list"], ["token", "create", "ada"]):
        assert world.kg(*words).refusal["code"] == "no_role"
    assert world.kg("key", "passphrase", "--as", "ada", KGGUARD_NEW_PASSPHRASE=PASSPHRASE).exit == 0
    assert world.kg("ask", "payroll", "finance").exit == 7
    assert "Quokka" in world.kg("ask", "payroll", "finance", KGGUARD_PASSPHRASE=PASSPHRASE).stdout
    assert world.entries()[-1]["principal"] == "ada"


@pytest.mark.parametrize("role", [role for role in ROLES if role != "approver"])
def test_a_group_stays_open_only_if_the_agents_role_shows_its_facts(make_world, role):
    world = make_world(groups=["example"])
    added = enrol(world, "bot", role, "example")
    is_open = role in ("reader", "operator", "auditor")
    assert (world.kg("ask", "invoices").exit == 0, "warnings" not in added) == (is_open, is_open)
    assert (world.kg("workspace", "list").exit == 0) == is_open


def test_each_change_that_closes_or_opens_a_group_says_so_once(world):
    assert "warnings" not in enrol(world, "wide", "reader", "*")
    closed, keys = enrol(world, "scout", "reader", "example")["warnings"]
    assert "no longer read or propose in finance," in closed and "passphrase" in keys
    assert "warnings" not in enrol(world, "rover", "reader", "example")
    listed = {each["principal"]: each for each in world.ada.principal_list()["principals"]}
    assert listed["local"]["closed_groups"] == ["finance"]
    assert "warnings" not in world.ada.principal_revoke("rover")
    assert "in finance again" in world.ada.principal_revoke("scout")["warnings"][0]
    assert world.local.ask("payroll", "finance")["facts"] == []


def test_a_persons_token_closes_the_groups_that_it_cannot_read(world):
    world.enrol("bo", "reader")
    assert world.local.ask("payroll", "finance")["facts"] == []
    assert "finance" in world.ada.token_create("bo")["warnings"][0]
    refused(world, 7, lambda: world.local.ask("payroll", "finance"), "no_role")
    assert "again" in world.ada.token_revoke("bo")["warnings"][0]


def test_a_configured_token_closes_them_too(world, tmp_path):
    auth = {"token": "t" * 16, "groups": ["example"]}
    set_config(world, "server", auth=auth)
    assert "propose in finance," in world.ada.policy_activate()["warnings"][0]
    refused(world, 7, lambda: world.local.ask("payroll", "finance"), "no_role")

    copy = tmp_path / "kgguard.yaml"
    copy.write_text(world.config.read_text())
    made = Guard.init(copy, admin="ada", no_passphrase=True, env={"KGGUARD_HOME": str(tmp_path)})
    assert "propose in finance," in made["warnings"][0]


def test_an_admin_of_one_group_is_not_told_the_names_of_others(world):
    bo = world.enrol("bo", "admin")
    added = bo.principal_add("scout", roles=["reader"], groups=["example"], kind="agent")
    assert "in other groups," in added["warnings"][0] and "finance" not in str(added)


def test_an_agent_is_advised_only_of_roles_that_it_can_hold(world):
    proposal = world.local.propose("example", FACT)["proposed"]
    scout = world.enrol("scout", "reader", kind="agent")
    for attempt in (scout.approve, scout.reject):
        said = str(refused(world, 7, lambda a=attempt: a(proposal), "no_role"))
        assert "ask a person" in said and "--role" not in said
    assert "--role operator" in str(refused(world, 7, scout.queue, "no_role"))
    bo = world.enrol("bo", "reader")
    assert "--role approver" in str(refused(world, 7, lambda: bo.approve(proposal), "no_role"))
