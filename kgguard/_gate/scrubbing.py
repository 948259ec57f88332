"""After an erasure commits: removing the bytes that files in the workspace still hold.

It needs none of the erased text, so after a crash the next drain or rebuild can finish it.
"""

import re
from contextlib import suppress
from pathlib import Path

from kgguard._files import shown, write_private
from kgguard._gate.registry import Json
from kgguard._gate.site import Site
from kgguard._store import database
from kgguard._store.queue import Queue

_DONE = "erasures.done"
_OUR_FILE = re.compile(rb'"kind": ?"export"|"type": ?"kgguard/(receipt|snapshot-proof)/')
_OWN_STORES = ("index", "anchors", "audit.db-wal", "audit.db-shm", database.LEDGER_FILE)
_BLOCK = 1 << 22


def scrub(site: Site) -> Json:
    """Call with the change lock held. It does nothing unless an erasure is unfinished."""
    marker = site.workspace / _DONE
    with site.ledger.view() as view:
        queue = Queue(view)
        applied = queue.applied_erasures()
        position = f"{applied[-1][1]}:{view.entry(applied[-1][1]).nonce}" if applied else ""
        done = ""
        with suppress(OSError):
            done = marker.read_text(errors="replace")
        if not applied or done == position:
            return {}
        erasures = (e for seq, _ in applied for e in queue.change_set(view.entry(seq)).erasures)
        facts = {each.record.encode() for each in erasures if each.of == "entity_edge"}
    result = _other_files(site, facts)
    # The ledger first, so that a graph server which is down does not hold it up.
    finished = site.ledger.scrub()
    site.projections.rebuild()
    if not finished:
        why = "a long read keeps erased text in the ledger's old pages; drain again to finish"
        return {**result, "warnings": [why]}
    write_private(marker, position.encode())
    return result


def _other_files(site: Site, facts: set[bytes]) -> Json:
    """Snapshots and receipts in the workspace are deleted. A copy of the ledger is only named."""
    deleted, left = [], []
    for path in sorted(site.workspace.rglob("*")):
        own = path.relative_to(site.workspace).parts[0] in _OWN_STORES
        if own or path.is_symlink() or not path.is_file():
            continue
        with path.open("rb") as file:
            start = file.read(4096)
        is_ledger, is_export = start.startswith(b"SQLite format 3"), _OUR_FILE.search(start)
        if (is_ledger or is_export) and _names_any(path, facts):
            if is_ledger:
                left.append(shown(path))
                continue
            for each in (path, Path(f"{path}.proof")):
                if each.exists():
                    each.unlink()
                    deleted.append(shown(each))
    return {"deleted_files": deleted, "files_to_delete": left}


def _names_any(path: Path, facts: set[bytes]) -> bool:
    quoted = re.compile(rb'"([A-Za-z0-9][A-Za-z0-9_.:-]{0,63})\\?"')
    with path.open("rb") as file:
        tail = b""
        while block := file.read(_BLOCK):
            if not facts.isdisjoint(quoted.findall(tail + block)):
                return True
            tail = block[-80:]
    return False
