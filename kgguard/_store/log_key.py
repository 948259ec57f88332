"""The key that signs checkpoints."""

from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kgguard._keys import key_files
from kgguard.audit._note import VerifierKey
from kgguard.errors import LogUnwritable


class LogKey:
    """A new key waits in a second file until the log names it, so a crash can lose neither."""

    def __init__(self, workspace: Path, passphrase: str | None) -> None:
        self._path = workspace / "log.key"
        self._next = workspace / "log.key.next"
        self._passphrase = passphrase
        self._loaded: dict[bytes, Ed25519PrivateKey] = {}

    def create(self, key: Ed25519PrivateKey) -> None:
        """Write the first key of a new log."""
        key_files.save(self._path, key, self._passphrase)
        self._loaded[key_files.public_bytes(key)] = key

    def stage(self, key: Ed25519PrivateKey, current: VerifierKey | None) -> None:
        """Write the next key beside the current one. Raises LogUnwritable."""
        if self._path.is_dir():
            raise self._unusable("it is a folder; remove it")
        if not self._passphrase and key_files.is_encrypted(self._path):
            raise self._unusable(
                "it is encrypted, and the next key must be too; set KGGUARD_LOG_PASSPHRASE, to a "
                "new passphrase if the old one is lost"
            )
        if current:
            self.settle(current)
        key_files.save(self._next, key, self._passphrase)
        self._loaded[key_files.public_bytes(key)] = key

    def settle(self, current: VerifierKey) -> None:
        """If the waiting key is the one that the log now names, it replaces the old one."""
        with suppress(LogUnwritable):
            if key_files.public_bytes(self._load(self._next)) == current.public:
                self._next.replace(self._path)

    def encrypt(self, current: VerifierKey, passphrase: str | None) -> None:
        """Write the current key again under another passphrase, or under none."""
        key = self._key(current)
        self.settle(current)
        key_files.save(self._path, key, passphrase)
        self._passphrase = passphrase

    def require(self, wanted: VerifierKey) -> None:
        """Raises LogUnwritable unless this key can sign."""
        self._key(wanted)

    def sign(self, wanted: VerifierKey, message: bytes) -> bytes:
        """Sign with whichever file holds this key. Raises LogUnwritable."""
        return self._key(wanted).sign(message)

    def _key(self, wanted: VerifierKey) -> Ed25519PrivateKey:
        if wanted.public not in self._loaded:
            # The waiting key first, since it may be renamed between the two looks.
            with suppress(LogUnwritable):
                self._keep(self._next)
        if wanted.public not in self._loaded:
            self._keep(self._path)
        if wanted.public not in self._loaded:
            raise self._unusable("it is not the key that this log names; put that one back")
        return self._loaded[wanted.public]

    def _keep(self, path: Path) -> None:
        key = self._load(path)
        self._loaded[key_files.public_bytes(key)] = key

    def _load(self, path: Path) -> Ed25519PrivateKey:
        try:
            return key_files.load(path, lambda: self._passphrase)
        except key_files.Locked:
            raise self._unusable("it is encrypted; set KGGUARD_LOG_PASSPHRASE") from None
        except ValueError as error:
            raise self._unusable(f"{error}; check KGGUARD_LOG_PASSPHRASE") from None
        except OSError as error:
            advice = "put it back, or have an admin run `kg key rotate --log`"
            raise self._unusable(f"{error.strerror}; {advice}") from None

    def _unusable(self, why: str) -> LogUnwritable:
        return LogUnwritable(f"nothing was done, since {self._path} cannot sign the log: {why}")
