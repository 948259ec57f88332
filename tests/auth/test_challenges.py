"""A challenge is accepted once, by the process that issued it, until it expires."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from kgguard._auth.challenges import Challenges
from kgguard._store.append import Sources


@pytest.fixture
def clock():
    return [datetime(2026, 1, 5, tzinfo=UTC)]


@pytest.fixture
def make(clock):
    return lambda **options: Challenges(Sources(lambda: clock[0], os.urandom), 60, **options)


def test_a_challenge_is_spent_once_and_only_where_it_was_issued(make):
    challenges = make()
    issued = challenges.issue("https://kg.example")
    assert (make().note_in(issued), make().spend(issued, "ada")) == (None, False)
    assert challenges.note_in(issued) == "https://kg.example"
    assert [challenges.spend(issued, name) for name in ("ada", "ada", "bo")] == [True, False, False]


def test_a_challenge_expires(make, clock):
    challenges = make()
    issued = challenges.issue()
    assert not challenges.has_expired(issued)
    clock[0] += timedelta(seconds=60)
    assert challenges.has_expired(issued)
    assert (challenges.note_in(issued), challenges.spend(issued, "ada")) == (None, False)


@pytest.mark.parametrize("edit", ["9{}", "{}0", "{}\ud800", "", "..", "é"])
def test_an_edited_challenge_is_neither_live_nor_expired(make, edit):
    challenges = make()
    edited = edit.format(challenges.issue())
    assert challenges.note_in(edited) is None
    assert not challenges.has_expired(edited)
    assert not challenges.spend(edited, "ada")


def test_one_principal_at_the_bound_holds_up_no_other(make, clock):
    challenges = make(most_each=2)
    spent = [challenges.spend(challenges.issue(), name) for name in ("ada", "ada", "ada", "bo")]
    assert spent == [True, True, False, True]
    clock[0] += timedelta(seconds=60)
    assert challenges.spend(challenges.issue(), "ada")
