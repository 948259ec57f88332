"""Rego, evaluated by an OPA server that must hold the activated policy and nothing beside it."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from kgguard._policy.rego import (
    BROKEN,
    NOT_COMPILED,
    TOO_SLOW,
    CompiledPolicy,
    Decision,
    Engine,
    Modules,
    read_decision,
)

if TYPE_CHECKING:
    from kgguard._policy.opa_server import OpaServer

MISSING = Decision(False, ("policy_missing",))
MISMATCH = Decision(False, ("policy_mismatch",))


class Fault(Exception):
    """The server gave no usable reply. Its argument is the reason code."""


class OpaEngine(Engine):
    """`when_missing` is called when the server holds only part of the policy, or none of it."""

    def __init__(
        self,
        timeout: float,
        cache: Path,
        connect: Callable[[], "OpaServer"],
        when_missing: Callable[[], object],
    ) -> None:
        super().__init__(timeout, cache)
        self._connect = connect
        self._when_missing = when_missing
        self._server: OpaServer | None = None
        self._mending = threading.Lock()

    @property
    def server(self) -> "OpaServer":
        self._server = self._server or self._connect()
        return self._server

    def decide(self, policy: CompiledPolicy, policy_input: Mapping[str, Any]) -> Decision:
        decision = self.ask(policy, policy_input)
        if decision == MISSING and self._mending.acquire(blocking=False):
            try:
                self._when_missing()
            finally:
                self._mending.release()
        return decision

    def ask(self, policy: CompiledPolicy, policy_input: Mapping[str, Any]) -> Decision:
        """Nothing that the server says is remembered, so a swap shows in the very next call."""
        if policy.wasm is None:
            return NOT_COMPILED
        theirs = self._in_time(self.server, policy.modules, policy_input)
        if isinstance(theirs, Fault):
            return Decision(False, theirs.args)
        if theirs in (MISSING, MISMATCH):
            return theirs
        # The list of modules shows neither base data nor a swap between the two requests.
        ours = self.decide_here(policy, policy_input)
        if ours in (BROKEN, TOO_SLOW):
            return ours
        return theirs if theirs.allow == ours.allow or theirs == BROKEN else MISMATCH

    def _in_time(
        self, server: "OpaServer", modules: Modules, policy_input: Mapping[str, Any]
    ) -> Decision | Fault:
        """On a thread, since the client's timeout is for each read and not for the whole."""
        answer: SimpleQueue[Decision | Fault] = SimpleQueue()

        def ask() -> None:
            try:
                decision = read_decision(server.decision(policy_input))
                absent, foreign = server.differences(modules)
                answer.put(MISMATCH if foreign else MISSING if absent else decision)
            except Fault as fault:
                answer.put(fault)

        threading.Thread(target=ask, name="opa", daemon=True).start()
        with suppress(Empty):
            return answer.get(timeout=self._timeout)
        return Fault("policy_server_slow")
