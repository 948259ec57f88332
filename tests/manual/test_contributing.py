"""CONTRIBUTING.md's new operation works, when it is added to a copy of the checkout as told."""

import os
import shutil
import subprocess
import sys

from manual.blocks import written_in
from shared_data import ROOT

TEST = "tests/features/review/test_backlog.py"


def test_the_steps_add_an_operation_with_its_method_command_schema_and_reference(world, tmp_path):
    copy = tmp_path / "checkout"
    for folder in ("kgguard", "scripts", "schemas", "docs/reference"):
        shutil.copytree(ROOT / folder, copy / folder)
    blocks = [each.text for each in written_in("python") if each.page == "CONTRIBUTING.md"]
    added = dict(text.removeprefix("# ").split("\n", 1) for text in blocks)
    assert (ROOT / TEST).parent.is_dir()
    test = added.pop(TEST)
    for name, text in added.items():
        with (copy / name).open("a") as file:
            file.write(f"\n{text}")

    def python(*words):
        path = os.pathsep.join([str(copy), str(ROOT / "tests")])
        env = {**os.environ, **world.env, "PYTHONPATH": path}
        ran = subprocess.run(
            [sys.executable, *words], cwd=copy, env=env, capture_output=True, text=True, timeout=300
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    python("scripts/generate.py")
    python("scripts/reference.py")
    assert '"backlog"' in (copy / "schemas" / "operations.json").read_text()
    assert "### kg workspace backlog" in (copy / "docs" / "reference" / "commands.md").read_text()
    assert '"example": 0' in python("-m", "kgguard", "workspace", "backlog", "--as", "ada")
    shutil.copy(ROOT / "tests" / "conftest.py", copy)
    (copy / "test_backlog.py").write_text(test)
    python("-m", "pytest", "test_backlog.py", f"--basetemp={tmp_path / 'inner'}")
