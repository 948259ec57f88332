import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kgguard._store.ledger import GroupCommit


def until_waiting(commits, count):
    while len(commits.waiting) < count:
        time.sleep(0.001)


def test_every_job_is_done_once_before_its_caller_returns_and_one_leads_at_a_time():
    commits, done, leading = GroupCommit(), [], threading.Lock()

    def lead(gather):
        assert leading.acquire(blocking=False)
        jobs = gather()
        time.sleep(0)
        done.extend(jobs)
        leading.release()

    def call(job):
        commits.submit(job, lead)
        return job in done

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(call, range(2000)))
    assert sorted(done) == list(range(2000))


def test_a_leader_that_fails_hands_on_to_those_who_wait():
    commits, batches = GroupCommit(), []

    def fail(gather):
        until_waiting(commits, 4)
        raise OSError

    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(commits.submit, "first", fail)
        until_waiting(commits, 1)
        for job in "abc":
            pool.submit(commits.submit, job, lambda gather: batches.append(sorted(gather())))
    assert isinstance(first.exception(), OSError)
    assert batches == [["a", "b", "c"]]


def test_a_caller_interrupted_while_waiting_holds_nobody_up():
    commits, done, interrupted = GroupCommit(), [], threading.Event()

    def lead(gather):
        until_waiting(commits, 2)
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait()
        done.extend(gather())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(commits.submit, "leader", lead)
        until_waiting(commits, 1)
        with pytest.raises(KeyboardInterrupt):
            commits.submit("interrupted", lead)
        interrupted.set()
    commits.submit("later", lambda gather: done.extend(gather()))
    assert done == ["leader", "later"]
