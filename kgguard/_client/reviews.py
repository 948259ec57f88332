"""The digest of each proposal as this user was last shown it, until they decide it."""

from contextlib import suppress
from pathlib import Path

from kgguard._files import private_dir, write_private
from kgguard.audit._encoding import sha256_hex
from kgguard.errors import KgguardError


class Reviews:
    """Kept on disk too, so that `show` in one command binds `approve` in the next."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, str] = {}

    def _file(self, proposal: str) -> Path:
        return self._folder / sha256_hex(proposal.encode())[:32]

    def keep(self, proposal: str, digest: str) -> None:
        self._digests[proposal] = digest
        with suppress(KgguardError):
            private_dir(self._folder)
            write_private(self._file(proposal), digest.encode())

    def digest(self, proposal: str) -> str | None:
        try:
            return self._digests.get(proposal) or self._file(proposal).read_text()
        except OSError:
            return None

    def forget(self, proposal: str) -> None:
        self._digests.pop(proposal, None)
        with suppress(OSError):
            self._file(proposal).unlink()
