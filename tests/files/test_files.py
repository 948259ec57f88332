import codecs
import gzip
import io
import json
import os
import stat
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgguard._files import (
    create_file,
    decode_text,
    folder_lock,
    json_lines,
    private_dir,
    read_bytes,
    read_text,
    replace_file,
    write_private,
)
from kgguard._limits import NESTING, RECORD_BYTES
from kgguard.errors import Failed, InvalidInput

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(params=[0o000, 0o277])
def any_umask(request, tmp_path):
    before = os.umask(request.param)
    yield
    os.umask(before)


def test_a_file_is_read_up_to_its_limit_and_no_further(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"12345")
    assert read_bytes(path, 5, "the file") == b"12345"
    with pytest.raises(InvalidInput, match="larger than 4 bytes"):
        read_bytes(path, 4, "the file")


def test_a_fifo_is_read(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    writer = threading.Thread(target=path.write_bytes, args=(b"x" * 200_000,), daemon=True)
    writer.start()
    assert read_text(path, 200_000, "the file") == "x" * 200_000
    writer.join()


def test_a_dash_reads_standard_input_within_the_limit(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"abc")))
    assert read_bytes(Path("-"), 3, "the file") == b"abc"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"abcd")))
    with pytest.raises(InvalidInput, match="larger than"):
        read_bytes(Path("-"), 3, "the file")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent\x1b[2J", "no such file"),
        (".", "not a folder"),
        ("nul\0", "no file name may"),
        ("\ud800", "no file name may"),
        ("x" * 300, "too long"),
    ],
    ids=["absent", "folder", "nul", "surrogate", "long"],
)
def test_an_unreadable_path_is_refused_in_printable_words(tmp_path, name, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        read_bytes(tmp_path / name, 10, "the file")
    assert str(refusal.value).isprintable()


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.sampled_from(ENCODINGS))
def test_text_survives_every_unicode_encoding(text, encoding):
    text = '{"fact": "' + text + '"}\n'
    assert decode_text(text.encode(encoding), "the file") == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("one\r\ntwo\rZürich\n".encode("cp1252"), "line 3: not valid UTF-8 text; save"),
        ("one\nZü".encode()[:-1], "line 2: ends inside a character"),
        ("one\ntwo".encode("utf-16")[:-1], "line 2: ends inside a character"),
        (codecs.BOM_UTF16_LE + b"\0\xd8a\0", "line 1: not valid UTF-16-LE"),
        (b"one line\n" + bytes(64), "line 2: holds a NUL"),
        (gzip.compress(b"text", mtime=0), "unpack it"),
    ],
)
def test_other_bytes_are_refused_with_the_place_and_the_fix(data, message):
    with pytest.raises(InvalidInput, match=message):
        decode_text(data, "the file")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_numbers_count_blank_lines_under_any_ending(ending):
    text = ending.join(['{"a": 1}', "", " \t\u00a0", '\ufeff {"b": "x\u2028y\u0085z"}', "\x1a"])
    assert list(json_lines(text, "the file")) == [(1, {"a": 1}), (4, {"b": "x\u2028y\u0085z"})]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": hunter2}', "not valid JSON at column"),
        ('["hunter2"]', "not a JSON object"),
        ('{"hunter2": "\\ud800"}', "not valid JSON"),
        ('{"hunter2": "\ud800"}', "not valid JSON"),
        ('{"hunter2": NaN}', "not valid JSON"),
        ('{"hunter2": ' + "9" * 5000 + "}", "not valid JSON"),
        ('{"hunter2": ' + "[" * 100_000, "not valid JSON"),
        ('{"hunter2": ' + "[" * NESTING + "]" * NESTING + "}", "nested more than"),
        ('{"hunter2": "' + "é" * (RECORD_BYTES // 2) + '"}', "longer than"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_named_but_not_quoted(line, cause):
    with pytest.raises(InvalidInput, match=f"the file, line 2: {cause}") as refusal:
        list(json_lines("{}\n" + line, "the file"))
    assert "hunter2" not in str(refusal.value)


def test_depth_is_allowed_up_to_the_limit_and_brackets_in_text_do_not_count():
    line = '{"text": "' + "[" * 99 + '", "a": ' + "[" * (NESTING - 1) + "]" * (NESTING - 1) + "}"
    assert list(json_lines(line, "the file")) == [(1, json.loads(line))]


@given(st.lists(st.dictionaries(st.text(), st.text() | st.booleans() | st.none())), st.booleans())
def test_json_lines_returns_what_was_written(objects, escaped):
    text = "\n".join(json.dumps(item, ensure_ascii=escaped) for item in objects)
    assert list(json_lines(text, "the file")) == list(enumerate(objects, 1))


@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"{}", b"\n", b"\xff\xfe", b'{"a":'])))
def test_any_bytes_give_objects_or_a_refusal(parts):
    try:
        rows = list(json_lines(decode_text(b"".join(parts), "the file"), "the file"))
    except InvalidInput as refusal:
        assert str(refusal).startswith("the file")
    else:
        assert all(isinstance(item, dict) for _, item in rows)


