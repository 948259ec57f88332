"""Resuming an export: no gap, no repeat, and no other history."""

import json
import shutil
from itertools import count

import pytest
from audit.sample import written

from kgguard._features.evidence import log_export
from kgguard.errors import Failed, KgguardError

NUMBERS = count()


def batch(world, cursor="cursor", **options):
    path = world.folder / f"batch-{next(NUMBERS)}"
    options = {"format": "ocsf", "cursor": cursor and world.folder / cursor, **options}
    result = world.ada.audit_export(path, **options)
    return [
        json.loads(line)["metadata"]["sequence"] for line in path.read_text().splitlines()
    ], result


def refusal(world, **options):
    with pytest.raises(KgguardError) as caught:
        batch(world, **options)
    return caught.value.exit_code, caught.value.code


def test_batches_join_into_the_whole_log(world):
    seen = []
    for reads in (0, 3, 0, 1, 7):
        for _ in range(reads):
            world.local.ask("refunds")
        some, result = batch(world)
        assert ("message" in result) == bool(seen and not reads)
        seen += some
    assert seen == list(range(len(world.entries())))


def test_after_starts_past_an_entry(world):
    world.local.ask("refunds")
    assert batch(world, after=1)[0] == list(range(2, len(world.entries())))
    assert refusal(world, after=1) == refusal(world, cursor=None, after=999) == (2, "invalid_input")


def test_a_failed_write_leaves_the_cursor(world, monkeypatch):
    seen, _ = batch(world)

    def full(*_):
        yield b"{}\n"
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(log_export, "_encoded", full)
        assert refusal(world) == (1, "failed")
    assert seen + batch(world)[0] == list(range(len(world.entries())))


def test_of_two_runs_from_one_place_only_one_writes(world, monkeypatch):
    holding, seen = log_export._holding, []

    def overtaken(*arguments):
        monkeypatch.setattr(log_export, "_holding", holding)
        seen.extend(batch(world)[0])
        return holding(*arguments)

    monkeypatch.setattr(log_export, "_holding", overtaken)
    assert refusal(world) == (1, "conflict")
    assert seen + batch(world)[0] == list(range(len(world.entries())))


def test_whatever_would_leave_a_gap_is_refused(world, make_world):
    _, result = batch(world)
    cursor, other = world.folder / "cursor", make_world("other")
    before = cursor.read_bytes()
    assert refusal(world, groups=["example"]) == (2, "other_selection")
    assert refusal(other, cursor=cursor) == (2, "other_log")
    assert refusal(world, cursor=result["output"]) == (2, "bad_cursor")
    assert refusal(world, until="2999-01-01")[0] == refusal(world, format="jsonl")[0] == 2
    words = ("--format", "ocsf", "--cursor", cursor, "--output", result["output"], "--as", "ada")
    assert world.kg("audit", "export", *words).refusal["code"] == "output_exists"
    assert cursor.read_bytes() == before


def test_a_silent_rollback_is_tampering(world, tmp_path):
    world.close()
    shutil.copytree(world.folder, tmp_path / "before")
    batch(world, cursor=tmp_path / "cursor")
    world.close()
    shutil.rmtree(world.folder)
    shutil.copytree(tmp_path / "before", world.folder)
    assert refusal(world, cursor=tmp_path / "cursor") == (8, "tampered")
    for _ in range(3):
        world.local.ask("refunds")
    assert refusal(world, cursor=tmp_path / "cursor") == (8, "tampered")


def test_a_recorded_rollback_says_where_to_go_on(world):
    backup = written(world, "backup", "backup")
    batch(world)
    world.ada.go_back(backup, reason="Disk failure", apply=True)
    world.close()
    with pytest.raises(Failed, match=r"--after \d+$") as caught:
        batch(world)
    first = batch(world, cursor="new", after=int(str(caught.value).split()[-1]))[0][0]
    assert world.entries()[first]["statement"]["changes"][0]["op"] == "rollback"
