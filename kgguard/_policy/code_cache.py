"""A cache of the machine code that wasmtime makes from a policy's module.

Cached code runs outside the sandbox, with all the rights of this process. So a file is used only
if no other user can write to it, its folder or that folder's parent, and if it starts with a
digest of both the signed module and the code. Anything else is a miss, and costs a compilation.
"""

import os
import stat
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

from kgguard._files import write_private
from kgguard.errors import KgguardError

_MOST_FILES = 8
_DIGEST_BYTES = 32


def _name(wasm: bytes) -> str:
    return f"{sha256(wasm).hexdigest()}.cwasm"


def _digest(wasm: bytes, code: bytes) -> bytes:
    return sha256(sha256(wasm).digest() + code).digest()


def _open_own(stack: ExitStack, path: Path | str, flags: int, within: int | None = None) -> int:
    """What is checked is the open file, so that nothing can be swapped in afterwards."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | flags, dir_fd=within)
    stack.callback(os.close, descriptor)
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError
    return descriptor


def _open_folder(stack: ExitStack, folder: Path) -> int:
    parent = _open_own(stack, folder.parent, os.O_DIRECTORY)
    return _open_own(stack, folder.name, os.O_DIRECTORY | os.O_NOFOLLOW, parent)


def read(folder: Path, wasm: bytes) -> bytes | None:
    """The code that this user compiled from this module, if it is there."""
    with suppress(OSError), ExitStack() as stack:
        descriptor = _open_own(stack, _name(wasm), os.O_NOFOLLOW, _open_folder(stack, folder))
        with open(descriptor, "rb", closefd=False) as file:
            digest, code = file.read(_DIGEST_BYTES), file.read()
        if code and digest == _digest(wasm, code):
            return code
    return None


def write(folder: Path, wasm: bytes, code: bytes) -> None:
    """Keep the code where that is safe and possible, and drop the oldest files."""
    with suppress(OSError, KgguardError), ExitStack() as stack:
        folder.mkdir(0o700, exist_ok=True)
        _open_folder(stack, folder)
        write_private(folder / _name(wasm), _digest(wasm, code) + code)
        files = sorted(folder.glob("*.cwasm"), key=lambda path: path.lstat().st_mtime)
        for path in files[:-_MOST_FILES]:
            path.unlink()
