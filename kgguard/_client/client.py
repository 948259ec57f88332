"""Making calls through a service, as `Gate` makes them in this process."""

import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from threading import Event
from typing import Any

from kgguard._client import wire
from kgguard._client.link import Link
from kgguard._client.memory import Memory
from kgguard._client.reviews import Reviews
from kgguard._client.talk import Talk
from kgguard._client.wire import Json
from kgguard._keys.keyring import Keyring, home_folder
from kgguard._keys.new_keys import OwnKeys
from kgguard._keys.passphrases import Passphrases
from kgguard._keys.unlocking import Unlocker
from kgguard._limits import ARGUMENT_CHARS
from kgguard.config import Config
from kgguard.errors import KgguardError


class Client:
    def __init__(
        self,
        config: Config,
        env: Mapping[str, str],
        passphrases: Passphrases,
        principal: str | None,
        via: str,
        use_only_key: bool,
    ) -> None:
        self.config, self.env = config, env
        self.principal, self.via, self.use_only_key = principal, via, use_only_key
        self.home = home_folder(env)
        self.keys = OwnKeys(Keyring(self.home), env, passphrases, os.urandom)
        self.unlocker = Unlocker(self.keys.keyring, env, passphrases)
        self.link = Link(config.service)
        self.memory = Memory(self.home, config.service)
        self.reviews = Reviews(self.home / "pins" / "reviewed")

    def call(self, name: str, arguments: Mapping[str, Any]) -> Json:
        arguments = dict(arguments)
        # These defaults would otherwise be the service's folders.
        if name == "export" and arguments.get("output") is None:
            arguments["output"] = f"export-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}.jsonl"
        if name in ("policy_activate", "policy_test") and not arguments.get("default"):
            arguments["folder"] = arguments.get("folder") or self.config.policy.dir
        return self.talk("call", name, arguments).run()

    def refuse(self, name: str, arguments: Mapping[str, Any], error: KgguardError) -> Json:
        return self.talk("refuse", name, arguments, str(error)).run()

    def authenticate(self) -> None:
        self.talk("login", "login", {}).run()

    def ingest(
        self, arguments: Mapping[str, Any], stop: Event, progress: Callable[[int, int], None]
    ) -> Json:
        talk = self.talk("ingest", "ingest", arguments)
        talk.stop, talk.progress = stop, progress
        return talk.run()

    def talk(self, method: str, name: str, arguments: Mapping[str, Any], why: str = "") -> Talk:
        try:
            encoded = wire.dumps(arguments)
        except (TypeError, ValueError, RecursionError):
            encoded = None
        if encoded is None or len(encoded) > wire.REQUEST_BYTES - wire.PIECE_BYTES:
            method, encoded = "too_large", b"{}"
            why = (
                f"the arguments pass {ARGUMENT_CHARS:,} characters, or are not plain text, "
                "numbers and lists; send less, in plain lists"
            )
        return Talk(self, method, str(name)[:200], wire.loads(encoded), why)

    def close(self) -> None:
        self.link.close()
