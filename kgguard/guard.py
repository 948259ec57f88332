"""The facade. The CLI, the MCP server and programs all come in through `Guard`.

The gate is imported only where a workspace is opened, so that a service's client starts fast.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from kgguard._commands.base import AnyPath, Json, Names, as_path
from kgguard._commands.facts import Facts
from kgguard._commands.oversight import Oversight
from kgguard._gate.passphrases import Passphrases
from kgguard.config import Config, find_config, load_config
from kgguard.errors import InvalidInput, KgguardError

if TYPE_CHECKING:
    from kgguard._client.client import Client
    from kgguard._gate.passkey_sessions import Lobby
    from kgguard._gate.pipeline import Gate
    from kgguard._gate.site import Site
    from kgguard._gate.token_door import Door

__all__ = ["Guard"]


def _environment(env: Mapping[str, str] | None, passphrase: str | None) -> Mapping[str, str]:
    env = os.environ if env is None else env
    return {**env, "KGGUARD_PASSPHRASE": passphrase} if passphrase else env


def _of_a_client(config: AnyPath | Config | None, env: Mapping[str, str]) -> Config | None:
    """The configuration, if it names a service. A faulty one is left for its user to report."""
    try:
        if not isinstance(config, Config):
            file = find_config(as_path(config), env)
            # A pipe can be read only once.
            if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on some bad paths)
                return None
            config = load_config(file, env)
    except KgguardError:
        return None
    return config if config.service.url else None


def _host_only() -> InvalidInput:
    from kgguard._client.wire import host_only

    return host_only()


class _Opened(NamedTuple):
    """A workspace that this process holds."""

    gate: "Gate"
    lobby: "Lobby"


class Guard(Facts, Oversight):
    """One caller's way into one workspace. It is safe to share between threads.

    Each method returns what its command prints, or raises a `KgguardError`; either way its
    entry is already on disk. `options` are the command's flags, as schemas/ lists them.

    `env` stands in for the process's environment, and `prompt` asks a person for a
    passphrase. With `use_only_key`, a call that `local` may not make is made as the one
    person whose key is in KGGUARD_HOME. `via` is the channel that entries record.

    With `service.url` in the configuration, each call is made by that service, and only keys
    and files are handled here.
    """

    def __init__(
        self,
        config: AnyPath | Config | None = None,
        *,
        principal: str | None = None,
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
        use_only_key: bool = False,
        via: str = "library",
    ) -> None:
        if via not in ("library", "cli", "mcp", "console"):
            raise InvalidInput("via must be library, cli, mcp or console")
        env = _environment(env, passphrase)
        self.config = config if isinstance(config, Config) else load_config(as_path(config), env)
        claimed = env.get("KGGUARD_PRINCIPAL") or None if principal is None else principal
        passphrases = Passphrases(env, prompt)
        self._client: Client | None = None
        self._opened: _Opened | None = None
        if self.config.service.url:
            from kgguard._client import client

            if via == "console":
                raise _host_only()
            self._client = client.Client(self.config, env, passphrases, claimed, via, use_only_key)
            return
        from kgguard._gate import passkey_sessions, pipeline, site

        gate = pipeline.Gate(site.Site(self.config, env, passphrases), claimed, via, use_only_key)
        self._opened = _Opened(gate, passkey_sessions.Lobby(gate))

    def _here(self) -> _Opened:
        """Whatever needs the workspace itself is thereby refused to a service's client."""
        if self._opened is None:
            raise _host_only()
        return self._opened

    @property
    def _gate(self) -> "Gate":
        return self._here().gate

    @property
    def _site(self) -> "Site":
        return self._gate.site

    @property
    def _lobby(self) -> "Lobby":
        return self._here().lobby

    def _through(self, gate: "Gate") -> Self:
        guard = copy(self)
        guard._opened = _Opened(gate, self._lobby)
        return guard

    @staticmethod
    def init(
        config: AnyPath | None = None,
        *,
        admin: str,
        groups: Names = (),
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
        **options: Any,
    ) -> Json:
        """Make the configuration if there is none, the ledger, and the admin's key."""
        from kgguard._gate.founding import found

        env = _environment(env, passphrase)
        if _of_a_client(config, env):
            raise _host_only()
        arguments = {"admin": admin, "groups": groups, **options}
        return found(as_path(config), arguments, env, Passphrases(env, prompt))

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
        from kgguard._gate.migration import migrate

        def opener(config: Config, name: str | None, env: Mapping[str, str]) -> "Guard":
            return Guard(
                config, principal=name, env=env, prompt=prompt, use_only_key=use_only_key, via=via
            )

        env = _environment(env, passphrase)
        if _of_a_client(options.get("config"), env):
            raise _host_only()
        return migrate({"old_config": old_config, **options}, env, Passphrases(env, prompt), opener)

    @staticmethod
    def key_new(
        principal: str,
        *,
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
        **options: Any,
    ) -> Json:
        """Make a key of one's own in KGGUARD_HOME, for an admin to enrol."""
        from kgguard._gate.founding import new_key

        env = _environment(env, passphrase)
        return new_key({"principal": principal, **options}, env, Passphrases(env, prompt))

    @staticmethod
    def screen(value: object) -> None:
        """Raise `CarriesSecret` if any text in the value holds one. It needs no workspace."""
        from kgguard._gate.detect import refuse_secrets

        refuse_secrets(value)

    @staticmethod
    def doctor(
        config: AnyPath | Config | None = None,
        *,
        offline: bool = False,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
    ) -> Json:
        """Report on a workspace, however broken. It needs no role, and records nothing."""
        env = _environment(env, None)
        named = config if isinstance(config, Config) else as_path(config)
        if thin := _of_a_client(named, env):
            from kgguard._client.checkups import doctor

            with Guard(thin, env=env, prompt=prompt, use_only_key=True) as guard:
                assert guard._client is not None
                return doctor(guard._client, offline)
        from kgguard._gate.doctor import examine

        return examine(named, env, offline)

    def close(self) -> None:
        if self._client:
            self._client.close()
            return
        self._lobby.close()
        self._site.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, operation: str, arguments: Mapping[str, Any] | None = None) -> Json:
        """Run an operation by name. The six MCP tools are operations too."""
        return (self._client or self._gate).call(operation, arguments or {})

    def refuse(self, operation: str, words: Sequence[Any], why: str) -> Json:
        """Record and raise the refusal of a call that was too malformed to make.

        `words` is what the caller sent. It is searched for secrets, and never kept.
        """
        error = InvalidInput(why, code="malformed")
        return (self._client or self._gate).refuse(operation, {"words": words}, error)

    def authenticate(self) -> None:
        """Raise now, rather than at the first call, if the principal cannot prove their key."""
        (self._client or self._gate).authenticate()

    def preload(self) -> None:
        """For a server: load now what searches will need. It reads no fact, and records nothing."""
        if self._opened:
            self._site.preload()

    def with_token(self, token: str) -> Self:
        """This workspace for a token's bearer, who may only read. It closes with this guard."""
        return self._through(self._gate.with_token(token))

    def door(self) -> "Door":
        """What a network server needs in order to admit requests, and to record refusing them."""
        from kgguard._gate.token_door import Door

        return self._lobby if self._gate.via == "console" else Door(self._gate)

    def login_options(self, origin: str) -> Json:
        """`{"ticket", "options"}` for `navigator.credentials.get`. It needs no caller.

        `origin` is the page's, such as `http://localhost:8123`; an IP address will not do.
        Every ticket lasts five minutes and is used once; after that, the code is `ticket_expired`.
        """
        return self._lobby.login_options(origin)

    def with_passkey(self, ticket: str, credential: Json) -> Self:
        """This workspace for the person whose passkey answered `login_options`.

        `credential` is the answer's `toJSON()`. The roster is checked on every call, and what
        needs their own key is refused as `needs_key`. It closes with this guard.
        """
        return self._through(self._lobby.login(ticket, credential))

    def anonymous(self) -> Self:
        """This workspace for nobody: every call is refused as `unauthenticated`, on the record.

        Past a minute's first few, refusals are counted in one entry, and have no `audit_seq`.
        """
        return self._through(self._lobby.anonymous())

    def passkey_request(self, ticket: str, credential: Json, label: str = "") -> Json:
        """Ask, under one's own key, for a new passkey: `{"request", "fingerprint"}`."""
        from kgguard._gate.passkeys import ASK

        return self._gate.run(ASK, {"ticket": ticket, "credential": credential, "label": label})

    def prepare_decision(
        self, meaning: str, ids: Names, *, shown: Mapping[str, str], reason: str = "", origin: str
    ) -> Json:
        """`{"ticket", "options"}` for `navigator.credentials.get`: one touch signs all the IDs.

        `meaning` is `approved`, `rejected`, or for one ID at a time `applied`. `shown` maps each
        ID to the `digest` that `review` gave. Besides the codes of `approve` and `reject`, a
        refusal may be `changed`, `no_passkey` or `nothing_to_sign`.
        """
        from kgguard._gate.passkey_signing import prepare

        arguments = {"ids": ids, "shown": shown, "reason": reason, "origin": origin}
        return prepare(self._gate, {"meaning": meaning, **arguments})

    def decide(self, ticket: str, credential: Json) -> Json:
        """Check a prepared decision again and record it. Returns what `approve` or `reject` does.

        On the codes `try_again` and `ticket_expired`, prepare it afresh.
        """
        from kgguard._gate.passkey_signing import decide

        return decide(self._gate, {"ticket": ticket, "credential": credential})

    @staticmethod
    def agents_md() -> str:
        """Instructions for an agent's prompt, in Markdown. They hold nothing of any workspace."""
        from kgguard._gate.agents_md import INSTRUCTIONS

        return INSTRUCTIONS

    def ingest(
        self,
        file: AnyPath,
        *,
        stop: Event | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
        **options: Any,
    ) -> Json:
        """Read documents. Setting `stop` ends the run after the record in hand."""
        arguments, stop = {"file": Path(file), **options}, stop or Event()
        if self._client:
            return self._client.ingest(arguments, stop, progress)
        from kgguard._gate.ingest_run import Watch, ingest

        return ingest(self._gate, arguments, Watch(stop, progress))

    def heartbeats(self) -> AbstractContextManager[None]:
        """While this is entered, record and publish a heartbeat every `audit.heartbeat_seconds`."""
        if self._client:
            # The service keeps its own.
            return nullcontext()
        from kgguard._gate.witnessing import heartbeats

        return heartbeats(self._gate.for_upkeep())

    def audit_verify(
        self, *, trust: AnyPath | None = None, since: AnyPath | None = None, pin: bool = False
    ) -> Json:
        """Check the whole ledger. Raises `Tampered` or `Unverifiable`, and records nothing."""
        if self._client:
            from kgguard._client.checkups import verify

            return verify(self._client, as_path(trust), as_path(since), pin)
        from kgguard._gate.verifying import verify_workspace

        self._gate.require_session("audit_verify")
        return verify_workspace(self._site, as_path(trust), as_path(since), pin)

    @staticmethod
    def audit_check(file: AnyPath, *, trust: AnyPath | None) -> Json:
        """Check a receipt, snapshot, log or pack. Raises `Tampered` or `Unverifiable`."""
        from kgguard._gate.outside import check_file

        return check_file(Path(file), as_path(trust))

    def ledger_move(self, *, apply: bool = False) -> Json:
        """Move the workspace's SQLite ledger to the PostgreSQL that the configuration names."""
        from kgguard._gate.moving import move

        self._gate.require_session("ledger_move")
        return move(self._site, self._gate.run_at, {"apply": apply})

    def adopt(self, group: str, *, discard: bool = False, **options: Any) -> Json:
        """Import what Graphiti wrote in a group of the configured graph, or discard it."""
        return self.call("adopt_discard" if discard else "adopt", {"group": group, **options})

    def go_back(
        self, backup: AnyPath, *, reason: str, apply: bool = False, trust: AnyPath | None = None
    ) -> Json:
        """Replace the ledger with a backup, under an admin's signature."""
        from kgguard._gate.backups import go_back

        self._gate.require_session("go_back")
        arguments = {
            "file": Path(backup),
            "reason": reason,
            "apply": apply,
            "trust": as_path(trust),
        }
        return go_back(self._site, self._gate.run_at, arguments)
