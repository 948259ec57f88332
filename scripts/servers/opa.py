"""An OPA server that starts empty, and answers only the bearer of its password."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from servers.base import HOST, TOOLS, Server

PROGRAM = TOOLS / "opa" / "bin" / "opa"
# The shipped modules are built with it, and another version builds other bytes.
VERSION = "1.17.0"
_AUTHZ = "package system.authz\n\ndefault allow := false\n\nallow if input.identity == {}\n"


class Opa(Server):
    """`arguments` are added to `opa run`: more flags, or a folder of Rego to load."""

    name = "opa"

    def __init__(self, folder: Path, arguments: Sequence[str | Path] = ()) -> None:
        super().__init__(folder)
        self.arguments = arguments

    @classmethod
    def is_installed(cls) -> bool:
        return PROGRAM.is_file()

    @classmethod
    def install(cls) -> None:
        create = ["micromamba", "create", "-q", "-y", "-p", str(TOOLS / "opa")]
        subprocess.run([*create, "-c", "conda-forge", f"opa={VERSION}"], check=True)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def command(self) -> Sequence[str | Path]:
        authz = self.folder / "authz.rego"
        authz.touch(0o600)
        authz.write_text(_AUTHZ.format(json.dumps(self.password)))
        return [
            *(PROGRAM, "run", "--server", "--disable-telemetry", "--log-level=error"),
            *(f"--addr={HOST}:{self.port}", "--authentication=token", "--authorization=basic"),
            authz,
            *self.arguments,
        ]

    def settings(self) -> dict[str, Any]:
        return {"policy": {"engine": "opa", "url": self.url, "token": self.password}}
