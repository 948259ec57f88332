"""Files and folders that only their owner can read, whatever the umask."""

import os
import shutil
from pathlib import Path

Fingerprint = tuple[int, int, int, int]


def make_folder(folder: Path) -> None:
    """Create it and its missing parents, each 0700. Raises OSError."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)


def make_file(path: Path) -> None:
    """Create an empty file if there is none.

    One that exists is not opened: closing it would drop this process's POSIX locks on it.
    """
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        return
    path.chmod(0o600)


def delete(path: Path) -> None:
    """Remove whatever has this name, without following a link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def fingerprint(path: Path) -> Fingerprint | None:
    """A value that changes when the file is written or replaced; None if it is absent or empty."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if status.st_size == 0:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