def test_a_written_file_is_private_and_replaces_the_old_one(tmp_path, any_umask):
    path = tmp_path / ("f" * 255)
    write_private(path, b"old")
    write_private(path, iter([b"a", b"b"]))
    assert (path.read_bytes(), mode(path)) == (b"ab", 0o600)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("error", "raised"), [(OSError(28, "No space left"), Failed), (KeyError(), KeyError)]
)
def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, error, raised):
    def chunks():
        yield b"half"
        raise error

    path = tmp_path / "f"
    path.write_bytes(b"old")
    with pytest.raises(raised):
        write_private(path, chunks())
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_write_never_replaces_a_link_a_pipe_or_a_folder(tmp_path):
    (tmp_path / "link").symlink_to("elsewhere")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    for name in ("link", "pipe", "folder"):
        with pytest.raises(Failed, match="name an ordinary file"):
            write_private(tmp_path / name, b"x")


def test_a_write_to_a_missing_folder_says_so(tmp_path):
    with pytest.raises(Failed, match="no such file or directory; check the path"):
        write_private(tmp_path / "absent" / "f", b"x")


def test_every_created_folder_is_private_and_others_keep_their_mode(tmp_path, any_umask):
    tmp_path.chmod(0o755)
    private_dir(tmp_path / "a" / "b")
    private_dir(tmp_path / "a" / "b")
    assert [mode(tmp_path / name) for name in ("", "a", "a/b")] == [0o755, 0o700, 0o700]


def test_a_file_in_the_way_of_a_folder_is_reported(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(Failed, match="cannot create the folder"):
        private_dir(tmp_path / "a" / "b")


def test_a_created_file_has_its_mode_whatever_the_umask_and_is_never_overwritten(tmp_path):
    before = os.umask(0o277)
    try:
        create_file(tmp_path / "private", b"first")
        replace_file(tmp_path / "public", [b"a", b"b"], 0o644)
    finally:
        os.umask(before)
    with pytest.raises(FileExistsError):
        create_file(tmp_path / "private", b"second")
    found = {p.name: (p.stat().st_mode & 0o777, p.read_bytes()) for p in tmp_path.iterdir()}
    assert found == {"private": (0o600, b"first"), "public": (0o644, b"ab")}


def test_a_folder_is_locked_by_many_readers_or_one_writer(tmp_path):
    def assert_held(**how):
        with pytest.raises(TimeoutError), folder_lock(tmp_path, **how):
            pass

    with folder_lock(tmp_path, shared=True), folder_lock(tmp_path, shared=True, timeout=0):
        assert_held(timeout=0.01)
    with folder_lock(tmp_path, timeout=0):
        assert_held(shared=True, timeout=0)
