"""The release check passes on what we build, and fails on what is planted in it."""

import io
import re
import runpy
import tarfile
import tomllib
import zipfile
from importlib import metadata

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from kernel.samples import fake_secret
from shared_data import ROOT

check = runpy.run_path(str(ROOT / "scripts" / "release_check.py"))["main"]
SECRET = fake_secret()
PLAIN = SECRET[4:18] + "7!"
PLANTED = {
    "literal": ("kgguard/a.py", f"x = {SECRET!r}"),
    "bytes": ("kgguard/a.py", f"x = b{SECRET!r}"),
    "split literal": ("kgguard/a.py", f"x = ({SECRET[:9]!r}\n{SECRET[9:]!r})"),
    "comment": ("kgguard/a.py", f"# {SECRET}"),
    "assignment": ("kgguard/a.py", f"db.password = {PLAIN!r}"),
    "keyword": ("kgguard/a.py", f"connect(password={PLAIN!r})"),
    "default": ("kgguard/a.py", f"def connect(host, password={PLAIN!r}): ..."),
    "mapping": ("kgguard/a.py", f"x = {{'password': {PLAIN!r}}}"),
    "not Python": ("kgguard/a.py", f"({SECRET}"),
    "policy": ("kgguard/a.rego", f'x := "{SECRET}"'),
    "the scanner's own file": ("kgguard/_policy/secrets/vendors.py", f"x = {SECRET!r}"),
    "file name": (f"kgguard/{SECRET}.py", ""),
    "dotfile": ("kgguard/.env", ""),
    "key": ("kgguard/log.key", ""),
    "ledger": ("workspace/audit.db", ""),
    "bytecode": ("kgguard/__pycache__/a.cpython-311.pyc", ""),
    "start-up hook": ("hook.pth", ""),
    "escape": ("kgguard/../a.py", ""),
}


def archives(folder, files):
    wheel, sdist = folder / "kgguard-1-py3-none-any.whl", folder / "kgguard-1.tar.gz"
    with zipfile.ZipFile(wheel, "w") as zipped, tarfile.open(sdist, "w:gz") as tar:
        for name, text in files.items():
            zipped.writestr(name, text)
            member = tarfile.TarInfo(f"kgguard-1/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return str(wheel), str(sdist)


def test_the_built_wheel_and_sdist_hold_no_secret_and_no_stray_file(tmp_path, capsys):
    builders = (WheelBuilder(str(ROOT)), SdistBuilder(str(ROOT)))
    built = [p for b in builders for p in b.build(directory=str(tmp_path), versions=["standard"])]
    assert (len(built), check(built)) == (2, 0), capsys.readouterr().out


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_secret_or_file_fails_the_check_and_is_not_shown(tmp_path, capsys, name):
    sound = {"kgguard/__init__.py": "token = next(tokens)"}
    assert check(archives(tmp_path, sound)) == 0
    for archive in archives(tmp_path, sound | dict([PLANTED[name]])):
        assert check([archive]) == 1
    assert SECRET[4:18] not in capsys.readouterr().out


def test_a_link_to_a_file_that_the_sdist_lacks_fails_the_check(tmp_path):
    link = tarfile.TarInfo("kgguard-1/kgguard/__init__.py")
    link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere.py"
    with tarfile.open(tmp_path / "kgguard-1.tar.gz", "w:gz") as tar:
        tar.addfile(link)
    assert check([str(tmp_path / "kgguard-1.tar.gz")]) == 1


def test_nothing_to_check_is_no_pass(tmp_path):
    wheel, sdist = archives(tmp_path, {})
    assert (check([]), check([wheel]), check([sdist]), check([f"{wheel}.gone"])) == (2, 1, 1, 2)


def test_each_dependency_is_credited_with_the_licence_that_its_metadata_gives():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = project["dependencies"] + [
        each for extra in extras.keys() - {"test", "dev"} for each in extras[extra]
    ]
    page = (ROOT / "docs/built-on.md").read_text()
    credited = dict(re.findall(r"^\| `([\w-]+)` \|.*\| (.+) \|$", page, re.M))
    assert credited.keys() == {re.match(r"[\w-]+", each)[0] for each in needed}
    for name, licence in credited.items():
        fields = metadata.metadata(name)
        stated = [
            fields["License-Expression"],
            fields["License"],
            *fields.get_all("Classifier", []),
        ]
        if licence != "none stated":
            assert any(licence in (each or "") for each in stated), name
