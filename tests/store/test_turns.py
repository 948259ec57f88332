import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kgguard._store.turns import Turns


def until_waiting(turns, count):
    while len(turns.waiting) < count:
        time.sleep(0.001)


def test_every_job_is_done_once_before_its_caller_returns_and_one_leads_at_a_time():
    turns, done, leading = Turns(), [], threading.Lock()

    def lead(gather):
        assert leading.acquire(blocking=False)
        jobs = gather()
        time.sleep(0)
        done.extend(jobs)
        leading.release()

    def call(job):
        turns.take(job, lead)
        return job in done

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(call, range(2000)))
    assert sorted(done) == list(range(2000))


def test_a_leader_that_fails_hands_on_to_those_who_wait():
    turns, batches = Turns(), []

    def fail(gather):
        until_waiting(turns, 4)
        raise OSError

    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(turns.take, "first", fail)
        until_waiting(turns, 1)
        for job in "abc":
            pool.submit(turns.take, job, lambda gather: batches.append(sorted(gather())))
    assert isinstance(first.exception(), OSError)
    assert batches == [["a", "b", "c"]]


def test_a_caller_interrupted_while_waiting_holds_nobody_up():
    turns, done, interrupted = Turns(), [], threading.Event()

    def lead(gather):
        until_waiting(turns, 2)
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait()
        done.extend(gather())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(turns.take, "leader", lead)
        until_waiting(turns, 1)
        with pytest.raises(KeyboardInterrupt):
            turns.take("interrupted", lead)
        interrupted.set()
    turns.take("later", lambda gather: done.extend(gather()))
    assert done == ["leader", "later"]
