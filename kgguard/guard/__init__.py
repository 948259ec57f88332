"""The facade. The CLI, the MCP server and programs all come in through `Guard`.

The gate is imported only where a workspace is opened, so that a service's client starts fast.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, Self

from kgguard._features.catalog import operation_named
from kgguard._keys.passphrases import Passphrases
from kgguard.config import Config
from kgguard.errors import InvalidInput
from kgguard.guard._base import AnyPath, Json, as_path
from kgguard.guard._facts import Facts
from kgguard.guard._opening import environment, host_only
from kgguard.guard._oversight import Oversight
from kgguard.guard._passkeys import Passkeys
from kgguard.guard._standalone import Standalone, of_a_client

__all__ = ["Guard"]


class Guard(Standalone, Passkeys, Facts, Oversight):
    """One caller's way into one workspace. It is safe to share between threads.

    Each method returns what its command prints, or raises a `KgguardError`; either way its
    entry is already on disk. `options` are the command's flags, as schemas/ lists them.

    `env` stands in for the process's environment, and `prompt` asks a person for a
    passphrase. With `use_only_key`, a call that `local` may not make is made as the one
    person whose key is in KGGUARD_HOME. `via` is the channel that entries record.

    With `service.url` in the configuration, each call is made by that service, and only keys
    and files are handled here.
    """

    @staticmethod
    def migrate(
        old_config: AnyPath,
        *,
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
        use_only_key: bool = False,
        via: str = "library",
        **options: Any,
    ) -> Json:
        """Move in from graphiti-local. What was refused is listed under `left_behind`."""
        from kgguard._features.migration.migration import migrate

        def opener(config: Config, name: str | None, env: Mapping[str, str]) -> "Guard":
            return Guard(
                config, principal=name, env=env, prompt=prompt, use_only_key=use_only_key, via=via
            )

        env = environment(env, passphrase)
        if of_a_client(options.get("config"), env):
            raise host_only()
        return migrate({"old_config": old_config, **options}, env, Passphrases(env, prompt), opener)

    def refuse(self, operation: str, words: Sequence[Any], why: str) -> Json:
        """Record and raise the refusal of a call that was too malformed to make.

        `words` is what the caller sent. It is searched for secrets, and never kept.
        """
        error = InvalidInput(why, code="malformed")
        if self._client:
            return self._client.refuse(operation, {"words": words}, error)
        return self._gate.refuse(operation_named(operation), {"words": words}, error)

    def authenticate(self) -> None:
        """Raise now, rather than at the first call, if the principal cannot prove their key."""
        if self._client:
            self._client.authenticate()
            return
        from kgguard._features.shared.unknown import placeholder

        with self._workspace.ledger.view() as view:
            failed = self._gate.authenticator.identify(view, None, {}).refusal
        if failed:
            self._gate.run(placeholder("login"), {})

    def preload(self) -> None:
        """For a server: load now what searches will need. It reads no fact, and records nothing."""
        if self._opened:
            from kgguard._features.read.searching import preload

            preload(self._workspace)

    def with_token(self, token: str) -> Self:
        """This workspace for a token's bearer, who may only read. It closes with this guard."""
        from kgguard._auth.tokens.bearers import TokenAuthenticator

        bearer = TokenAuthenticator(self._workspace, token)
        return self._through(replace(self._gate, authenticator=bearer))

    def ingest(
        self,
        file: AnyPath,
        *,
        stop: Event | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
        status: Callable[[str], None] = lambda text: None,
        **options: Any,
    ) -> Json:
        """Read documents. Setting `stop` ends the run after the record or document in hand.

        `progress` is told how many episodes are done, and `status` what else is under way.
        """
        arguments, stop = {"file": Path(file), **options}, stop or Event()
        if self._client:
            location = str(Path(file).resolve()).encode(errors="replace").decode()
            return self._client.ingest({**arguments, "location": location}, stop, progress)
        from kgguard._features.documents.run import Watch, ingest

        return ingest(self._gate, arguments, Watch(stop, progress, status))

    def heartbeats(self) -> AbstractContextManager[None]:
        """While this is entered, record and publish a heartbeat every `audit.heartbeat_seconds`."""
        if self._client:
            # The service keeps its own.
            return nullcontext()
        from kgguard._features.evidence.witnessing import heartbeats

        return heartbeats(self._gate)

    def audit_verify(
        self, *, trust: AnyPath | None = None, since: AnyPath | None = None, pin: bool = False
    ) -> Json:
        """Check the whole ledger. Raises `Tampered` or `Unverifiable`, and records nothing."""
        if self._client:
            from kgguard._client.checkups import verify

            return verify(self._client, as_path(trust), as_path(since), pin)
        from kgguard._features.evidence.verifying import verify_workspace

        self._require_session("audit_verify")
        return verify_workspace(self._workspace, as_path(trust), as_path(since), pin)

    def ledger_move(self, *, apply: bool = False) -> Json:
        """Move the workspace's SQLite ledger to the PostgreSQL that the configuration names."""
        from kgguard._features.maintenance.moving import move

        self._require_session("ledger_move")
        return move(self._workspace, self._gate.run_in, {"apply": apply})

    def adopt(self, group: str, *, discard: bool = False, **options: Any) -> Json:
        """Import what Graphiti wrote in a group of the configured graph, or discard it."""
        return self.call("adopt_discard" if discard else "adopt", {"group": group, **options})

    def go_back(
        self,
        backup: AnyPath,
        *,
        reason: str,
        apply: bool = False,
        trust: AnyPath | None = None,
        without_record: bool = False,
    ) -> Json:
        """Replace the ledger with a backup, under an admin's signature. What ended stays ended.

        `without_record` confirms going back though the record of what ended is missing.
        """
        from kgguard._features.maintenance.backups.going_back import go_back

        self._require_session("go_back")
        arguments = {
            "file": Path(backup),
            "reason": reason,
            "apply": apply,
            "trust": as_path(trust),
            "without_record": without_record,
        }
        return go_back(self._workspace, self._gate.run_in, arguments)
