"""Short seeded runs of crashes.py, which fails on a lost, repeated or unverifiable operation."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HARNESS = [sys.executable, str(Path(__file__).with_name("crashes.py"))]
# The mount lives in a namespace of its own, and ends with the command.
ON_TMPFS = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"']


def figures(*command):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_a_kill_loses_nothing_acknowledged_and_applies_nothing_twice(tmp_path):
    found = figures(*HARNESS, 12, 1, "--folder", tmp_path)
    assert len(found["operations"]) == 6
    assert found["before_commit"] and found["after_commit"]


def test_a_full_disk_loses_nothing_acknowledged_and_applies_nothing_twice(tmp_path):
    mounts = shutil.which("unshare") and not (
        subprocess.run([*ON_TMPFS, tmp_path, "true"], capture_output=True).returncode
    )
    if not mounts and sys.platform != "linux":
        pytest.skip("no tmpfs can be mounted, and RLIMIT_FSIZE is relied on only under Linux")
    prefix, fault = ([*ON_TMPFS, tmp_path], "disk") if mounts else ([], "rlimit")
    found = figures(*prefix, *HARNESS, 6, 1, "--fault", fault, "--folder", tmp_path)
    assert len(found["operations"]) == 6
    assert found["before_commit"]
