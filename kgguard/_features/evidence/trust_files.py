"""Reading a trust root or a checkpoint that a verifier has kept."""

from pathlib import Path

from kgguard._files import read_text, shown
from kgguard._limits import SMALL_FILE_BYTES
from kgguard.audit._documents import parse_trust_root
from kgguard.audit._note import Checkpoint
from kgguard.audit._trust import TrustRoot
from kgguard.errors import InvalidInput, Unverifiable


def _read(path: Path, what: str) -> str:
    try:
        return read_text(path, SMALL_FILE_BYTES, what).replace("\r\n", "\n")
    except InvalidInput as error:
        raise Unverifiable(str(error)) from None


def read_trust(path: Path) -> TrustRoot:
    """Raises Unverifiable. Unlike `read_trust_root`, it reads a pipe too."""
    return parse_trust_root(_read(path, "the trust root"))


def read_checkpoint(path: Path) -> Checkpoint:
    """Raises Unverifiable. It does not check the signature."""
    try:
        return Checkpoint.parse(_read(path, "the checkpoint").strip() + "\n")
    except ValueError as fault:
        raise Unverifiable(
            f"{shown(path)}: {fault}; give a file from `kg audit checkpoint --output`"
        ) from None
