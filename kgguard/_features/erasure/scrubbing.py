"""After an erasure commits: removing the bytes that files in the workspace still hold.

It needs none of the erased text, so after a crash the next drain or rebuild can finish it.
An erasure is complete once the stores are rewritten and no known copy is left in the workspace.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kgguard._features.erasure.leftovers.files import Copy
from kgguard._features.erasure.leftovers.search import Notes, clear_extraction, find_copies
from kgguard._features.erasure.leftovers.wordings import Wording
from kgguard._files import shown, write_private
from kgguard._kernel import Json
from kgguard._projections.projections import projections_of
from kgguard._store.queries.queue import Queue
from kgguard._store.view import View
from kgguard._workspace.read_only import ReadOnlyWorkspace

_DONE = "erasures.done"
_NAMED = 5
_NOT_COMPLETE = "an erasure is not complete"
_UNFINISHED = f"{_NOT_COMPLETE}: the ledger's old pages or the graph may still hold the text"
_LONG_READ = (
    f"{_NOT_COMPLETE}: a long read keeps erased text in the ledger's old pages; drain again to "
    "finish"
)


def expect(workspace: ReadOnlyWorkspace, proposal: str, wordings: list[Wording]) -> None:
    """Call before an erasure commits, while its text is known. Until then this means nothing."""
    notes = Notes.read(workspace)
    notes.about_to_go[proposal] = wordings
    notes.save(workspace)


def scrub(workspace: ReadOnlyWorkspace) -> Json:
    """Call with the change lock held. It deletes nothing unless an erasure is unfinished."""
    with workspace.ledger.view() as view:
        position, saved = _position(view), Notes.read(workspace)
        unfinished = _is_unfinished(workspace, position)
        notes = _current(view, saved, unfinished)
        copies = find_copies(workspace, view, notes) if position else []
    deleted = [*_delete(copies), *clear_extraction(workspace)] if unfinished else []
    left = _remaining(copies)
    notes.copies = len(left)
    if not left:
        notes.erased = []
    if notes != saved:
        notes.save(workspace)
    if not unfinished:
        return _told(left) if left or saved.copies else {}
    # The ledger first, so that a graph server which is down does not hold it up.
    finished = workspace.ledger.scrub()
    projections_of(workspace).rebuild()
    if finished:
        write_private(workspace.folder / _DONE, position.encode())
    warnings = [] if finished else [_LONG_READ]
    return {"deleted_files": [shown(path) for path in deleted], **_told(left, *warnings)}


def outstanding(workspace: ReadOnlyWorkspace, view: View) -> Json:
    """What keeps any erasure from being complete, or nothing. It changes no file."""
    if not (position := _position(view)):
        return {}
    unfinished = _is_unfinished(workspace, position)
    left = _remaining(
        find_copies(workspace, view, _current(view, Notes.read(workspace), unfinished))
    )
    warnings = [f"{_UNFINISHED}; a drain that applies finishes it"] if unfinished else []
    return _told(left, *warnings) if left or unfinished else {}


def _position(view: View) -> str:
    applied = Queue(view).applied_erasures()
    return f"{applied[-1][1]}:{view.entry(applied[-1][1]).nonce}" if applied else ""


def _is_unfinished(workspace: ReadOnlyWorkspace, position: str) -> bool:
    with suppress(OSError):
        return bool(position) and (workspace.folder / _DONE).read_text(errors="replace") != position
    return bool(position)


def _current(view: View, saved: Notes, unfinished: bool) -> Notes:
    """The notes, with the wordings of each erasure that has committed, and of no other."""
    erased, groups = dict.fromkeys(saved.erased), list(view.roster.settings.quorum)
    for name, wordings in saved.about_to_go.items():
        if (proposal := Queue(view).get(name, groups)) and proposal.status == "applied":
            erased |= dict.fromkeys(wordings)
    return Notes(erased=list(erased), clean=set() if unfinished else saved.clean)


def _delete(copies: Iterable[Copy]) -> list[Path]:
    deleted = []
    for path in (path for copy in copies if copy.disposable for path in copy.paths):
        # What cannot be deleted remains, and so is named.
        with suppress(OSError):
            path.unlink()
            deleted.append(path)
    return deleted


def _remaining(copies: Iterable[Copy]) -> list[Path]:
    return sorted({path for copy in copies for path in copy.paths if path.exists()})


def _told(left: list[Path], *warnings: str) -> Json:
    names = [shown(path) for path in left]
    if names:
        more = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
        warnings += (
            f"{_NOT_COMPLETE}: {len(names)} file(s) in the workspace still hold erased text: "
            f"{', '.join(names[:_NAMED])}{more}. Delete them, or take the text out; if one is "
            "your only backup, make a new one first",
        )
    told: Json = {"erasure_complete": not warnings, "files_to_delete": names}
    return {**told, "warnings": list(warnings)} if warnings else told
