import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shared_data import ROOT, shared

from kgguard._policy.atomicity import sentences

PIECES = [
    *".!?…。\n\"'()「」`-,\u200b\ud800",
    " ",
    " ",
    ". ",
    "The",
    "it",
    "Dr",
    "3",
    "runs",
    "東京",
]
TEXTS = st.text(st.characters()) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def misjudged(cases):
    return [
        row["fact"]
        for row in cases
        if (len(sentences(row["fact"])) > 1) != (row["kind"] == "several")
    ]


def test_the_gate_cases_are_counted_right():
    kinds = ("one", "harmless", "several")
    cases = [row for row in rows(shared("cases/gate.jsonl")) if row["kind"] in kinds]
    assert cases
    assert misjudged(cases) == []


def test_abbreviations_code_and_other_scripts_are_counted_right():
    # In form this is "stored in the U.S. East region is…", which is one sentence and commoner.
    known = ["We ship to the U.K. Delivery takes three days."]
    assert misjudged(rows(ROOT / "tests/cases/sentences-development.jsonl")) == known


def test_technical_prose_is_almost_never_split():
    lines = shared("data/prose.txt").read_text("utf-8").splitlines()
    assert sum(len(sentences(line)) > 1 for line in lines) <= len(lines) * 0.002


def test_a_document_splits_at_headings_bullets_and_stops_but_not_at_wrapped_lines():
    wrapped = "The billing service keeps every invoice that it has ever issued in\nPostgreSQL."
    assert sentences(f"# Billing\n\n{wrapped} It is old.\n- Ada owns it\n- Bo runs it\n") == [
        "# Billing",
        wrapped,
        "It is old.",
        "- Ada owns it",
        "- Bo runs it",
    ]


def test_quoting_a_whole_text_does_not_make_it_one_sentence():
    assert len(sentences('"Backups run nightly. They are kept for a month."')) == 2


def test_blank_text_has_no_sentences():
    assert sentences(" \n\t") == []


@pytest.mark.parametrize(
    "unit", [".", "a.", " (", ' "a. ', "\n", "://", "`", "@a", "A. ", "\u200b"]
)
def test_a_long_run_of_one_pattern_loses_no_text(unit):
    text = f"Go. {unit * 20_000} end"
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())


@given(TEXTS)
def test_sentences_are_stripped_slices_that_cover_the_text_in_order(text):
    rest = text
    for sentence in sentences(text):
        assert sentence
        assert sentence == sentence.strip()
        assert rest.lstrip().startswith(sentence)
        rest = rest.lstrip().removeprefix(sentence)
    assert not rest.strip()
