"""Copies of a client's files, in private folders that last as long as one call.

No path of a client's is ever opened here. Only its last part is kept, as the copy's name.
"""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath, PurePosixPath
from tempfile import mkdtemp
from typing import Any

from pydantic import BaseModel

from kgguard._client.wire import PIECE_BYTES, host_only
from kgguard._files import private_dir, shown
from kgguard._kernel import Request
from kgguard._remote import FileArgument, Remote
from kgguard._service.conversation import Conversation
from kgguard.errors import Failed, InvalidInput

_MOST_FILES = 100_000
_NAME_BYTES = 230
# A client reads its own import through before it says that the upload is whole.
_SECONDS_TO_READ = 120.0
_SECONDS_A_FILE = 0.05
_SLOWEST_BYTES_A_SECOND = 50_000
# An upload may hold a secret that is about to be refused, so it is kept off the disk.
_MEMORY = Path("/dev/shm")


def _holds_path(value: Any) -> bool:
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping):
        return any(map(_holds_path, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_path, value))
    return isinstance(value, PurePath)


class Staging:
    """One call's files. Only the arguments that its operation declares may name one."""

    def __init__(self, declared: Remote, given: dict[str, Path], uploads: Path | None) -> None:
        self._declared, self.given = declared.files, given
        self._uploads = uploads or (_MEMORY if os.access(_MEMORY, os.W_OK) else None)
        self._places: dict[str, Path] = {}
        self._received: dict[Path, int] = {}

    def _place(self, field: str) -> Path:
        if field not in self._places:
            name = self.given[field].name
            fit = name not in ("", "..") and name.isprintable() and len(name.encode()) < _NAME_BYTES
            under = self._uploads if self._declared[field].reads else None
            self._places[field] = Path(mkdtemp(prefix="kgguard-", dir=under), name if fit else "in")
        return self._places[field]

    def localised(self, request: Request) -> Request:
        """The request with its paths staged. A path that is not declared is refused."""
        paths = [field for field, value in request if _holds_path(value)]
        if not set(paths) <= set(self.given):
            raise host_only()
        return request.model_copy(update={field: self._place(field) for field in paths})

    def receive(self, conversation: Conversation) -> None:
        """Ask the client for its input files, within their limits of size and time."""
        sizes = dict.fromkeys(self.given, 0)
        deadline = time.monotonic() + _SECONDS_TO_READ
        while True:
            piece, data = conversation.ask({"ask": "files"}, seconds=deadline - time.monotonic())
            deadline += _SECONDS_A_FILE + len(data) / _SLOWEST_BYTES_A_SECOND
            deadline = min(deadline, time.monotonic() + _SECONDS_TO_READ)
            if piece.get("end"):
                break
            field, name = str(piece.get("field")), str(piece.get("name"))
            if field not in self.given or len(self._received) >= _MOST_FILES:
                raise InvalidInput(f"send only this call's files, and at most {_MOST_FILES:,}")
            declared = self._declared[field]
            sizes[field] += len(data) or 1
            if sizes[field] > declared.most_bytes + _MOST_FILES:
                raise InvalidInput(
                    f"{declared.what} passes {declared.most_bytes:,} bytes in all; split it",
                    code="too_large",
                )
            try:
                self._append(field, declared, name, data)
            except (OSError, ValueError, Failed):
                raise Failed(
                    f"the service has no room for {declared.what}, or cannot use its name; split "
                    "it, or have service.upload_dir set to a larger place"
                ) from None

    def _append(self, field: str, declared: FileArgument, name: str, data: bytes) -> None:
        place = self._place(field)
        if name in declared.reads:
            path = Path(f"{place}{name}")
        elif declared.folder and name == "/":
            private_dir(place)
            return
        else:
            inside = PurePosixPath(name[1:])
            if not declared.folder or name[:1] != "/" or inside.root or ".." in inside.parts:
                raise InvalidInput("a file's name leads out of its folder; send only what is in it")
            path = place / inside
            private_dir(path.parent)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            file.write(data)
        self._received[path] = path.stat().st_ino

    def _written(self) -> Iterator[tuple[str, str, Path]]:
        for field, declared in self._declared.items():
            for ending in declared.writes if field in self._places else ():
                path = Path(f"{self._places[field]}{ending}")
                if path.is_file() and path.stat().st_ino != self._received.get(path):
                    yield field, ending, path

    def deliver(self, conversation: Conversation) -> None:
        """An empty piece ends each file."""
        for field, ending, path in self._written():
            with path.open("rb") as file:
                while True:
                    data = file.read(PIECE_BYTES)
                    conversation.ask({"ask": "keep", "field": field, "ending": ending}, data)
                    if not data:
                        break

    def renamed(self, value: Any, safely: bool = False) -> Any:
        """The value with the client's own path in place of each staged path."""
        if not self._places:
            return value
        if isinstance(value, Mapping):
            return {key: self.renamed(each, safely) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.renamed(each, safely) for each in value]
        for field, place in self._places.items():
            if isinstance(value, str) and str(place) in value:
                given = self.given[field]
                value = value.replace(str(place), shown(given) if safely else str(given))
        return value

    def close(self) -> None:
        """Delete every copy."""
        for place in self._places.values():
            shutil.rmtree(place.parent, ignore_errors=True)
