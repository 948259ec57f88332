"""Ed25519 private keys in OpenSSH's file format, so that `ssh-keygen` and `ssh-add` read them."""

from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from kgguard._files import private_dir, write_private


class Locked(Exception):
    """The key is encrypted and there is no passphrase to try."""


def generate(random: Callable[[int], bytes]) -> Ed25519PrivateKey:
    """A new key from the given source of randomness."""
    return Ed25519PrivateKey.from_private_bytes(random(32))


def public_bytes(key: Ed25519PrivateKey) -> bytes:
    """The 32 bytes of its public half."""
    return key.public_key().public_bytes_raw()


def public_from_pem(text: str) -> bytes:
    """The 32 bytes of a PEM public key. Raises ValueError."""
    try:
        key = serialization.load_pem_public_key(text.encode())
    except UnsupportedAlgorithm:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError("the key is not an Ed25519 key")
    return key.public_bytes_raw()


def save(path: Path, key: Ed25519PrivateKey, passphrase: str | None) -> None:
    """Write a 0600 file durably. It is encrypted if there is a passphrase."""
    encryption = (
        serialization.BestAvailableEncryption(_encode(passphrase))
        if passphrase
        else serialization.NoEncryption()
    )
    private_dir(path.parent)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    write_private(path, key.private_bytes(*form, encryption))


def load(path: Path, passphrase: Callable[[], str | None]) -> Ed25519PrivateKey:
    """Asks for the passphrase only if the key has one. Raises Locked, ValueError or OSError."""
    data = path.read_bytes()
    try:
        try:
            key = serialization.load_ssh_private_key(data, None)
        except TypeError:
            secret = passphrase()
            if not secret:
                raise Locked from None
            key = serialization.load_ssh_private_key(data, _encode(secret))
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("the passphrase is wrong, or the key file is damaged") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError("the key is not an Ed25519 key")
    return key


def is_encrypted(path: Path) -> bool:
    """False also for a file that is missing or damaged."""
    try:
        load(path, lambda: None)
    except Locked:
        return True
    except (ValueError, OSError):
        pass
    return False


def _encode(passphrase: str) -> bytes:
    return passphrase.encode(errors="surrogateescape")
