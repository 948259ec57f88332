"""The `opa` program, which checks Rego and compiles it to WebAssembly. It evaluates nothing."""

import json
import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kgguard._policy.input_schema import INPUT_SCHEMA
from kgguard._policy.rego import Modules
from kgguard.errors import Failed, InvalidInput

_SECONDS = 60
_MOST_ERRORS = 5
_CURRENT = ("capabilities", "--current")
_GET_OPA = (
    "install OPA 1.x (`brew install opa`, `conda install -c conda-forge opa`, or a download from "
    "https://www.openpolicyagent.org/docs), and put it on PATH or name it in KGGUARD_OPA"
)


class DoesNotCompile(InvalidInput):
    """The message gives each fault with its file and line."""

    default_code = "bad_policy"


class Compiler:
    """The `opa` that KGGUARD_OPA or PATH names. Raises InvalidInput if there is none."""

    def __init__(self, env: Mapping[str, str]) -> None:
        named = env.get("KGGUARD_OPA")
        program = shutil.which(named or "opa", path=env.get("PATH"))
        if program is None:
            cause = "KGGUARD_OPA names no program" if named else "it is not on PATH"
            raise InvalidInput(
                f"Rego of your own is compiled by `opa`, but {cause}; {_GET_OPA}",
                code="opa_missing",
            )
        self._program = Path(program).absolute()

    def check(self, modules: Modules) -> None:
        """`opa check --strict`, with the schema of the input."""
        with self._workspace(modules) as folder:
            (folder.parent / "input.json").write_text(json.dumps(INPUT_SCHEMA))
            self._on(folder, modules, "check", "--strict", "--schema=../input.json", "-fjson")

    def build(self, modules: Modules, entrypoints: Iterable[str]) -> bytes:
        """The same sources and the same version of OPA give the same bytes."""
        with self._workspace(modules) as folder:
            entries = (f"--entrypoint={each}" for each in entrypoints)
            self._on(folder, modules, "build", "--target=wasm", "--output=../bundle.tgz", *entries)
            try:
                with tarfile.open(folder.parent / "bundle.tgz") as bundle:
                    (name,) = (each for each in bundle.getnames() if each.endswith("policy.wasm"))
                    file = bundle.extractfile(name)
                    assert file is not None
                    return file.read()
            except (OSError, ValueError, tarfile.TarError):
                raise _unusable("wrote no module") from None

    @contextmanager
    def _workspace(self, modules: Modules) -> Iterator[Path]:
        """A copy, so that what is compiled is what was read, whatever happens to the folder."""
        with TemporaryDirectory(prefix="kgguard-") as top:
            folder = Path(top, "rego")
            for name, source in modules.items():
                if ".." in Path(name).parts:
                    raise DoesNotCompile("a file's name leads out of the policy's folder")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(source.encode())
            Path(top, "capabilities.json").write_text(_capabilities(self._program))
            yield folder

    def _on(self, folder: Path, modules: Modules, *words: str) -> None:
        words = (*words, "--capabilities=../capabilities.json", "--", *sorted(modules))
        ran = _run(self._program, words, folder)
        if ran.returncode:
            raise DoesNotCompile(_faults(ran.stdout + ran.stderr))


@lru_cache(4)
def _capabilities(program: Path) -> str:
    """With no host allowed, since a METADATA comment can name a schema for OPA to download."""
    try:
        return json.dumps({**json.loads(_run(program, _CURRENT).stdout), "allow_net": []})
    except (ValueError, TypeError):
        raise _unusable("does not answer as OPA does") from None


def _run(
    program: Path, words: Iterable[str], folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """With almost no environment, since OPA takes flags from it and has no use for credentials."""
    try:
        return subprocess.run(
            [program, *words],
            cwd=folder,
            env={name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise DoesNotCompile(f"`opa` took over {_SECONDS} s to compile it") from None
    except OSError as error:
        raise _unusable(f"cannot be run ({error.strerror})") from None


def _unusable(how: str) -> Failed:
    return Failed(f"the `opa` program {how}; {_GET_OPA}", code="opa_unusable")


def _faults(printed: str) -> str:
    try:
        errors = json.loads(printed)["errors"]
        return "; ".join(map(_fault, errors[:_MOST_ERRORS]))
    except (ValueError, LookupError, TypeError):
        return " ".join(printed.split()).removeprefix("error: ")[:600]


def _fault(error: dict[str, Any]) -> str:
    place, details = error.get("location"), error.get("details") or {}
    where = f"{place['file']}:{place['row']}: " if place else ""
    known = details.get("oneOf") if isinstance(details, dict) else None
    hint = f" (known: {', '.join(map(str, known))})" if known else ""
    return f"{where}{error['message']}{hint}"[:400]
