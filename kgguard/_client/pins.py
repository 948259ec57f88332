"""What a client keeps from earlier answers, against which it checks the later ones."""

import threading
from contextlib import suppress
from pathlib import Path

from kgguard._client.wire import Json
from kgguard._files import private_dir, read_text, write_private
from kgguard._limits import SMALL_FILE_BYTES
from kgguard._settings.sections import Service
from kgguard._store.pins import Pin
from kgguard.audit._encoding import sha256_hex
from kgguard.audit._merkle import check_consistency
from kgguard.audit._note import Checkpoint, VerifierKey
from kgguard.audit._trust import TrustRoot
from kgguard.errors import KgguardError, Tampered

_IF_MEANT = (
    "if an admin meant that, get a new trust root from them, and run "
    "`kg audit verify --trust FILE --pin`"
)


def wrong_log() -> Tampered:
    """The error for a service whose log is not the trusted one."""
    why = f"the service does not hold the log that is trusted here; {_IF_MEANT}"
    return Tampered(why, code="wrong_log")


def checked_head(head: Json, root: TrustRoot, kept: list[Checkpoint]) -> Checkpoint:
    """The service's checkpoint, if it is of the log that `root` names and continues all `kept`."""
    found, now = TrustRoot.parse(head["root"]), Checkpoint.parse(head["note"])
    try:
        root.check(found, now.size)
        now.check(VerifierKey.parse(found.vkey))
    except (Tampered, ValueError):
        raise wrong_log() from None
    for old in kept:
        try:
            path = [bytes.fromhex(each) for each in head["paths"].get(str(old.size), ())]
            check_consistency(old.size, old.root, now.size, now.root, path)
        except ValueError:
            raise Tampered(
                f"the service's log does not continue a checkpoint of {old.size} entries that was "
                f"kept here, so it was cut, rewritten or put back to a backup; {_IF_MEANT}"
            ) from None
    return now


class ServicePin:
    """The trust root of a service's log, and the newest checkpoint seen of it."""

    def __init__(self, home: Path, settings: Service) -> None:
        place = Path("/kgguard-service", sha256_hex((settings.url or "").encode()))
        self._file = settings.trust
        self._pin = Pin(home, place)
        # Apart from the pins, since nobody has vouched for a root that was merely met first.
        self._first = Pin(home / "pins" / "first-use", place)
        self._root: TrustRoot | None = None
        self._seen: Checkpoint | None = None
        self._changing = threading.Lock()
        self.is_pinning = False

    def trusted_root(self) -> TrustRoot | None:
        """The root that was configured or pinned, or that `kg init` pinned for the same log."""
        if self._file:
            return TrustRoot.parse(read_text(self._file, SMALL_FILE_BYTES, "service.trust"))
        return self._pin.trust_root(None)

    def root(self, offered: str) -> TrustRoot:
        """The root that the service must match. If there is none, `offered` is trusted from now."""
        with self._changing:
            if self._root is None:
                self._root = self.trusted_root() or self._first.pinned_here()
            if self._root is None:
                self._root = TrustRoot.parse(offered)
                with suppress(KgguardError):
                    self._first.pin(self._root, "")
            return self._root

    def kept(self) -> list[Checkpoint]:
        """The newest checkpoint seen. It is also held in memory, since a home may be read-only."""
        seen = list(filter(None, (self._pin.seen(to_replace=self.is_pinning), self._seen)))
        return sorted(seen, key=lambda each: each.size)[-1:]

    def check(self, head: Json, kept: list[Checkpoint]) -> None:
        """Remember the service's checkpoint. Raises `Tampered` unless it continues `kept`."""
        self.remember(checked_head(head, self.root(head["root"]), kept))

    def remember(self, now: Checkpoint) -> None:
        """Keep a verified checkpoint, if it is the newest."""
        with self._changing:
            if self._seen is None or self._seen.size < now.size:
                self._seen = now
                self._pin.remember(str(now), unless_past=now.size)

    def replace(self, root: TrustRoot, now: Checkpoint) -> None:
        """Pin this root and checkpoint in place of any others."""
        with self._changing:
            self._pin.pin(root, str(now))
            self._root, self._seen = None, now


class ReviewedDigests:
    """The digest of each proposal as it was last shown. On disk, `show` binds a later `approve`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, str] = {}

    def _file(self, proposal: str) -> Path:
        return self._folder / sha256_hex(proposal.encode())[:32]

    def keep(self, proposal: str, digest: str) -> None:
        """If the home is read-only, it is kept for this process alone."""
        self._digests[proposal] = digest
        with suppress(KgguardError):
            private_dir(self._folder)
            write_private(self._file(proposal), digest.encode())

    def digest(self, proposal: str) -> str | None:
        """None if the proposal was not shown here."""
        try:
            return self._digests.get(proposal) or self._file(proposal).read_text()
        except OSError:
            return None

    def forget(self, proposal: str) -> None:
        """Call this once the proposal is decided."""
        self._digests.pop(proposal, None)
        with suppress(OSError):
            self._file(proposal).unlink()
