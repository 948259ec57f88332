"""Walking the workspace for copies, and what one walk leaves for the next."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel, Field

from kgguard._features.erasure.leftovers.files import Copy, judge
from kgguard._features.erasure.leftovers.traces import Traces
from kgguard._features.erasure.leftovers.wordings import Wording
from kgguard._files import folder_lock, write_private
from kgguard._graph.ladybug.layout import graph_path
from kgguard._graph.ladybug.session import data_files
from kgguard._projections.projections import projections_of
from kgguard._store.sqlite.copies import SIDE_FILES
from kgguard._store.view import View
from kgguard._workspace.read_only import ReadOnlyWorkspace

_NOTES = "erasures.copies"
_TEXTLESS = ("anchors", "erasures.done", _NOTES, "log.key", "log.key.next")
_EXTRACTION = "tmp/staging-*"


class Notes(BaseModel):
    """It holds no text, and digests of text only while some file holds the text itself."""

    # By proposal, saved before an erasure commits, since a crash may follow the commit.
    about_to_go: dict[str, list[Wording]] = Field(default_factory=dict)
    erased: list[Wording] = Field(default_factory=list)
    # The files that were last found to hold no copy, each as its inode, size and time of change.
    clean: set[tuple[int, int, int]] = Field(default_factory=set)
    copies: int = 0

    @classmethod
    def read(cls, workspace: ReadOnlyWorkspace) -> "Notes":
        """The workspace's notes. Missing or damaged ones read as empty."""
        try:
            return cls.model_validate_json((workspace.folder / _NOTES).read_bytes())
        except (FileNotFoundError, ValueError):
            return cls()

    def save(self, workspace: ReadOnlyWorkspace) -> None:
        """Replace the workspace's notes."""
        write_private(workspace.folder / _NOTES, self.model_dump_json().encode())


def find_copies(workspace: ReadOnlyWorkspace, view: View, notes: Notes) -> list[Copy]:
    """Reads only what has changed since `notes.clean`, which it brings up to date."""
    traces = cache(lambda: Traces(view, notes.erased))
    copies, clean = [], set()
    for path, status in _files(workspace, view):
        look = (status.st_ino, status.st_size, status.st_ctime_ns)
        if look not in notes.clean and (copy := judge(path, workspace.folder, traces())):
            copies.append(copy)
        else:
            clean.add(look)
    notes.clean = clean
    return copies


def _files(workspace: ReadOnlyWorkspace, view: View) -> Iterator[tuple[Path, os.stat_result]]:
    """Never a store that is in use: closing it here would drop this process's locks on it."""
    folder = workspace.folder
    ledgers = {workspace.ledger.path, folder / workspace.ledger.path.name}
    if workspace.config.ledger.provider != "sqlite":
        ledgers = set()
    live = {Path(f"{path}{end}") for path in ledgers for end in ("", *SIDE_FILES)}
    skipped = {*live, *(folder / name for name in _TEXTLESS), *folder.glob(_EXTRACTION)}
    in_use: set[Path] = set()
    if projections_of(workspace).server is None:
        skipped.add(folder / "index")
        groups = {*view.roster.settings.quorum, *workspace.config.graph.groups}
        for graph in {graph_path(workspace.config, group).resolve() for group in groups}:
            in_use |= {*data_files(graph), Path(f"{graph}.d")}
    inodes = {(s.st_dev, s.st_ino) for s in map(_status, live) if s}
    for inner, folders, names in os.walk(folder):
        real = Path(inner).resolve()
        for listed in (folders, names):
            listed[:] = sorted(
                name
                for name in listed
                if Path(inner, name) not in skipped and real / name not in in_use
            )
        for path in (Path(inner, name) for name in names):
            status = _status(path)
            plain = status and stat.S_ISREG(status.st_mode) and status.st_size
            if status and plain and (status.st_dev, status.st_ino) not in inodes:
                yield path, status


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except OSError:
        return None


def clear_extraction(workspace: ReadOnlyWorkspace) -> list[Path]:
    """Delete the staging graphs of ingests that crashed. One that runs holds a lock on its own."""
    deleted = []
    for folder in sorted(workspace.folder.glob(_EXTRACTION)):
        # The parent's lock covers the moment between a folder's creation and its own.
        with suppress(OSError), folder_lock(folder.parent), folder_lock(folder, timeout=0):
            shutil.rmtree(folder)
            deleted.append(folder)
    return deleted
