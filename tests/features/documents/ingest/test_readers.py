"""Files as people save them give the records that clean ones do, or a clear refusal."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgguard._features.documents.inputs import read_input, read_record
from kgguard._features.documents.readers.records import Invalid, Source
from kgguard._features.documents.versions.episodes import record_pieces
from kgguard.errors import InvalidInput

BODY = 'Billing, in Zürich, is "up".\nIt has two nodes; both work.'
QUOTED = '"' + BODY.replace('"', '""') + '"'
RECORD = {"name": "billing", "body": BODY, "valid_at": "2026-03-14"}
MARCH = datetime(2026, 3, 14, tzinfo=UTC)
FILES = {
    "a.jsonl": f"\n{json.dumps(RECORD)}\n\n",
    "a.json": json.dumps([RECORD], indent=1),
    "one.JSON": json.dumps(RECORD),
    "a.csv": f"name,body,valid_at\nbilling,{QUOTED},2026-03-14",
    "german.csv": f"sep=;\nNotes;;\n;;\nName;Body;Valid At;\nbilling;{QUOTED};14.03.2026;\n;;\n",
    "a.tsv": f"valid_at\towner\tbody\tname\n3/14/2026\tops\t{QUOTED}\tbilling\n",
}


def read(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    found = read_input(folder / name)
    return [*found.records, *found.invalid]


def cut(body, most):
    return record_pieces("doc", body, read_record(Source("f", {}, "doc", body)).passages, most)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_spelling_of_a_file_gives_the_same_record(tmp_path, name, encoding, newline):
    (got,) = read(tmp_path, name, FILES[name].replace("\n", newline), encoding)
    assert (got.name, got.body, got.valid_at) == ("billing", BODY, MARCH)


@pytest.mark.parametrize(
    "spelt",
    [
        *("2026/3/14", "14/03/2026", "14-Mar-2026", "March 14, 2026", "20260314"),
        *("3/14/2026 12:00 AM", "2026-03-14 02:00 GMT+2", "2026-03-14 00:00:00 UTC"),
    ],
)
def test_a_date_with_one_reading_is_read(tmp_path, spelt):
    (got,) = read(tmp_path, "a.json", json.dumps({**RECORD, "valid_at": spelt}))
    assert got.valid_at == MARCH


@pytest.mark.parametrize(
    "spelt",
    ["01/02/2026", "14/03/26", "46095", "March 2026", "2026-14-03", "2026-03-14 9:00 CST", "soon"],
)
def test_a_date_is_never_guessed(tmp_path, spelt):
    (got,) = read(tmp_path, "a.csv", f"name,body,valid_at\na,It works.,{spelt}\n")
    assert got.place.endswith("a.csv, line 2") and got.problem.startswith("valid_at")


def test_other_dates_in_the_file_settle_the_order_of_day_and_month(tmp_path):
    rows = read(tmp_path, "a.csv", "name,body,valid_at\na,b,01/02/2026\nc,d,31/01/2026\n")
    assert rows[0].valid_at == datetime(2026, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.jsonl", '{"name": "a", "body": "b"}\n{"name": "a", "bo', "cut short"),
        ("a.jsonl", '\n{"name": "a", "body": null}', "body is missing"),
        ("a.jsonl", '\n{"name": "a", "body": ["b"]}', "not text"),
        ("a.csv", "name,body\na,Billing, it seems, works.\n", "more cells"),
        ("a.csv", "name,body,valid_at\na,Billing sto", "ends inside"),
    ],
)
def test_a_malformed_record_is_named_by_file_line_and_cause(tmp_path, name, text, cause):
    got = read(tmp_path, name, text)[-1]
    assert isinstance(got, Invalid) and got.place.endswith(f"{name}, line 2")
    assert cause in got.problem


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", 'name,body\na,"Billing\nb,c\n', "line 2: a quoted cell is not closed"),
        ("a.jsonl", '\n{"kind": "export", "format_version": 2}\n', "pass --restore"),
        ("a.md", " \n", "holds no text"),
        ("a.odt", "Text.", "--input-format"),
        ("a.txt", "%PDF-1.7", "a.txt is a PDF"),
        ("a.docx", "Text.", "a.docx is"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_whole(tmp_path, name, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(tmp_path, name, text)


def test_a_folder_is_read_in_order_without_hidden_files_or_links_out_of_it(tmp_path):
    folder = tmp_path / "docs"
    for name in ("b.txt", "a/z.md", ".git/x.txt", ".y.txt", "c.png", "../outside.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("It works.")
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    (folder / "empty.txt").touch()
    found = read_input(folder)
    assert [each.path for each in found.documents] == ["a/z.md", "b.txt"]
    listed = [each.file for each in found.unopened]
    assert listed == [".git", ".y.txt", "c.png", "empty.txt", "link.txt"]


def test_a_body_splits_between_paragraphs_or_else_between_sentences():
    got = cut("Mail is up.\n\nBilling is slow. Search runs in Riga.", 30)
    assert [(each.name, each.body, tuple(p.fact for p in each.passages)) for each in got] == [
        (f"doc [part {n}/3]", text, (text,))
        for n, text in enumerate(["Mail is up.", "Billing is slow.", "Search runs in Riga."], 1)
    ]


@given(st.text("ab .\n#|-`:>É", min_size=1).map(str.strip).filter(bool), st.integers(1, 30))
def test_splitting_loses_nothing_and_keeps_to_the_bound(body, most):
    got = [each.body for each in cut(body, most)]
    assert all(0 < len(each) <= most for each in got)
    assert "".join("".join(got).split()) == "".join(body.split())
