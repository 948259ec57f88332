"""The `kg` command and its aliases."""

import os
import sys

from kgguard.cli import _collector

__all__: list[str] = []


def _run(*first_words: str) -> None:
    _collector.for_a_command()
    # Looking for plugins reads every installed package, and one would be shown callers' text.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from kgguard.cli._app import run

    run([*first_words, *sys.argv[1:]])


def main() -> None:
    _run()


def workspace_main() -> None:
    _run("workspace")


def ingest_main() -> None:
    _run("ingest")


def setup_main() -> None:
    _run("setup")


def serve_main() -> None:
    _run("serve")
