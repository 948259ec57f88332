"""The part of an open workspace that every handler may use."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from kgguard._policy.rego import Engine
from kgguard._store import sqlite
from kgguard._store.append import Sources
from kgguard._store.ledger import LedgerReader
from kgguard.config import Config
from kgguard.errors import InvalidInput, TimedOut

_Service = TypeVar("_Service")


class Services:
    """What higher layers keep for as long as a workspace is open, such as its projections."""

    def __init__(self, workspace: Callable[[], "ReadOnlyWorkspace"]) -> None:
        self._workspace = workspace
        self._made: dict[object, Any] = {}
        self._making = threading.RLock()

    def get(self, kind: Callable[["ReadOnlyWorkspace"], _Service]) -> _Service:
        """The workspace's one instance of `kind`, made on first use."""
        with self._making:
            if kind not in self._made:
                self._made[kind] = kind(self._workspace())
            made: _Service = self._made[kind]
        return made

    def close(self) -> None:
        """Close those that were made, and can be closed."""
        for service in list(self._made.values()):
            if close := getattr(service, "close", None):
                close()


@dataclass(eq=False)
class ReadOnlyWorkspace:
    """It reads the ledger and asks the policy. It holds no key, and cannot append an entry."""

    config: Config
    env: Mapping[str, str]
    sources: Sources
    # KGGUARD_HOME.
    home: Path
    ledger: LedgerReader
    engine: Engine
    services: Services

    @property
    def folder(self) -> Path:
        """The workspace's own folder."""
        return self.config.graph.workspace_dir

    def require_supported(self) -> None:
        """A setting that would be ignored is refused, since someone may be relying on it."""
        if unsupported := self.config.unsupported():
            raise InvalidInput(unsupported[0], code="unsupported")

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold a lock that every process on this ledger shares, or raise `TimedOut`."""
        patience = self.config.graph.writer_lock_timeout_seconds
        with ExitStack() as held:
            try:
                held.enter_context(self.ledger.lock(name, patience))
            except TimeoutError:
                raise TimedOut(
                    f"another writer has been at work for over {patience:g} s; try again "
                    "when it ends, or raise graph.writer_lock_timeout_seconds"
                ) from None
            except OSError as error:
                raise sqlite.explain(error, self.ledger.path) from None
            yield
