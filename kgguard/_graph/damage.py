"""The ways in which a projection fails: it is behind, its files are bad, or the machine is."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from kgguard.errors import Failed

OUT_OF_MEMORY = "out_of_memory"
_FIXES = {
    errno.ENOSPC: "free some disk space",
    errno.EDQUOT: "free some disk space",
    errno.EFBIG: "raise the limit on file size",
    errno.ENOMEM: "free some memory",
    errno.EACCES: "check the owner and mode of the workspace",
    errno.EPERM: "check the owner and mode of the workspace",
    errno.EROFS: "mount the workspace writable",
}


class ProjectionDamaged(Failed):
    """A graph or index file is corrupt, or is not ours. Clearing and rebuilding it cures that."""

    default_code = "projection_damaged"


class Behind(Exception):
    """A projection is not at the position that a reader needs. Catching up cures that."""


def damaged(projection: str) -> ProjectionDamaged:
    """The error to raise for a corrupt store. It quotes nothing that the store holds."""
    return ProjectionDamaged(
        f"the {projection} is damaged; kg rebuild --apply makes it again from the ledger"
    )


@contextmanager
def system_errors(projection: str) -> Iterator[None]:
    """Turn an OSError into `unavailable`."""
    try:
        yield
    except OSError as error:
        raise unavailable(projection, error) from None


def unavailable(projection: str, error: OSError) -> Failed:
    """Name the cause by the system's own words for it, which never hold a path or user text."""
    fix = _FIXES.get(error.errno or 0, "check the workspace folder and its disk")
    return Failed(
        f"the {projection} cannot be used: {error.strerror or 'I/O error'}; {fix}, then try again",
        code=OUT_OF_MEMORY if error.errno == errno.ENOMEM else "projection_unavailable",
    )
