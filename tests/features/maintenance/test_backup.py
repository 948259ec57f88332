"""Making a backup."""

import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from mcp_wire import Wire

from kgguard._store import sqlite
from kgguard._store.verify import verify
from kgguard.audit._trust import TrustRoot

FACT = "Billing stores invoices in PostgreSQL."


def test_a_backup_is_whole_while_a_server_and_writers_run(world):
    world.land(FACT)
    world.ada.trust_root(output=world.folder / "trust.json")
    root, stop = TrustRoot.parse((world.folder / "trust.json").read_text()), threading.Event()

    def repeat(call):
        while not stop.is_set():
            assert "error" not in call()

    sizes = []
    with Wire(world) as wire, ThreadPoolExecutor(2) as pool:
        writers = [
            pool.submit(repeat, lambda: wire.call("get_status")),
            pool.submit(repeat, lambda: world.local.propose("example", "Depot opens at nine.")),
        ]
        try:
            for number in range(4):
                path = world.folder / "backups" / f"{number}.db"
                sizes.append((path, world.ada.backup(path)["entries"]))
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    live = world.sql("SELECT body FROM entries ORDER BY seq")
    assert len(live) > sizes[0][1] + 3 * 2
    for path, size in sizes:
        with sqlite.read_only(path) as db:
            assert verify(db, root, []).checkpoint.size == size
            assert db.execute("SELECT body FROM entries ORDER BY seq").fetchall() == live[:size]
        assert path.stat().st_mode & 0o777 == 0o600
    assert len(list((world.folder / "backups").iterdir())) == 4


def test_a_damaged_ledger_never_replaces_a_good_backup(world):
    world.land(FACT)
    backup = world.folder / "backup.db"
    world.ada.backup(backup)
    good = backup.read_bytes()
    world.sql("UPDATE content SET body = replace(body, 'PostgreSQL', 'MongoDB')")
    assert world.kg("backup", "--output", backup, "--as", "ada").exit == 8
    assert backup.read_bytes() == good
    assert world.entries()[-1]["outcome"] == "error"


def test_a_backup_replaces_no_link_pipe_or_file_of_the_workspace(world):
    link, pipe = world.folder / "link", world.folder / "pipe"
    link.symlink_to(world.folder / "target")
    os.mkfifo(pipe)
    for output in (link, pipe, world.ledger, world.workspace / "log.key", world.folder):
        assert world.kg("backup", "--output", output, "--as", "ada").exit == 2
    assert link.is_symlink() and pipe.is_fifo()


def test_only_an_operator_of_every_group_makes_a_backup(world):
    world.enrol("bo", "operator")
    assert world.kg("backup", "--output", world.folder / "b.db", "--as", "bo").exit == 7
    assert not (world.folder / "b.db").exists()


def test_a_backup_copied_over_the_ledger_is_tampered(world):
    backup = world.folder / "backup.db"
    world.ada.backup(backup)
    world.land(FACT)
    world.close()
    shutil.copyfile(backup, world.ledger)
    assert world.kg("audit", "verify").exit == 8
    assert world.kg("status").refusal["code"] == "rolled_back"
    with closing(sqlite3.connect(backup)) as db:
        assert db.execute("SELECT count(*) FROM entries").fetchone() == (len(world.entries()),)
