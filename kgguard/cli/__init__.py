"""The `kg` command and its aliases."""

import sys

from kgguard.cli._app import run

__all__: list[str] = []


def main() -> None:
    """The program `kg`."""
    run(sys.argv[1:])


def workspace_main() -> None:
    """The program `kg-workspace`."""
    run(["workspace", *sys.argv[1:]])


def ingest_main() -> None:
    """The program `kg-ingest`."""
    run(["ingest", *sys.argv[1:]])


def setup_main() -> None:
    """The program `kg-ladybug-setup`."""
    run(["setup", *sys.argv[1:]])


def serve_main() -> None:
    """The program `graphiti-local`, which serves MCP."""
    run(["serve", *sys.argv[1:]])
