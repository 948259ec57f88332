"""graphiti-local's queue and archive, line by line."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgguard._files import BadLine, json_object, numbered_lines, read_text
from kgguard._limits import SNAPSHOT_BYTES
from kgguard._settings.redirects import QUEUE_FILES


@dataclass(frozen=True)
class Line:
    """Where `problem` is set, the line is no JSON object, and `fields` has only its text."""

    file: str
    number: int
    fields: dict[str, Any]
    problem: str = ""

    @property
    def place(self) -> dict[str, Any]:
        """Where the user finds the line."""
        return {"file": self.file, "line": self.number}


def read_queue(workspace: Path) -> list[Line]:
    """Every item of the queue and the archive, each once."""
    lines = [line for name in QUEUE_FILES for line in _read(workspace / name)]
    # An item is appended to the archive before it leaves the queue, so a crash leaves it in both.
    archived = {str(line.fields.get("id")) for line in lines if line.file == "archive.jsonl"}
    archived.discard("None")
    return [
        line
        for line in lines
        if line.file == "archive.jsonl" or str(line.fields.get("id")) not in archived
    ]


def _read(path: Path) -> list[Line]:
    if not os.path.lexists(path):
        return []
    lines = []
    for number, line in numbered_lines(read_text(path, SNAPSHOT_BYTES, path.name)):
        try:
            fields = {key: value for key, value in json_object(line).items() if value is not None}
            lines.append(Line(path.name, number, fields))
        except BadLine as bad:
            problem = "the line is cut short; restore it from a backup" if bad.ends_early else bad
            text = line.decode(errors="replace")
            lines.append(Line(path.name, number, {"text": text}, str(problem)))
    return lines
