"""Judging one file: whether it holds erased text, and whether kgguard may delete it.

Only what this workspace wrote and can write again is deleted. Anything else is named: a backup, a
file of unknown origin, and a review in which someone has made decisions.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import BadZipFile, ZipFile

import orjson

from kgguard._features.erasure.leftovers.ledgers import MAGIC, ledger_holds
from kgguard._features.erasure.leftovers.traces import Traces, moment
from kgguard._kernel import Json
from kgguard._store.sqlite.copies import SIDE_FILES
from kgguard.audit._pack import FACT_LINE_BYTES, FACTS, PROOF

_START_BYTES = 1 << 16
_PROOF, _DECISIONS = ".proof", ".review.jsonl"
_SIGNED = re.compile(rb'\{\s*"type": ?"kgguard/(receipt|snapshot-proof)/')
# A pack begins with its log, whose name follows a zip file's 30 bytes of header.
_PACK = re.compile(rb"PK\x03\x04.{26}log\.jsonl", re.DOTALL)
# What a crash leaves of a file on its way to its name, and of a rollback's copy of a backup.
_UNFINISHED = re.compile(
    r"\.kgguard-\w+\.tmp|\..+\.\d+\.partial(-wal|-shm|-journal)?|audit\.going-back"
)


class Copy(NamedTuple):
    """Files that are deleted or kept together."""

    paths: tuple[Path, ...]
    disposable: bool


def judge(path: Path, workspace: Path, traces: Traces) -> Copy | None:
    """None if the file holds no erased text. One that cannot be read may, so it is named."""
    parts = path.relative_to(workspace).parts
    try:
        copy = _by_form(path, parts, traces)
    except FileNotFoundError:
        return None
    except OSError:
        return Copy((path,), False)
    if copy and any(map(_UNFINISHED.fullmatch, parts)):
        return copy._replace(disposable=True)
    return copy


def _by_form(path: Path, parts: tuple[str, ...], traces: Traces) -> Copy | None:
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    header = _object(start.partition(b"\n")[0])
    if header.get("kind") in ("export", "review"):
        return _snapshot(path, header, traces)
    if _SIGNED.match(start) and (signed := _object(path.read_bytes())):
        held = any(map(traces.in_record, _bodies(signed)))
        return Copy((path,), signed.get("log") == traces.view.roster.log) if held else None
    if _PACK.match(start):
        return _pack(path, traces)
    if start.startswith(MAGIC) and (holds := ledger_holds(path, traces)) is not None:
        return Copy(_existing(path, *SIDE_FILES), False) if holds else None
    # Pieces of a ledger, and a graph or an index that is no longer in use, keep text by its ID.
    by_id = (
        path.name.endswith(SIDE_FILES)
        or parts[0].startswith("audit.db")
        or parts[0] == "index"
        or any(".ladybug" in part or _UNFINISHED.fullmatch(part) for part in parts)
    )
    with path.open("rb") as file:
        return Copy((path,), False) if traces.in_bytes(file, by_id) else None


def _existing(path: Path, *endings: str) -> tuple[Path, ...]:
    beside = (Path(f"{path}{ending}") for ending in endings)
    return path, *(each for each in beside if each.is_file() and not each.is_symlink())


def _object(data: bytes | str) -> Json:
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(data), dict):
            return value
    return {}


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.readline, FACT_LINE_BYTES), b"")


def _rows(path: Path) -> Iterator[Json]:
    """A line that is no longer JSON is still text."""
    with path.open("rb") as file:
        for line in _lines(file):
            yield _object(line) or {"text": line.decode(errors="replace")}


def _bodies(value: object) -> Iterator[Json]:
    """The records that a proof reveals. Its entries have bodies too, but no salt and no text."""
    if isinstance(value, dict) and "salt" in value and isinstance(value.get("body"), str):
        yield _object(value["body"])
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _bodies(each)


def _snapshot(path: Path, header: Json, traces: Traces) -> Copy | None:
    """An export, a staged or approved snapshot, or the decisions on a staged one."""
    groups, made = header.get("groups"), moment(header.get("created_at"))
    group = str(groups[0]) if isinstance(groups, list) and len(groups) == 1 else None
    if not any(traces.in_record(row, group, made) for row in _rows(path)):
        return None
    if header["kind"] == "review":
        return Copy((path,), _is_untouched(_rows(path)))
    if "review" in header:
        return Copy((path,), True)
    if len(both := _existing(path, _PROOF)) > 1:
        with both[1].open("rb") as proof:
            return Copy(both, _is_ours(proof, traces))
    if len(both := _existing(path, _DECISIONS)) > 1:
        rows = _rows(both[1])
        if next(rows, {}).get("snapshot_sha256") == header.get("sha256") and _is_untouched(rows):
            return Copy(both, True)
    return Copy((path,), False)


def _is_untouched(rows: Iterable[Json]) -> bool:
    decisions = (row for row in rows if row.get("kind") != "review")
    return all((row.get("decision"), row.get("reason")) == ("review", "") for row in decisions)


def _is_ours(proof: IO[bytes], traces: Traces) -> bool:
    """A proof gives its checkpoint, which names the log, before anything long."""
    return f"kgguard/{traces.view.roster.log}".encode() in proof.read(_START_BYTES)


def _pack(path: Path, traces: Traces) -> Copy | None:
    try:
        with ZipFile(path) as pack, pack.open(FACTS) as facts, pack.open(PROOF) as proof:
            records = (record for line in _lines(facts) for record in _bodies(_object(line)))
            held = any(map(traces.in_record, records))
            return Copy((path,), _is_ours(proof, traces)) if held else None
    except (BadZipFile, KeyError, EOFError, RuntimeError, zlib.error):
        return Copy((path,), False)
