"""Rego, evaluated in this process. Anything but a well-formed "allow" is a denial."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

_ENTRYPOINT = "kgguard/decision"
_MOST_REASONS = 16
_REASON_CHARS = 120
_SECONDS_TO_COMPILE = 30
_TO_START = re.compile(r"HOME|PYTHON(HOME|PATH|USERBASE)|(DY)?LD_LIBRARY_PATH")

Modules = Mapping[str, str]


@dataclass(frozen=True)
class Decision:
    allow: bool
    reasons: tuple[str, ...] = ()


BROKEN = Decision(False, ("policy_error",))
TOO_SLOW = Decision(False, ("policy_timeout",))


class Compiled:
    """Not safe across threads. A syntax error raises, and regopy prints it to stdout."""

    def __init__(self, modules: Modules) -> None:
        import regopy

        self._interpreter = regopy.Interpreter()
        self._interpreter.strict_built_in_errors = True
        for name, source in modules.items():
            self._interpreter.add_module(name, source)
        self._bundle = self._interpreter.build(None, [_ENTRYPOINT])
        if not self._bundle.ok():
            raise ValueError("the policy does not compile")

    def evaluate(self, input_json: str) -> Decision:
        try:
            # regopy's own conversion of a dict has been seen to turn a denial into an allow.
            self._interpreter.set_input_term(input_json)
            output = self._interpreter.query_bundle_entrypoint(self._bundle, _ENTRYPOINT)
            (value,) = json.loads(str(output))["expressions"]
        except Exception:
            return BROKEN
        return read_decision(value)


def read_decision(value: Any) -> Decision:
    if not isinstance(value, dict) or not isinstance(value.get("allow"), bool):
        return BROKEN
    reasons = value.get("reasons", [])
    if not isinstance(reasons, list) or not all(isinstance(each, str) for each in reasons):
        return BROKEN
    codes = {each[:_REASON_CHARS].encode(errors="replace").decode() for each in reasons}
    return Decision(value["allow"], tuple(sorted(codes))[:_MOST_REASONS])


def run_apart(script: str, given: object, timeout: float) -> subprocess.CompletedProcess[bytes]:
    """With only what Python needs to start, since `opa.runtime()` shows Rego the environment."""
    return subprocess.run(
        [sys.executable, "-P", script],
        input=json.dumps(given).encode(),
        capture_output=True,
        timeout=timeout,
        env={name: value for name, value in os.environ.items() if _TO_START.fullmatch(name)},
        check=False,
    )


def decide_apart(modules: Modules, input_json: str, timeout: float) -> Decision:
    """Decide in a process of its own, which may crash or hang at no cost to this one.

    Raises ValueError, saying where if regopy does, when the policy does not compile.
    """
    try:
        given = [dict(modules), input_json, timeout]
        ran = run_apart(__file__, given, timeout + _SECONDS_TO_COMPILE)
    except subprocess.TimeoutExpired:
        return TOO_SLOW
    if ran.returncode == -signal.SIGALRM:
        return TOO_SLOW
    printed = ran.stdout.decode(errors="replace")
    if ran.returncode:
        fault = re.search(r"^(.+)\n-- (\S+)", printed, re.M)
        raise ValueError(f"it does not compile{f' ({fault[2]}: {fault[1]})' if fault else ''}")
    return read_decision(json.loads(printed.splitlines()[-1]))


class _Evaluator:
    """regopy crashes on two threads and cannot be interrupted, so it has one thread of its own."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._compiled: dict[str, Compiled] = {}
        # The ends of the jobs that were given up on. The thread is lost until all have come.
        self._overdue: list[SimpleQueue[Decision]] = []

    def decide(self, digest: str, modules: Modules, input_json: str, timeout: float) -> Decision:
        answer: SimpleQueue[Decision] = SimpleQueue()
        wanted = True

        def job() -> None:
            if wanted:
                answer.put(self._evaluate(digest, modules, input_json))
            else:
                answer.put(TOO_SLOW)

        with self._starting:
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._serve, name="rego", daemon=True)
                self._thread.start()
            lost = self._overdue = [each for each in self._overdue if each.empty()]
        if lost:
            # One runaway decision must not deny every later call, under a good policy too.
            try:
                return decide_apart(modules, input_json, timeout)
            except (ValueError, OSError):
                return BROKEN
        self._jobs.put(job)
        try:
            return answer.get(timeout=timeout)
        except Empty:
            wanted = False
            with self._starting:
                self._overdue = [*self._overdue, answer]
            return TOO_SLOW

    def _serve(self) -> None:
        while True:
            self._jobs.get()()

    def _evaluate(self, digest: str, modules: Modules, input_json: str) -> Decision:
        if digest not in self._compiled:
            if len(self._compiled) > 8:
                self._compiled.clear()
            try:
                self._compiled[digest] = Compiled(modules)
            except Exception:
                return BROKEN
        return self._compiled[digest].evaluate(input_json)


_EVALUATOR = _Evaluator()


class Engine:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._decided: dict[tuple[str, str], Decision] = {}

    def decide(self, digest: str, modules: Modules, policy_input: Mapping[str, Any]) -> Decision:
        return self.decide_here(digest, modules, policy_input)

    def decide_here(
        self, digest: str, modules: Modules, policy_input: Mapping[str, Any]
    ) -> Decision:
        """A policy may use nothing but its input, so an answer holds for the same input again."""
        key = (digest, json.dumps(policy_input, ensure_ascii=False))
        decision = self._decided.get(key)
        if decision is None:
            decision = _EVALUATOR.decide(digest, modules, key[1], self._timeout)
            if len(self._decided) > 1024:
                self._decided.clear()
            if decision not in (TOO_SLOW, BROKEN):
                self._decided[key] = decision
        return decision


# `decide_apart` runs this file by its path, so it imports nothing of kgguard's.
if __name__ == "__main__":
    given_modules, given_input, seconds = json.load(sys.stdin)
    policy = Compiled(given_modules)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    made = policy.evaluate(given_input)
    signal.setitimer(signal.ITIMER_REAL, 0)
    print("\n" + json.dumps({"allow": made.allow, "reasons": made.reasons}))
