"""Opening a workspace, or a link to the service that holds it, and closing it."""

import os
import threading
from collections.abc import Callable, Mapping
from copy import copy
from typing import TYPE_CHECKING, NamedTuple, Self

from kgguard._commands.base import AnyPath, as_path
from kgguard._gate.passphrases import Passphrases
from kgguard.config import Config, load_config
from kgguard.errors import InvalidInput

if TYPE_CHECKING:
    from kgguard._client.client import Client
    from kgguard._gate.passkey_sessions import Lobby
    from kgguard._gate.pipeline import Gate
    from kgguard._gate.site import Site


def environment(env: Mapping[str, str] | None, passphrase: str | None) -> Mapping[str, str]:
    env = os.environ if env is None else env
    return {**env, "KGGUARD_PASSPHRASE": passphrase} if passphrase else env


def host_only() -> InvalidInput:
    from kgguard._client import wire

    return wire.host_only()


class _LazyLobby:
    """The one lobby of a guard and its copies. Few commands need it, and it is slow to import."""

    def __init__(self, gate: "Gate") -> None:
        self._gate = gate
        self._making = threading.Lock()
        self.made: Lobby | None = None

    def get(self) -> "Lobby":
        from kgguard._gate.passkey_sessions import Lobby

        with self._making:
            self.made = self.made or Lobby(self._gate)
            return self.made


class _Opened(NamedTuple):
    """A workspace that this process holds."""

    gate: "Gate"
    lobby: _LazyLobby


class Opening:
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
        from kgguard._gate import pipeline, site

        gate = pipeline.Gate(site.Site(self.config, env, passphrases), claimed, via, use_only_key)
        self._opened = _Opened(gate, _LazyLobby(gate))

    def _here(self) -> _Opened:
        """Whatever needs the workspace itself is thereby refused to a service's client."""
        if self._opened is None:
            raise host_only()
        return self._opened

    @property
    def _gate(self) -> "Gate":
        return self._here().gate

    @property
    def _site(self) -> "Site":
        return self._gate.site

    @property
    def _lobby(self) -> "Lobby":
        return self._here().lobby.get()

    def _through(self, gate: "Gate") -> Self:
        guard = copy(self)
        guard._opened = self._here()._replace(gate=gate)
        return guard

    def close(self) -> None:
        if self._client:
            self._client.close()
            return
        if lobby := self._here().lobby.made:
            lobby.close()
        self._site.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
