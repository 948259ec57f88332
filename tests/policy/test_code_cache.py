"""Cached machine code runs unchecked, so it must be this user's, and of the signed module."""

import os
import subprocess

import pytest

from kgguard._policy import code_cache, conformance, shipped, wasm
from kgguard._policy.rego import ENTRYPOINT

MODULE, CODE = b"a module", b"its machine code"


@pytest.fixture
def cached(tmp_path):
    (tmp_path / "home").mkdir(0o700)
    code_cache.write(tmp_path / "home/cache", MODULE, CODE)
    assert code_cache.read(tmp_path / "home/cache", MODULE) == CODE
    (file,) = (tmp_path / "home/cache").iterdir()
    return file


@pytest.mark.parametrize("level", range(3), ids=["file", "folder", "home"])
@pytest.mark.parametrize("bit", [0o020, 0o002], ids=["group", "others"])
def test_code_that_others_could_have_written_is_not_used(cached, level, bit):
    path = [cached, *cached.parents][level]
    path.chmod(path.stat().st_mode | bit)
    assert code_cache.read(cached.parent, MODULE) is None


def test_another_users_code_is_not_used(cached, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: cached.stat().st_uid + 1)
    assert code_cache.read(cached.parent, MODULE) is None


@pytest.mark.parametrize("level", range(2), ids=["file", "folder"])
def test_a_link_is_not_followed(cached, level):
    path = [cached, cached.parent][level]
    path.symlink_to(path.rename(path.with_name("moved")))
    assert code_cache.read(cached.parent, MODULE) is None


def test_code_that_is_damaged_or_of_another_module_is_not_used(cached):
    whole = cached.read_bytes()
    code_cache.write(cached.parent, b"a laxer module", b"other code")
    (other,) = set(cached.parent.iterdir()) - {cached}
    for content in (other.read_bytes(), whole[:-1], whole + b"\0", b""):
        cached.write_bytes(content)
        assert code_cache.read(cached.parent, MODULE) is None


def test_the_cache_keeps_few_files(cached):
    for number in range(20):
        code_cache.write(cached.parent, bytes([number]), CODE)
    assert len(list(cached.parent.iterdir())) == 8


def test_code_from_another_wasmtime_is_compiled_again(cached):
    signed = shipped.default_policy().wasm
    code_cache.write(cached.parent, conformance.corrected(signed), CODE)
    assert wasm.Program(signed).evaluate(ENTRYPOINT, "{}", 30, cached.parent)["allow"] is False
    assert code_cache.read(cached.parent, conformance.corrected(signed)) not in (None, CODE)


def test_a_second_process_uses_the_cache_and_neither_prints_anything_at_exit(world):
    files = []
    for _ in range(2):
        with world.spawn("status", stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            assert (process.stderr.read(), process.wait()) == (b"", 0)
        files.append([path.stat().st_ino for path in (world.home / "cache").iterdir()])
    assert files[0] == files[1] != []
