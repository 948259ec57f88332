"""Witnessing across a rotation of the log's key, and a signed return to a backup."""

import shutil

from anchors.servers import configure, run


def test_a_rotated_key_is_witnessed_once_the_witness_has_it(witnessed, litewitness):
    first = witnessed.ada.witness()
    witnessed.ada.key_rotate(log=True)
    assert witnessed.kg("audit", "witness").refusal["code"] == "witness_unknown_log"
    assert witnessed.ada.audit_verify()["witnessed"] == first["size"]
    vkey = witnessed.ada.trust_root()["vkey"]
    origin = vkey.partition("+")[0]
    run("witnessctl", "add-key", "-db", litewitness.db, "-origin", origin, "-key", vkey)
    witnessed.ada.witness()
    report = witnessed.ada.audit_verify()
    assert (report["unwitnessed"], report["warnings"]) == (0, [])


def test_a_cosigned_checkpoint_exposes_a_rollback_past_a_rotation(world, litewitness):
    configure(world, witnesses=[litewitness.setting], checkpoint_dir="copies")
    copies = {
        folder: shutil.copytree(folder, world.folder / f"old-{folder.name}")
        for folder in (world.workspace, world.home)
    }
    world.ada.key_rotate(log=True)
    litewitness.follow(world)
    world.ada.witness()
    world.close()
    for folder, old in copies.items():
        shutil.rmtree(folder)
        old.rename(folder)
    assert world.kg("audit", "verify").exit == 8


def test_what_a_signed_return_gave_up_counts_for_nothing(witnessed, litewitness):
    kept, backup = witnessed.ada.witness(), witnessed.folder / "backup"
    witnessed.ada.backup(backup)
    for _ in range(3):
        witnessed.ada.witness()
    witnessed.close()
    witnessed.ada.go_back(backup, reason="The disk failed.", apply=True)
    witnessed.close()
    report = witnessed.ada.audit_verify()
    assert (report["witnessed"], len(report["rollbacks"])) == (kept["size"], 1)
    assert witnessed.kg("audit", "witness").refusal["code"] == "witness_unknown_log"
    litewitness.follow(witnessed)
    witnessed.ada.witness()
    assert witnessed.ada.audit_verify()["unwitnessed"] == 0
