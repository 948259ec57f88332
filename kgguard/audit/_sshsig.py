"""Principals' keys and signatures, in OpenSSH's formats (PROTOCOL.sshsig).

Every statement can therefore be checked with `ssh-keygen -Y verify -n kgguard`, and signed
by an ssh-agent. Faults raise ValueError.
"""

from collections.abc import Callable
from hashlib import sha512

from kgguard.audit import _ed25519
from kgguard.audit._encoding import b64, unb64

KEY_TYPE = "ssh-ed25519"
_BEGIN = "-----BEGIN SSH SIGNATURE-----\n"
_END = "-----END SSH SIGNATURE-----\n"
_LINE = 70


def wire(*fields: bytes) -> bytes:
    """A run of RFC 4251 strings."""
    return b"".join(len(field).to_bytes(4) + field for field in fields)


_CONTEXT = wire(b"kgguard", b"", b"sha512")


def key_text(public: bytes) -> str:
    """A raw public key in the form `ssh-ed25519 AAAA…`."""
    return f"{KEY_TYPE} {b64(wire(KEY_TYPE.encode(), public))}"


def key_bytes(text: str) -> bytes:
    """The raw key of that form, which must have no comment."""
    public = unb64(text.removeprefix(f"{KEY_TYPE} "))[-32:]
    if key_text(public) != text:
        raise ValueError("the key is not an ssh-ed25519 public key")
    _ed25519.check_key(public)
    return public


def _signed_data(message: bytes) -> bytes:
    return b"SSHSIG" + _CONTEXT + wire(sha512(message).digest())


def _armor(public: bytes, signature: bytes) -> str:
    name = KEY_TYPE.encode()
    blob = b"SSHSIG" + (1).to_bytes(4) + wire(wire(name, public)) + _CONTEXT
    text = b64(blob + wire(wire(name, signature)))
    return _BEGIN + "".join(f"{text[i : i + _LINE]}\n" for i in range(0, len(text), _LINE)) + _END


def sign(message: bytes, key: str, raw_sign: Callable[[bytes], bytes]) -> str:
    """The armoured signature. `raw_sign` makes a plain Ed25519 one."""
    return _armor(key_bytes(key), raw_sign(_signed_data(message)))


def check(message: bytes, key: str, armored: str) -> None:
    """Raises ValueError unless this key signed the message for kgguard."""
    # One spelling is accepted, so the armour is rebuilt and compared instead of parsed.
    public = key_bytes(key)
    signature = unb64(armored.removeprefix(_BEGIN).removesuffix(_END).replace("\n", ""))[-64:]
    if _armor(public, signature) != armored:
        raise ValueError("the signature is not by this key, or not for kgguard")
    _ed25519.check_signature(public, signature, _signed_data(message))
