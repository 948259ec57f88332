"""What a restore refuses, and what --skip-invalid leaves out with it."""

import copy
import hashlib
import json

import pytest
from snapshot_files import entity, episode, exported, fake_secret, restore, story, uid, write
from world import DENY_ALL

GOOD = "Billing stores invoices in PostgreSQL."
WRONG = "The warehouse closes at noon."
ONE = story("one", GOOD)
SECRET = fake_secret()


def ingest(world, file, *flags):
    return world.kg("ingest", file, "--restore", "--apply", "--as", "ada", *flags)


def reject(world, fact):
    world.ada.reject(world.local.propose("example", fact)["proposed"], reason="untrue")


def other(text=WRONG, **fields):
    return story("two", text, "Warehouse", "Noon", **fields)


@pytest.mark.parametrize(
    ("records", "code"),
    [
        (other(valid_at="yesterday"), 2),
        (other(target_node_uuid=uid("nowhere")), 2),
        (other(group="unheard-of"), 2),
        (other("The depot opens at nine."), 5),
        (other(f"The key is {SECRET}"), 6),
        (other(f"The key is {SECRET}", valid_at="yesterday"), 6),
        (other(attributes={"key": SECRET}, valid_at="yesterday"), 6),
        (other(f"The key is {SECRET}", group="unheard-of"), 6),
        (other(f"The key is {SECRET}", group="finance"), 6),
    ],
)
def test_one_refused_record_stops_the_whole_restore_with_the_gates_exit(world, records, code):
    reject(world, "The depot opens at nine.")
    ran = ingest(world, write(world, ONE + records))
    assert (ran.exit, ran.stdout) == (code, "")
    entry = world.entries()[ran.refusal["audit_seq"]]
    assert (entry["action"], entry["outcome"]) == ("restore", "deny")
    assert exported(world) == {}
    assert SECRET.encode() not in ran.stderr.encode() + world.stored_bytes()


def test_two_sentences_are_a_warning_but_under_the_strict_profile_a_refusal(world, make_world):
    records = story("one", "Billing stores invoices. Payroll runs on Fridays.")
    assert restore(world, records)["warnings"] == ["some facts hold more than one sentence"]
    strict = make_world("strict", profile="strict")
    assert ingest(strict, write(strict, records)).exit == 4


def test_a_secret_in_any_field_is_refused_and_never_stored_or_shown(world):
    texts = ["uuid", "name", "group_id", "summary", "content", "source_description", "fact"]
    texts += ["source", "kind", "created_at", "source_node_uuid", "target_node_uuid"]
    values = dict.fromkeys(texts, SECRET)
    values |= {name: [SECRET] for name in ("labels", "episodes", "entity_edges")}
    values |= {"attributes": {"a": [{"b": SECRET}]}, "episode_metadata": {SECRET: 1}}
    whole = copy.deepcopy(ONE)
    whole[0] |= {"summary": "", "attributes": {}}
    whole[2] |= {"source": "text", "source_description": "", "episode_metadata": {}, "labels": []}
    whole[3] |= {"attributes": {}}
    for index in (0, 2, 3, 4):
        for name in values.keys() & whole[index].keys():
            records = [*whole[:index], {**whole[index], name: values[name]}, *whole[index + 1 :]]
            for flags in ([], ["--skip-invalid"]):
                ran = ingest(world, write(world, records, groups=["example"]), *flags)
                assert flags or ran.exit == 6, (index, name)
                assert SECRET not in ran.stdout + ran.stderr
    assert SECRET.encode() not in world.stored_bytes()


@pytest.mark.parametrize(
    "header", [{"provider": SECRET}, {"groups": [SECRET]}, {"created_at": SECRET}], ids=list
)
def test_a_secret_in_the_header_cannot_be_skipped(world, header):
    ran = ingest(world, write(world, ONE, **header), "--skip-invalid", "--group", "example")
    assert ran.exit == 6
    assert SECRET.encode() not in ran.stderr.encode() + world.stored_bytes()


def test_a_skipped_secret_leaves_no_digest_and_no_trace_in_the_report(world):
    restore(world, ONE)
    world.apply(world.local.retire("example", edges=[uid("one")], reason="it moved"))
    file = write(world, [*other(), *ONE[:2], {**ONE[3], "uuid": SECRET}])
    ran = ingest(world, file, "--skip-invalid")
    assert world.facts("warehouse") == [WRONG]
    assert SECRET not in ran.stdout
    assert hashlib.sha256(file.read_bytes()).hexdigest().encode() not in world.stored_bytes()


@pytest.mark.parametrize("fault", [{}, {"valid_at": "noon"}, {"target_node_uuid": uid("nowhere")}])
def test_a_skipped_fact_lives_on_in_no_episode_or_summary(world, fault):
    if not fault:
        reject(world, WRONG)
    records = [
        *ONE,
        *other(**fault),
        entity("Warehouse", summary="It shuts at midday."),
        episode("two episode", "It shuts at midday.", entity_edges=[uid("two")]),
        entity("Unlinked", summary=f"A depot. {WRONG.upper()}"),
        entity("Nested", attributes={"notes": [WRONG]}),
        episode("unlinked", f"Minutes: {WRONG[:-1]}, we heard."),
        entity("Innocent", summary="A warehouse that never closes."),
    ]
    result = restore(world, records, skip_invalid=True)
    held = json.dumps(exported(world)).lower()
    assert "closes at noon" not in held and "midday" not in held
    assert "never closes" in held
    assert world.facts("invoices") == [GOOD]
    assert [each["code"] for each in result["skipped"]].count("dependent") == 3


def test_skip_invalid_does_not_skip_a_policy_that_denies_the_restore(world):
    world.activate(DENY_ALL)
    assert ingest(world, write(world, ONE), "--skip-invalid").exit == 7


@pytest.mark.parametrize("damage", ["edited", "cut", "empty", "absent"])
def test_a_damaged_file_is_refused_even_with_skip_invalid(world, damage):
    file = write(world, ONE)
    data = file.read_bytes()
    file.write_bytes({"edited": data.replace(b"Post", b"My"), "cut": data[:-40]}.get(damage, b""))
    ran = ingest(world, file.with_name("absent") if damage == "absent" else file, "--skip-invalid")
    assert ran.exit in ((1, 2) if damage == "absent" else (2,))
    assert ran.refusal["audit_seq"] is not None
    assert exported(world) == {}
