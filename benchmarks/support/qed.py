"""The public QED facts and questions, which are not part of this repository."""

import json
import os
import runpy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from support import ROOT

DATA = Path(os.environ.get("KGGUARD_TEST_DATA", ROOT.parent / "shared")) / "data"


class Question(NamedTuple):
    text: str
    # The fact that answers it: its place among the facts, and its UUID.
    place: int
    answer: str


class Qed:
    def __init__(self, folder: Path = DATA / "qed") -> None:
        self.folder = folder
        self._converter = runpy.run_path(str(folder / "to_snapshot.py"))

    def uuid(self, place: int) -> str:
        return str(self._converter["uuid_of"](place))

    def snapshot(self, path: Path, facts: int | None) -> Path:
        """The first so many facts. Past the last they repeat, numbered."""
        self._converter["write"](path, facts)
        return path

    @cached_property
    def facts(self) -> list[str]:
        return [row["fact"] for row in self._rows("facts.jsonl")]

    @cached_property
    def questions(self) -> list[Question]:
        rows = self._rows("questions.jsonl")
        return [Question(row["question"], row["answer"], self.uuid(row["answer"])) for row in rows]

    def _rows(self, name: str) -> list[Any]:
        return [json.loads(line) for line in (self.folder / name).read_bytes().splitlines()]
