"""Waiting, under a read's deadline, for work that cannot be interrupted."""

import signal
import threading
import time

import pytest

from kgguard._graph import deadline
from kgguard.errors import TimedOut


def test_work_that_takes_a_while_is_waited_for():
    with deadline.within(60):
        assert deadline.bounded(lambda: time.sleep(0.35) or "done", "the model") == "done"


def test_work_that_outlasts_the_deadline_is_given_up():
    release = threading.Event()
    with deadline.within(0.25), pytest.raises(TimedOut, match="the model"):
        deadline.bounded(release.wait, "the model")
    release.set()


def test_an_interrupt_that_reaches_the_worker_ends_the_wait():
    release, gave_up = threading.Event(), threading.Event()

    def work():
        time.sleep(0.2)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        if not release.wait(30):
            gave_up.set()

    with deadline.within(60), pytest.raises(KeyboardInterrupt):
        deadline.bounded(work, "the model")
    release.set()
    assert not gave_up.is_set()
