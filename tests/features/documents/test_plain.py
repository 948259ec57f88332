import subprocess
import sys

import pytest
from features.documents.outlines import facts, outline, words_by_line
from hypothesis import given
from hypothesis import strategies as st

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Paragraph, Place, Unreadable
from kgguard._features.documents.readers.plain import read


@pytest.mark.parametrize(
    "text",
    [
        *("Billing uses Redis", "AWS KMS", "A. Smith owns billing.", "I. e. never.", "p. 12 says"),
        *("3.5 million users pay.", "2.5 GB is the limit.", "(c) 2024 Acme", "-5 is the floor."),
        *("2024. A good year.", "10.0.0.256 Gateway", "#incidents is the channel"),
        *("3. Mai ist der Stichtag.", "１．５倍にする。"),
    ],
)
def test_a_lone_line_is_a_paragraph_with_all_its_characters(text):
    assert read(text) == [Paragraph(text, Place(line=1))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Never:\n- share;\n- delete.", ["Never:", ["share;"], ["delete."]]),
        ("• one\n  wrapped\n  ◦ two\n• three", [["one\nwrapped", ["two"]], ["three"]]),
        ("1. Never:\n- share\n2. Rest", [["Never:", ["share"]], ["Rest"]]),
        ("May:\n- read\nMay not:\n- write", ["May:", ["read"], "May not:", ["write"]]),
        ("- [ ] open\n- [x] done\n☐ later", [[False, "open"], [True, "done"], [False, "later"]]),
        ("Never:\n    Eat here.\n\nRest.", ["Never:", ["Eat here."], "Rest."]),
        ("1. One.\n\n   More.\n\nRest.", [["One.", "More."], "Rest."]),
        (" 9. Nine.\n10. Ten.", [["Nine."], ["Ten."]]),
        ("禁止。\n・撮影\n・録音", ["禁止。", ["撮影"], ["録音"]]),
        ("（１）禁止\n①撮影\n（２）許可", [["（１）", "禁止", ["①", "撮影"]], ["（２）", "許可"]]),
        ("(h) one\n(i) two", [["(h)", "one"], ["(i)", "two"]]),
        (
            "4.1 Never:\n(a) share\n(i) keys\n(b) sleep\n4.1.1 Ever.\n4.2 Rest.",
            [
                [
                    *("4.1", "Never:"),
                    ["(a)", "share", ["(i)", "keys"]],
                    ["(b)", "sleep"],
                    ["4.1.1", "Ever."],
                ],
                ["4.2", "Rest."],
            ],
        ),
    ],
)
def test_items_nest_by_indent_and_by_number(text, expected):
    assert outline(read(text)) == expected


def test_a_number_that_a_wrapped_sentence_ends_on_stays_in_it():
    text = "Tokens last no longer than is set out in clause\n12. They are then revoked."
    assert outline(read(text)) == [text]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Plan\n====\nScope\n-----\nAll.", ["# Plan", "## Scope", "All."]),
        ("## Scope\nAll.", ["## Scope", "All."]),
        ("REJECTED IDEAS\n\nMove.", ["# REJECTED IDEAS", "Move."]),
        ("1. Scope\n\nAll.\n\n2. Rules\n\nNone.", ["# 1. Scope", "All.", "# 2. Rules", "None."]),
        ("1. Stop\n\n2. Start\n\nDone.", [["Stop"], ["Start"], "Done."]),
        ("It ends.\n--------\nNext.", ["It ends.", "Next."]),
    ],
)
def test_only_evident_headings_are_headings(text, expected):
    assert outline(read(text)) == expected


def test_a_short_line_above_text_is_a_possible_heading():
    assert [each.emphasised for each in read("Rejected ideas\n\nMove to Mongo")] == [True, False]


def test_nesting_past_the_limit_is_refused():
    lines = ["  " * depth + "- x" for depth in range(limits.DEPTH + 1)]
    assert read("\n".join(lines[:-1]))
    with pytest.raises(Unreadable, match="nested"):
        read("\n".join(lines))


def test_the_reader_imports_no_parser():
    code = f"import sys, {read.__module__}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert read.__module__ in loaded
    assert {"markdown_it", "turbohtml", "tinycss2"}.isdisjoint(loaded.split())


OPENERS = ["", "", "\n", "- ", "  - ", "    ", "1. ", "2. ", "(a) ", "i. ", "4.2 ", "# ", "---\n"]


@given(st.lists(st.tuples(st.sampled_from(OPENERS), st.sampled_from(["", ".", ":"]))))
def test_every_word_comes_out_once_in_order_on_its_line(lines):
    text = "\n".join(f"{opener}Word{n}{end}" for n, (opener, end) in enumerate(lines))
    assert words_by_line(read(text)) == words_by_line(text)


@given(st.text("aAi1 .()-#=[]x:\n\n\t\xa0\f") | st.text())
def test_any_text_is_read(text):
    assert isinstance(read(text), list)


@pytest.mark.parametrize(
    "text",
    [
        "Do     Never\nLock   Share keys\n       at all\nWalk\nRest   Run",
        "Do     Never\n--     -----\nLock   Share keys at all\nWalk\nRest     Run",
        "Do\tNever\nLock\tShare keys at all\nWalk\t\nRest\tRun",
        "+--+--+\n|Do|Never|\n+--+--+\n|Lock|Share keys at all|\n|Walk||\n|Rest|Run|\n+--+--+",
    ],
)
def test_a_typed_table_keeps_each_value_under_its_header(text):
    expected = ["Do: Lock; Never: Share keys at all", "Do: Walk", "Do: Rest; Never: Run"]
    assert facts(read(text + "\nThat is all.")) == [*expected, "That is all."]


@pytest.mark.parametrize(
    "text", ["Stop now.  Call Ada.\nWait here.  Rest.", "Run a | b.\nOr c | d."]
)
def test_prose_that_happens_to_line_up_is_not_a_table(text):
    assert outline(read(text)) == [text]
