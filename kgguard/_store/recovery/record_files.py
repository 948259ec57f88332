"""The names of the recovery record's files."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The one file that is rewritten. It says that nothing worth keeping followed the last span.
LATEST = "latest.json"
_NAME = re.compile(r"([0-9]{1,16})-([0-9]{1,16})-([0-9a-f]{64})(?:-[0-9]+)?\.json")


class SpanFile(NamedTuple):
    """What a file's name says: it covers the entries from `start`, in the tree `size`, `root`."""

    size: int
    start: int
    root: bytes
    path: Path


def span_files(folder: Path) -> list[SpanFile]:
    """Smallest first. Raises OSError if a folder that exists cannot be listed."""
    found = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as files:
        for each in files:
            # Others may write to the folder, so a name may be a pipe or a device.
            if (name := _NAME.fullmatch(each.name)) and each.is_file():
                root = bytes.fromhex(name[3])
                found.append(SpanFile(int(name[2]), int(name[1]), root, folder / each.name))
    return sorted(found)
