"""A fact carries what governs it, and no word of a document goes unaccounted for."""

import json
import re
from itertools import count

import pytest
from features.documents.library import facts_in
from hypothesis import given
from hypothesis import strategies as st
from shared_data import ROOT, shared

from kgguard._features.documents.blocks import (
    Box,
    Cell,
    Heading,
    Item,
    Paragraph,
    Place,
    Row,
    Table,
    Unread,
)
from kgguard._features.documents.facts import meaning
from kgguard._features.documents.inputs import read_input
from kgguard._features.documents.versions.episodes import document_pieces, written
from kgguard._policy.atomicity import sentences

CASES = [json.loads(e) for e in (ROOT / "tests/cases/documents.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_what_is_signed_and_served_keeps_its_meaning(docs, case):
    assert docs.write(**{case["file"]: case["text"]}).ingest()["failed"] == []
    facts = list(docs.current())
    for word, governing in case.get("with", ()):
        assert {governing in fact for fact in facts if word in fact} == {True}
    assert [t for t in case.get("has", ()) if not any(t in fact for fact in facts)] == []
    assert [t for t in case.get("no_fact", ()) if any(t in fact for fact in facts)] == []
    assert facts and not set(facts) & set(case.get("not_alone", ()))
    assert [text for text in case.get("unserved", ()) if text in docs.served(text)] == []


READINGS = {
    "# Access policy\n\nStaff must not:\n\n- Disable the firewall.\n\nManagers sign off.": [
        "Access policy › Staff must not: Disable the firewall.",
        "Access policy › Managers sign off.",
    ],
    "# A\n\n## Rejected\n\nMail moves.\n\n## Agreed\n\nMail stays.": [
        "A › Rejected › Mail moves.",
        "A › Agreed › Mail stays.",
    ],
    "Mitarbeiter dürfen nicht:\n\n- Passwörter teilen.": [
        "Mitarbeiter dürfen nicht: Passwörter teilen."
    ],
    "# Cafe\u0301\n\nBack\xadups run \x1b[1mdai\u200bly\x1b[0m.\n\n\U000e0041\U000e0042": [
        "Café › Backups run daily."
    ],
    "\x1b[1mBackups run daily.\x1b[0m Keys rotate yearly.": [
        "Backups run daily.",
        "Keys rotate yearly.",
    ],
    "以下は禁止です。\n\n- 鍵を共有する。": [
        "以下は禁止です。",
        "以下は禁止です。 › 鍵を共有する。",
    ],
    "次を禁止する。<br>・撮影する。": ["次を禁止する。", "次を禁止する。 › 撮影する。"],
    "Staff must not\n\n- share keys": ["Staff must not › share keys"],
    "Staff must not:\n\n<!-- sorted -->\n\n- Share keys.": ["Staff must not: Share keys."],
    "Staff must not:\n\nShare keys.\n\nReuse passwords.\n\n# Next\n\nMail is up.": [
        "Staff must not: Share keys.",
        "Staff must not: Reuse passwords.",
        "Next › Mail is up.",
    ],
    "Staff must not:\nShare keys.\nReuse passwords.": [
        "Staff must not: Share keys.",
        "Staff must not: Reuse passwords.",
    ],
    "- Staff must not:\n- share keys\n- Staff may:\n- work late": [
        "Staff must not: share keys",
        "Staff may: work late",
    ],
    "Rejected: Billing moves to Oslo. Search moves to Riga.": [
        "Rejected: Billing moves to Oslo.",
        "Rejected › Search moves to Riga.",
    ],
    "**Never do these**\n\nDelete the logs.\n\n**Always do these**\n\nLock the door.": [
        "Never do these › Delete the logs.",
        "Always do these › Lock the door.",
    ],
    "**Rejected ideas**\n\n**Mail**\n\nIt moves.\n\n**Search**\n\nIt goes.": [
        "Rejected ideas › Mail › It moves.",
        "Rejected ideas › Search › It goes.",
    ],
    "No longer in force:\n\n| Key | Days |\n|---|---|\n| VPN | 30 |": [
        "No longer in force: Key: VPN; Days: 30"
    ],
    "1. Access and Use. Customer may copy it. Provider may not.": [
        "Access and Use. › Customer may copy it.",
        "Access and Use. › Provider may not.",
    ],
    "- [ ] Backups are encrypted.\n- [x] Logs are kept.": [
        "[not checked] Backups are encrypted.",
        "[checked] Logs are kept.",
    ],
    "Backups are encrypted.[^1] Logs are kept.\n\n[^1]: Except tapes.": [
        "Backups are encrypted. [Note: Except tapes.]",
        "Logs are kept.",
    ],
    "May staff share keys? Never. Keys are personal.": [
        "May staff share keys? Never.",
        "Keys are personal.",
    ],
    "Ann holds the card. She returns it. Logs are kept. Such logs expire.": [
        "Ann holds the card.",
        "Ann holds the card. She returns it.",
        "Logs are kept.",
        "Logs are kept. Such logs expire.",
    ],
    "Name nobody. (Unless they are known.) Logs are kept. Except on Fridays.": [
        "Name nobody.",
        "Name nobody. (Unless they are known.)",
        "Logs are kept.",
        "Logs are kept. Except on Fridays.",
    ],
    "Logs are kept. Except as agreed, mail is not.": [
        "Logs are kept.",
        "Except as agreed, mail is not.",
    ],
    "- Bots are banned. We permit one kind:\n- Build bots.\n- Users are over 13.": [
        "Bots are banned.",
        "Bots are banned. We permit one kind: Build bots.",
        "Users are over 13.",
    ],
    "In short: We define terms. Read them.\n\n- A user is a person.": [
        "In short: We define terms.",
        "In short › Read them.",
        "Read them. › A user is a person.",
    ],
    "1. Exclusions.\n    1. Fraud is not covered.": ["Exclusions. › Fraud is not covered."],
    "1. Notices. Write to us.\n2. Assignment. It needs consent. Neither party may sell.": [
        "Notices. › Write to us.",
        "Assignment. › It needs consent.",
        "Assignment. › Neither party may sell.",
    ],
    "Use the VPN.\n\nOtherwise, call support.": [
        "Use the VPN.",
        "Use the VPN. Otherwise, call support.",
    ],
    "Mail is up. IT staff run it. This policy covers it.": [
        "Mail is up.",
        "IT staff run it.",
        "This policy covers it.",
    ],
    "Le gardien a la clé. Il la rend le soir.": [
        "Le gardien a la clé.",
        "Le gardien a la clé. Il la rend le soir.",
    ],
    "La chiave è di Anna. Il server non è di Roma.": [
        "La chiave è di Anna.",
        "Il server non è di Roma.",
    ],
    "All changes to existing\nAWS agreements are reviewed.": [
        "All changes to existing AWS agreements are reviewed."
    ],
    "Billing uses Redis\nSearch runs in Riga": ["Billing uses Redis", "Search runs in Riga"],
}


@pytest.mark.parametrize("text", READINGS)
def test_a_fact_carries_what_governs_it_and_nothing_else(tmp_path, text):
    assert facts_in(tmp_path, text) == READINGS[text]


def test_merged_cells_and_stacked_headers_reach_each_value(tmp_path):
    table = (
        "<table><tr><th rowspan=2>Tier<th colspan=2>Limit<tr><th>Soft<th>Hard"
        "<tr><td colspan=3>Withdrawn<tr><td rowspan=2>Gold<td>1<td>2<tr><td><td>4</table>"
    )
    assert facts_in(tmp_path, table, "a.html") == [
        "Withdrawn › Tier: Gold; Limit / Soft: 1; Limit / Hard: 2",
        "Withdrawn › Tier: Gold; Limit / Hard: 4",
    ]


def test_a_row_too_long_for_one_fact_keeps_its_short_cells_with_each_sentence(tmp_path):
    long = " ".join(f"Step {n} is done by the owner of the account." for n in range(100))
    facts = facts_in(tmp_path, f"| ID | Text | State |\n|-|-|-|\n| AC-2 | {long} | void |")
    assert len(facts) == 100
    assert facts[7] == "ID: AC-2; State: void › Text: Step 7 is done by the owner of the account."


def test_a_long_chain_of_pronouns_keeps_who_is_meant(tmp_path):
    text = "Ann is on call. " + " ".join(f"She does step {n}." for n in range(50))
    last = "Ann is on call. She does step 47. She does step 48. She does step 49."
    assert facts_in(tmp_path, text)[-1] == last


def test_each_part_of_a_long_document_repeats_its_context(tmp_path):
    (tmp_path / "a.md").write_text("# Rules\n\nNever:\n\n- Share keys.\n- Reuse passwords.\n")
    (document,) = read_input(tmp_path / "a.md").documents
    assert [(p.name, p.body) for p in document_pieces("a", document.reading.passages, 40)] == [
        ("a [part 1/2]", "# Rules\n\nNever:\n- Share keys."),
        ("a [part 2/2]", "# Rules\n\nNever:\n- Reuse passwords."),
    ]


@st.composite
def documents(draw):
    """Blocks in which each word is unique, and names the line that it is on."""
    lines, numbers, words = count(1), count(), {}

    def text(line):
        def sentence():
            own = [f"w{next(numbers)}x" for _ in range(draw(st.integers(1, 3)))]
            words.update(dict.fromkeys(own, line))
            opening = draw(st.sampled_from(["The", "She", "Note: The", ""]))
            return " ".join([opening, *own]).strip() + draw(st.sampled_from([*".:?,", "", ".\n"]))

        return " ".join(sentence() for _ in range(draw(st.integers(1, 3))))

    def table(depth):
        rows = []
        for _ in range(draw(st.integers(1, 3))):
            line, header = next(lines), draw(st.booleans())
            cells = [
                Cell(
                    (Paragraph(text(line), Place(line)),) if draw(st.booleans()) else (),
                    header,
                    *(draw(st.integers(1, 2)) for _ in range(2)),
                )
                for _ in range(draw(st.integers(1, 3)))
            ]
            rows.append(Row(tuple(cells), Place(line)))
        return Table(tuple(rows), rows[0].place)

    def block(depth):
        kind, line = draw(st.integers(0, 6 if depth < 3 else 3)), next(lines)
        if kind == 0:
            return Heading(text(line), draw(st.integers(0, 3)), Place(line))
        if kind == 3:
            return Unread("code", Place(line), text(line))
        if kind == 4:
            return Item(blocks(depth + 1), "", draw(st.sampled_from([None, True, False])))
        if kind == 5:
            return Box(text(line), blocks(depth + 1), Place(line))
        if kind == 6:
            return table(depth)
        return Paragraph(text(line), Place(line), emphasised=draw(st.booleans()))

    def blocks(depth):
        return tuple(block(depth) for _ in range(draw(st.integers(0, 3 if depth else 8))))

    return blocks(0), words


@given(documents())
def test_every_visible_word_is_in_a_fact_or_at_a_place_that_is_listed(drawn):
    blocks, words = drawn
    reading = meaning.read(blocks)
    stated = set(re.findall(r"w\d+x", " ".join(p.fact for p in reading.passages if p.states)))
    listed = {each.place.line for each in reading.skipped}
    assert [w for w, line in words.items() if w not in stated and line not in listed] == []
    assert stated <= set(re.findall(r"w\d+x", written(reading.passages)))


def test_each_quote_from_real_documents_is_one_sentence_on_the_line_that_it_cites():
    checked = 0
    for folder in ("policies", "runbooks", "terms"):
        for document in read_input(root := shared(f"data/documents/{folder}")).documents:
            lines = (root / document.file).read_text().split("\n")
            for each in (p for p in document.reading.passages if p.states and not p.place.row):
                assert re.search(r"[^\W_]+", each.quote)[0] in lines[each.place.line - 1]
                assert len(sentences(each.quote)) == 1
                checked += 1
    assert checked > 900
