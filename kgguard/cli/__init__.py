"""The `kg` command and its aliases."""

import sys

from kgguard.cli._app import run

__all__: list[str] = []


def main() -> None:
    run(sys.argv[1:])


def workspace_main() -> None:
    run(["workspace", *sys.argv[1:]])


def ingest_main() -> None:
    run(["ingest", *sys.argv[1:]])


def setup_main() -> None:
    run(["setup", *sys.argv[1:]])


def serve_main() -> None:
    run(["serve", *sys.argv[1:]])
