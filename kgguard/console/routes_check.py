"""Checking an uploaded receipt, snapshot, log or pack."""

import json
import re
import tempfile
from pathlib import Path

from kgguard.console._api import Json, Routes, Visit
from kgguard.errors import Tampered, Unverifiable
from kgguard.guard import Guard

ROUTES = Routes()

UPLOAD_BYTES = 64 << 20
# The parts of an upload in their order, and the names under which they are checked.
_PARTS = {"file": "file", "proof": "file.proof", "trust": "trust-root"}


def _parts(visit: Visit) -> dict[str, bytes]:
    """The body is the files end to end, and the query gives each one's size."""
    sizes = {name: visit.query[name] for name in _PARTS if name in visit.query}
    numeric = all(re.fullmatch(r"[0-9]{1,10}", size) for size in sizes.values())
    if "file" not in sizes or not numeric or sum(map(int, sizes.values())) != len(visit.body):
        problem = "the sizes of `file`, `proof` and `trust` must add up to the body's"
        visit.guard.refuse("trust_root", [], problem)
    parts, start = {}, 0
    for name, size in sizes.items():
        parts[name] = visit.body[start : (start := start + int(size))]
    return parts


@ROUTES.post("/api/check", body_bytes=UPLOAD_BYTES)
def check(visit: Visit) -> Json:
    parts = _parts(visit)
    root = "yours" if "trust" in parts else "this log's"
    if "trust" not in parts:
        parts["trust"] = json.dumps(visit.guard.trust_root()).encode()
    with tempfile.TemporaryDirectory(prefix="kgguard-check-") as folder:
        paths = {name: Path(folder, _PARTS[name]) for name in parts}
        for name, path in paths.items():
            path.touch(0o600)
            path.write_bytes(parts[name])
        try:
            return {**Guard.audit_check(paths["file"], trust=paths["trust"]), "root": root}
        except (Tampered, Unverifiable) as fault:
            return {
                "verdict": fault.default_code,
                "code": fault.code,
                "reason": re.sub(rf"\S*{re.escape(Path(folder).name)}.", "", str(fault)),
                "root": root,
            }
