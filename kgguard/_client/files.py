"""The files of one call, on the client's side: those that it sends, and those that it is sent."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kgguard._client.wire import PIECE_BYTES, Json, files_of
from kgguard._files import (
    folder_lock,
    private_dir,
    read_bytes,
    shown,
    writable_target,
    write_private,
)
from kgguard._remote import FileArgument
from kgguard.errors import InvalidInput


class Files:
    """It reads and writes only what the operation declares, and never writes under `ours`."""

    def __init__(self, method: str, operation: str, arguments: Json, ours: list[Path]) -> None:
        self._ours = ours
        self._declared, self._paths = files_of(method, operation, arguments)

    def _outputs(self) -> dict[tuple[str, str], Path]:
        reviewed = "review_decisions" in self._paths and "approved_output" not in self._paths
        return {
            (field, ending): Path(f"{path}{ending}")
            for field, path in self._paths.items()
            for ending in self._declared.files[field].writes
            if field != "file" or reviewed
        }

    def _check(self) -> None:
        """What the gate would refuse of these paths, if it could see this machine."""
        outputs = self._outputs()
        for (field, ending), path in outputs.items():
            self._check_output(path)
            others = [each for name, each in self._paths.items() if name != field or ending]
            if any(os.path.realpath(path) == os.path.realpath(each) for each in others):
                raise InvalidInput(f"{shown(path)} is named twice in this call; name another file")
            # What an import writes is unsigned, so it must not take a signed snapshot's place.
            if "import" in self._declared.proposes and os.path.lexists(f"{path}.proof"):
                raise InvalidInput(f"{shown(path)} is a signed snapshot; name another file")
        if "cursor" in self._paths and os.path.lexists(output := self._paths.get("output", "")):
            raise InvalidInput(
                f"{shown(Path(output))} exists, and may hold entries that the cursor has passed; "
                "move it away, or name a new file",
                code="output_exists",
            )

    def _check_output(self, path: Path) -> None:
        target = writable_target(path, only_plain=True)
        if any(target.is_relative_to(own.resolve()) for own in self._ours):
            raise InvalidInput(f"{shown(path)} is one of kgguard's own files; name another")

    @contextmanager
    def locking_cursor(self) -> Iterator[None]:
        """Two exports from one place would repeat each other."""
        with ExitStack() as stack:
            # There may be no cursor. If it is unusable, `_check` will say why.
            with suppress(Exception):
                private_dir(place := self._paths["cursor"].parent)
                stack.enter_context(folder_lock(place))
            yield

    def pieces(self) -> Iterator[tuple[Json, bytes]]:
        """Each input, in pieces. `name` is an ending, or for a folder `/` and a path within."""
        self._check()
        for field, path in self._paths.items():
            declared = self._declared.files[field]
            for name, file in self._inputs(field, path, declared):
                data = read_bytes(file, declared.most_bytes, declared.what) if file else b""
                for start in range(0, len(data) or 1, PIECE_BYTES):
                    yield {"field": field, "name": name}, data[start : start + PIECE_BYTES]

    def _inputs(
        self, field: str, path: Path, declared: FileArgument
    ) -> list[tuple[str, Path | None]]:
        if declared.folder in ("rego", "rego_and_tests"):
            from kgguard._policy.modules import read_modules

            names = list(read_modules(path, tests=declared.folder == "rego_and_tests"))
        elif declared.folder and os.path.isdir(path):  # noqa: PTH112 (it raises on no path)
            from kgguard._features.documents.inputs import files_in

            # One that is not to be read goes empty, so that it is listed and not taken for deleted.
            found = (
                (f"/{f.relative_to(path).as_posix()}", None if why else f)
                for f, why in files_in(path)
            )
            return [("/", None), *found]
        else:
            files = {ending: Path(f"{path}{ending}") for ending in declared.reads}
            return [
                (ending, file)
                for ending, file in files.items()
                if os.path.lexists(file) or not (ending or field == "cursor")
            ]
        return [("/", None), *((f"/{name}", path / name) for name in names)]

    def write(self, field: str, ending: str, data: Iterable[bytes]) -> None:
        """Raises KeyError for a file that this call did not ask for."""
        path = self._outputs()[field, ending]
        self._check_output(path)
        private_dir(path.parent)
        write_private(path, data)
