"""Each fault that users have reported in systems like ours has a test that rules it out."""

import ast
import hashlib

import pytest
from mcp_wire import Wire, tool_call
from shared_data import ROOT, shared

ENDED = "features/read/test_ended_facts.py::test_"
HTTP = "mcp_server/http/test_serving.py::test_"
RUNNING = "mcp_server/test_running_server.py::test_"
WRITERS = "store/test_writers.py::test_"
HERE = "project/test_field_faults.py::test_"
# By the words with which the fault's row begins.
HELD_BY = {
    "Land ": [f"{ENDED}a_second_fact_about_one_subject_ends_nothing"],
    "Revise a fact": [f"{ENDED}a_revised_fact_is_only_in_history_with_its_end_and_successor"],
    "Retire a fact": [f"{ENDED}a_retired_fact_is_in_no_summary_attribute_or_episode"],
    "Write to two groups": [f"{ENDED}facts_written_to_two_groups_at_once_stay_each_in_its_own"],
    "Search a workspace": [f"{ENDED}a_new_workspace_answers_with_nothing"],
    "Make an HTTP call": [
        f"{HTTP}a_bad_token_and_a_wrong_group_each_have_a_deny_entry_and_nothing_is_echoed"
    ],
    "Have a tool refuse": [f"{HERE}a_refusal_inside_an_ordinary_mcp_result_is_recorded_as_deny"],
    "Run a server": [
        f"{WRITERS}a_server_a_drain_and_proposers_share_one_ledger",
        f"{RUNNING}a_flood_of_calls_beside_drains_is_answered_and_recorded_in_one_chain",
    ],
    "Rotate a key or token": [
        "features/admin/test_rotation.py::test_rotations_fail_no_call_in_flight_and_need_no_restart",
        f"{HTTP}rotating_a_token_and_stopping_with_calls_in_flight_leaves_none_unrecorded",
    ],
    "Send calls faster": [
        f"{HTTP}calls_that_outrun_the_log_wait_and_each_gets_its_entry",
        f"{WRITERS}a_writer_that_cannot_get_the_lock_answers_nothing",
    ],
    "Propose a harmless": [f"{HERE}a_harmless_mention_of_a_password_or_a_commit_is_accepted"],
}


def test_every_reported_fault_is_listed():
    lines = shared("cases/field-faults.md").read_text().splitlines()
    rows = [line.removeprefix("| ") for line in lines if line.startswith("| ")][1:]
    assert [[key for key in HELD_BY if row.startswith(key)] for row in rows] == [
        [key] for key in HELD_BY
    ]


@pytest.mark.parametrize("test", [test for tests in HELD_BY.values() for test in tests])
def test_the_test_that_holds_a_fault_is_still_there_and_not_switched_off(test):
    file, name = test.split("::")
    module = ast.parse((ROOT / "tests" / file).read_text())
    [function] = [each for each in module.body if getattr(each, "name", "") == name]
    marks = " ".join(map(ast.unparse, function.decorator_list))
    assert "skip" not in marks and "xfail" not in marks


def test_a_refusal_inside_an_ordinary_mcp_result_is_recorded_as_deny(world):
    world.enrol("scout", "reader", kind="agent")
    with Wire(world, "--as", "scout") as wire:
        call = tool_call("search_memory_facts", {"query": "pay", "group_ids": ["finance"]})
        result = wire.exchange(call)["result"]
        entry = world.entries()[-1]
    assert (result["isError"], result["structuredContent"]["code"]) == (True, "no_role")
    assert (entry["principal"], entry["group"], entry["outcome"]) == ("scout", "finance", "deny")


def test_a_harmless_mention_of_a_password_or_a_commit_is_accepted(world):
    commit = hashlib.sha1(b"a commit").hexdigest()
    for fact in ("Staff reset a password in the portal.", f"The fix landed in commit {commit}."):
        assert world.local.edge(world.land(fact))["fact"] == fact
