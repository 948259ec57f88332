"""The two requests of the ssh-agent protocol that signing needs (draft-miller-ssh-agent)."""

import socket

from kgguard._keys.keyring import Signer
from kgguard.audit import _sshsig
from kgguard.errors import Denied

_LIST, _LISTED, _SIGN, _SIGNED = b"\x0b", b"\x0c", b"\x0d", b"\x0e"
_MOST_BYTES = 1 << 20
# Long enough for a person to answer an agent that asks before each use.
_PATIENCE = 120


def agent_signer(address: str, public: str) -> Signer | None:
    """A signer for this key, if an agent listens at the address and holds it."""
    blob = _sshsig.wire(_sshsig.KEY_TYPE.encode(), _sshsig.key_bytes(public))
    listed = _ask(address, _LIST)
    if not listed.startswith(_LISTED) or _sshsig.wire(blob) not in listed:
        return None

    def sign(data: bytes) -> bytes:
        reply = _ask(address, _SIGN + _sshsig.wire(blob, data) + bytes(4))
        if not reply.startswith(_SIGNED):
            raise Denied(
                "ssh-agent did not sign; see that `ssh-add -l` lists the key, and confirm its use",
                code="unauthenticated",
            )
        return reply[-64:]

    return Signer(public, sign)


def _ask(address: str, request: bytes) -> bytes:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE)
            connection.connect(address)
            connection.sendall(_sshsig.wire(request))
            with connection.makefile("rb") as stream:
                return stream.read(min(int.from_bytes(stream.read(4)), _MOST_BYTES))
    except OSError:
        return b""
