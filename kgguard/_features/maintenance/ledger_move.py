"""Moving a ledger from SQLite to PostgreSQL. At no moment can both be appended to."""

import sqlite3
from contextlib import closing
from functools import partial

from kgguard._features.maintenance.backups.backup import require_full_operator
from kgguard._features.maintenance.backups.rollback import Run
from kgguard._files import shown, sync_folder
from kgguard._kernel import Call, Json, Outcome, Request, operation
from kgguard._remote import HOST_ONLY
from kgguard._store import schema, sqlite
from kgguard._store.sql import Db
from kgguard._store.verify import verify
from kgguard._workspace.workspace import Workspace
from kgguard.audit._entry import Entry
from kgguard.errors import InvalidInput

_MOVED = "audit.db.moved"


class _Move(Request):
    apply: bool = False


def move(workspace: Workspace, run: Run, arguments: Json) -> Json:
    """Move the ledger. The call is recorded in the file, so its entry moves with the rest."""
    if workspace.config.ledger.provider != "sqlite":
        _settle_interrupted(workspace)
    source = workspace.on_file_in(workspace.folder, workspace.pin)
    at = source if source.ledger.storage.exists() else workspace
    declare = operation(
        "ledger_move", "backup", "operator", _Move, privileged=True, remote=HOST_ONLY
    )
    with closing(source.ledger), at.lock("change"):
        return run(at, declare(partial(_check, workspace)), arguments)


def _check(target: Workspace, call: Call, request: _Move) -> Outcome:
    require_full_operator(call, "the ledger holds")
    settings = target.config.ledger
    if settings.provider == "sqlite":
        raise InvalidInput("there is nowhere to move to; set ledger.provider and ledger.url first")
    if call.privileged is target:
        raise InvalidInput("the ledger is already in PostgreSQL", code="already_moved")
    if target.ledger.storage.exists():
        raise InvalidInput(
            f"the schema {settings.schema_name} in PostgreSQL is not empty, and is never "
            "overwritten; name another ledger.schema_name",
            code="already_initialised",
        )

    def copy_over(entries: list[Entry]) -> Json:
        return {**_copy_over(call.privileged, target), "audit_seq": entries[0].seq}

    data = {"to": settings.provider, **({} if request.apply else {"dry_run": True})}
    result = {"applied": request.apply, "schema": settings.schema_name}
    drafts = [call.draft(group, data=data) for group in call.groups]
    entries = call.view.head.size + len(drafts)
    return Outcome({**result, "entries": entries}, drafts, copy_over if request.apply else None)


def _copy_over(source: Workspace, target: Workspace) -> Json:
    live = source.ledger.path
    moving, moved = live.with_name(sqlite.MOVING), live.with_name(_MOVED)
    with source.ledger.exclusively(), source.ledger.view() as view:
        head = view.head

        def fill(db: Db) -> None:
            assert isinstance(view.db, sqlite3.Connection)
            for table in schema.TABLES:
                sqlite.copy_table(table, view.db, db)
            # It is the copy that is verified, so whatever the way there did to it shows too.
            verify(db, head.authority.trust_root(), [head.checkpoint])

        def retire_the_file(_: None) -> None:
            # A running process notices that its file is gone, and commits no more to it.
            sqlite.save_copy(view.db, moving, journal="WAL")
            live.unlink()
            sqlite.remove_side_files(live)
            sync_folder(live.parent)

        target.ledger.storage.create(fill, retire_the_file)
    moving.replace(moved)
    return {
        "entries": head.size,
        "root": head.checkpoint.root.hex(),
        "old_ledger": str(moved),
        "next": f"restart each server, run `kg audit verify`, and delete {shown(moved)} when you "
        "have a backup: no erasure reaches it",
    }


def _settle_interrupted(workspace: Workspace) -> None:
    """The file was retired. Whether the server committed says which way to go from there."""
    live = workspace.ledger.path
    moving = live.with_name(sqlite.MOVING)
    if not moving.exists():
        return
    with workspace.lock("change"), workspace.ledger.storage.mending():
        if not moving.exists():
            return
        if workspace.ledger.storage.exists():
            moving.replace(live.with_name(_MOVED))
        elif live.exists():
            moving.unlink()
        else:
            sqlite.remove_side_files(live)
            moving.replace(live)
        sync_folder(live.parent)
