"""Locks between processes. The kernel frees them when their holder dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kgguard._files import take_lock


@contextmanager
def file_lock(path: Path, timeout: float) -> Iterator[None]:
    """Raises TimeoutError, or another OSError if the lock file cannot be opened."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
    try:
        try:
            take_lock(descriptor, timeout=timeout)
        except TimeoutError:
            raise TimeoutError(f"another process has held {path.name} too long") from None
        yield
    finally:
        os.close(descriptor)
