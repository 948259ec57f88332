"""Everything that the gate works with in one workspace."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from datetime import UTC, datetime
from pathlib import Path

from kgguard._gate.engines import configured_engine
from kgguard._gate.passphrases import Passphrases
from kgguard._gate.projections import Projections
from kgguard._gate.rollback.recorder import Recorder
from kgguard._policy.secrets import compile_patterns
from kgguard._store import database
from kgguard._store.append import Sources
from kgguard._store.keyring import Keyring, home_folder
from kgguard._store.ledger import Ledger
from kgguard._store.log_key import LogKey
from kgguard._store.pins import Pin
from kgguard._store.sqlite_storage import SqliteStorage
from kgguard._store.storage import Storage
from kgguard.config import Config
from kgguard.errors import InvalidInput, TimedOut

REAL_SOURCES = Sources(now=lambda: datetime.now(UTC), random=os.urandom)


class Site:
    def __init__(
        self,
        config: Config,
        env: Mapping[str, str],
        passphrases: Passphrases,
        sources: Sources = REAL_SOURCES,
    ) -> None:
        self.config = config
        self.env = env
        self.passphrases = passphrases
        self.sources = sources
        self.workspace = config.graph.workspace_dir
        self.home = home_folder(env)
        self.keyring = Keyring(self.home)
        self.pin = Pin(self.home, self.workspace)
        self.log_key = LogKey(self.workspace, env.get("KGGUARD_LOG_PASSPHRASE"))
        self._patience = config.graph.writer_lock_timeout_seconds
        self.ledger = Ledger(self.workspace, self._storage(), self.log_key, self.pin, sources)
        self.recorder = Recorder(self.ledger, self.home, config.audit.checkpoint_dir)
        self.ledger.after_commit = self.recorder.follow
        self.engine = configured_engine(self)
        self.projections = Projections(config, self.ledger, lambda: self.lock("projections"))

    def _storage(self) -> Storage:
        in_a_file = SqliteStorage(self.workspace, self._patience)
        if self.config.ledger.provider == "sqlite":
            return in_a_file
        self.require_supported()
        from kgguard._store.postgres.storage import PostgresStorage

        return PostgresStorage(self.config.ledger, in_a_file.path, self._patience)

    def on_file_in(self, folder: Path, pin: Pin) -> "Site":
        """This site with the SQLite ledger in `folder`, whatever the configuration names."""
        other, storage = copy(self), SqliteStorage(folder, self._patience)
        other.ledger = Ledger(folder, storage, self.log_key, pin, self.sources)
        return other

    def staged_in(self, folder: Path) -> "Site":
        """This site with another ledger, of which no checkpoint is expected or remembered."""
        return self.on_file_in(folder, Pin(folder, folder))

    def preload(self) -> None:
        """Do now what would otherwise hold up some later search."""
        self.projections.preload()
        compile_patterns()

    def require_supported(self) -> None:
        """A setting that would be ignored is refused, since someone may be relying on it."""
        if unsupported := self.config.unsupported():
            raise InvalidInput(unsupported[0], code="unsupported")

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with ExitStack() as held:
            try:
                held.enter_context(self.ledger.lock(name, self._patience))
            except TimeoutError:
                raise TimedOut(
                    f"another writer has been at work for over {self._patience:g} s; try again "
                    "when it ends, or raise graph.writer_lock_timeout_seconds"
                ) from None
            except OSError as error:
                raise database.explain(error, self.ledger.path) from None
            yield

    def close(self) -> None:
        self.projections.close()
        self.ledger.close()
