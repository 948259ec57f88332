"""Which keys are on this machine, told without unlocking any."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kgguard._client.wire import KEY_TAGS, key_tag
from kgguard._keys import ssh_agent
from kgguard._keys.keyring import Keyring
from kgguard.audit import _sshsig

_BLOB = re.compile(re.escape(_sshsig.wire(b"ssh-ed25519") + (32).to_bytes(4)) + b"(.{32})", re.S)


def keyring_tags(keyring: Keyring) -> list[str]:
    try:
        tags = [path.stem.rpartition("-")[2] for path in keyring.folder.glob("*.key")]
    except OSError:
        return []
    return [tag for tag in tags if re.fullmatch("[0-9a-f]{16}", tag)][:KEY_TAGS]


def ssh_tags(env: Mapping[str, str]) -> list[str]:
    keys = (_sshsig.key_text(raw) for blob in _blobs(env) for raw in _BLOB.findall(blob))
    return list(dict.fromkeys(map(key_tag, keys)))[:KEY_TAGS]


def _blobs(env: Mapping[str, str]) -> Iterator[bytes]:
    if address := env.get("SSH_AUTH_SOCK"):
        yield ssh_agent._ask(address, ssh_agent._LIST)
    with suppress(OSError, ValueError, RuntimeError):
        if named := env.get("KGGUARD_SSH_KEY"):
            # OpenSSH keeps the public half in the clear, ahead of the private one.
            yield b64decode(b"".join(Path(named).expanduser().read_bytes().splitlines()[1:4])[:160])
    with suppress(OSError):
        for path in Path(env["HOME"], ".ssh").glob("*.pub") if env.get("HOME") else ():
            with suppress(OSError, ValueError, IndexError):
                yield b64decode(path.read_bytes().split()[1])
