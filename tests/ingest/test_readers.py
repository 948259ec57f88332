"""Files as people save them give the records that clean ones do, or a clear refusal."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kgguard._documents.readers import read_input
from kgguard._documents.splitting import pieces

from kgguard._features.documents.records import Invalid, Source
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
    return read_input(folder / name, "auto", False)


def cut(body, most=0, markdown=False):
    return pieces(Source("f", {}, "doc", body, markdown=markdown), most)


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
        ("a.csv", "a,b\n1,2\n", "no header has the columns name and body"),
        ("a.jsonl", '\n{"kind": "export", "format_version": 2}\n', "pass --restore"),
        ("a.md", " \n", "holds no text"),
        ("a.pdf", "%PDF", "--input-format"),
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
    assert [each.name for each in read_input(folder, "auto", False)] == ["a/z.md", "b.txt"]


MARKDOWN = """---
title: The runbook
---
# How billing works

Billing stores **invoices** in [PostgreSQL](https://example.org). It runs
in Riga.

Billing depends on:

- Redis
- [x] Backups run nightly.

```sh
echo This is code.

echo So is this.
```

| Service | Owner |
|---|---|
| Search | Ops |
| Mail | |

> Mail is ~~fast~~ slow.
"""


@pytest.mark.parametrize("most", [0, 20, 60])
def test_markdown_states_its_prose_lists_and_rows_wherever_it_is_split(most):
    assert [text for each in cut(MARKDOWN, most, True) for text in each.statements] == [
        "Billing stores invoices in PostgreSQL.",
        "It runs in Riga.",
        "Billing depends on: Redis",
        "Backups run nightly.",
        "Service: Search; Owner: Ops",
        "Service: Mail",
        "Mail is slow.",
    ]


def test_a_body_splits_between_paragraphs_or_else_between_sentences():
    got = cut("Mail is up.\n\nBilling is slow. Search runs in Riga.", 30)
    assert [(each.name, each.body, each.statements) for each in got] == [
        (f"doc [part {n}/3]", text, (text,))
        for n, text in enumerate(["Mail is up.", "Billing is slow.", "Search runs in Riga."], 1)
    ]


@given(st.text("ab .\n#|-`:>É", min_size=1).map(str.strip).filter(bool), st.integers(1, 30))
def test_splitting_loses_nothing_and_keeps_to_the_bound(body, most):
    got = [each.body for each in cut(body, most, markdown=True)]
    assert all(0 < len(each) <= most for each in got)
    assert "".join("".join(got).split()) == "".join(body.split())
