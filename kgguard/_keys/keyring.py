"""Principals' private keys in KGGUARD_HOME."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kgguard._files import write_private
from kgguard._keys import key_files
from kgguard.audit import _sshsig
from kgguard.audit._encoding import sha256_hex


def home_folder(env: Mapping[str, str]) -> Path:
    """KGGUARD_HOME, or else this platform's folder for the user's data."""
    if named := env.get("KGGUARD_HOME"):
        return Path(named).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("kgguard")


@dataclass(frozen=True)
class Signer:
    """An OpenSSH public key, and a function that signs with its private half."""

    public: str
    raw_sign: Callable[[bytes], bytes]

    @classmethod
    def of(cls, key: Ed25519PrivateKey) -> "Signer":
        """The signer for a key that is in memory."""
        return cls(_sshsig.key_text(key_files.public_bytes(key)), key.sign)

    def sign(self, message: bytes) -> str:
        """An armoured SSH signature in kgguard's namespace."""
        return _sshsig.sign(message, self.public, self.raw_sign)


class Keyring:
    """Files are named for their public key, so no new key ever overwrites an old one."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "keys"

    def find(self, public: str) -> Path | None:
        """The file of the private half, if it is here."""
        try:
            return next(self.folder.glob(f"*-{_tag(public)}.key"), None)
        except OSError:
            return None

    def save(self, name: str, key: Ed25519PrivateKey, passphrase: str | None) -> Path:
        """Store the key, and beside it its public half. Returns the path of the latter."""
        public = Signer.of(key).public
        path = self.find(public) or self.folder / f"{name}-{_tag(public)}.key"
        key_files.save(path, key, passphrase)
        write_private(path.with_suffix(".pub"), f"{public} {name}\n".encode())
        return path.with_suffix(".pub")


def ssh_key_file(env: Mapping[str, str], public: str) -> Path | None:
    """The file named by KGGUARD_SSH_KEY, or else the one in ~/.ssh whose .pub is this key."""
    if named := env.get("KGGUARD_SSH_KEY"):
        return Path(named).expanduser()
    for path in Path(env["HOME"], ".ssh").glob("*.pub") if env.get("HOME") else ():
        with suppress(OSError):
            if path.read_bytes().startswith(public.encode()) and path.with_suffix("").is_file():
                return path.with_suffix("")
    return None


def _tag(public: str) -> str:
    return sha256_hex(public.encode())[:16]
