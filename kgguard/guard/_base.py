"""What all of `Guard`'s methods share: the open workspace, or the link to its service."""

import os
from collections.abc import Callable, Collection, Mapping
from copy import copy
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, cast

from kgguard._features.catalog import operation_named
from kgguard._keys.passphrases import Passphrases
from kgguard.config import Config, load_config
from kgguard.errors import InvalidInput

if TYPE_CHECKING:
    from kgguard import results as results
    from kgguard._auth.refusals import Refusals
    from kgguard._auth.tokens.bearers import Bearers
    from kgguard._client.client import Client
    from kgguard._kernel.gate import Gate
    from kgguard._workspace.workspace import Workspace
else:

    class _Results:
        """Imports the result types only for `typing.get_type_hints`. No command needs them."""

        def __getattr__(self, name: str) -> Any:
            return getattr(import_module("kgguard.results"), name)

    results = _Results()

Json = dict[str, Any]
AnyPath = str | os.PathLike[str]
Names = str | Collection[str]
# None, like an empty list, means the caller's own groups.
Groups = Names | None
# A date, a datetime, or either as ISO 8601 text.
When = date | str | None
Result = TypeVar("Result")


def as_path(path: AnyPath | None) -> Path | None:
    """`Path(path)`, or None for None."""
    return None if path is None else Path(path)


def given(method: Callable[..., object], values: Mapping[str, Any], *without: str) -> Json:
    """The arguments to send, from a method's `locals()`.

    A keyword at its default is left out, so the gate measures and scans only what the caller sent.
    """
    defaults = method.__kwdefaults__ or {}
    return {
        name: value
        for name, value in values.items()
        if name not in ("self", *without)
        # The types are compared too: 0 equals False, and the gate must judge it.
        and not (
            name in defaults and type(value) is type(defaults[name]) and value == defaults[name]
        )
    }


def environment(env: Mapping[str, str] | None, passphrase: str | None) -> Mapping[str, str]:
    """`env` or else the process's environment, with the passphrase in it if one is given."""
    env = os.environ if env is None else env
    return {**env, "KGGUARD_PASSPHRASE": passphrase} if passphrase else env


def host_only() -> InvalidInput:
    """The error for a call that a service's client cannot make."""
    from kgguard._client import wire

    return wire.host_only()


class _Opened(NamedTuple):
    """A workspace that this process holds."""

    gate: "Gate"
    refusals: "Refusals"


class Base:
    """The state that all of `Guard`'s methods share."""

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
        env = environment(env, passphrase)
        self.config = config if isinstance(config, Config) else load_config(as_path(config), env)
        claimed = env.get("KGGUARD_PRINCIPAL") or None if principal is None else principal
        passphrases = Passphrases(env, prompt)
        self._client: Client | None = None
        self._opened: _Opened | None = None
        if self.config.service.url:
            from kgguard._client import client

            if via == "console":
                raise host_only()
            self._client = client.Client(self.config, env, passphrases, claimed, via, use_only_key)
            return
        from kgguard._auth import keys, refusals
        from kgguard._kernel import gate
        from kgguard._workspace import workspace

        opened = workspace.Workspace(self.config, env, passphrases)
        login = keys.LocalKeyAuthenticator(opened, claimed, via, use_only_key)
        turned_away = refusals.Refusals(opened, "console" if via == "console" else "http")
        self._opened = _Opened(gate.Gate(opened, login), turned_away)

    def call(self, operation: str, arguments: Mapping[str, Any] | None = None) -> Json:
        """Run an operation by name. The six MCP tools are operations too."""
        if self._client:
            return self._client.call(operation, arguments or {})
        return self._gate.run(operation_named(operation), arguments or {})

    def _run(self, method: Callable[..., Result], values: Json, /, **converted: Any) -> Result:
        """Run the operation that has the method's name, with the method's `locals()`."""
        return cast(Result, self.call(method.__name__, given(method, values | converted)))

    def _here(self) -> _Opened:
        """Whatever needs the workspace itself is thereby refused to a service's client."""
        if self._opened is None:
            raise host_only()
        return self._opened

    @property
    def _gate(self) -> "Gate":
        return self._here().gate

    @property
    def _workspace(self) -> "Workspace":
        return self._gate.workspace

    @property
    def _refusals(self) -> "Refusals":
        """For a server: its record of the requests that it turns away."""
        return self._here().refusals

    @property
    def _bearers(self) -> "Bearers":
        """For a server: what checks a bearer token before a request becomes a call."""
        from kgguard._auth.tokens.bearers import Bearers

        return self._workspace.services.get(Bearers)

    def _probes(self) -> dict[str, Callable[[], object]]:
        """For a server: a check of each backend, which raises if calls would fail."""
        from kgguard._features.maintenance import probes

        return probes.of(self._workspace)

    def _require_session(self, name: str) -> None:
        """For work outside the gate. Whoever opened the workspace can read its files anyway."""
        from kgguard._features.shared.unknown import placeholder

        self._gate.authenticator.before(placeholder(name), {})

    def _through(self, gate: "Gate") -> Self:
        guard = copy(self)
        guard._opened = self._here()._replace(gate=gate)
        return guard

    def close(self) -> None:
        """Close the workspace, for this guard and for those made from it."""
        if self._client:
            self._client.close()
            return
        self._refusals.close()
        self._workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
