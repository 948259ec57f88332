import re
from contextlib import suppress

import pytest
from features.documents.outlines import facts, outline, unread, words_by_line
from hypothesis import given
from hypothesis import strategies as st
from shared_data import shared

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Table, Unreadable, descendants
from kgguard._features.documents.readers.markdown import read


@pytest.mark.parametrize(
    "matter",
    [
        "---\ntitle: Keys\ntags:\n  - on call\n---\n",
        "---\ntitle: 'Keys'\nbroken: a: b\n...\n",
        '+++\ntitle = "Keys"\n+++\n',
        "name: Keys\nsatisfies:\n  - CC9.9\n---\n",
    ],
)
def test_front_matter_gives_only_a_title_unless_a_heading_repeats_it(matter):
    blocks = read(matter + "Rotate.")
    assert outline(blocks) == ["title: Keys", "Rotate."]
    assert unread(blocks) == [("front matter", 1, "")]
    assert outline(read(matter + "# Keys")) == ["# Keys"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\nNote: read it.\n\nIn Rome.\n\n---\nBern.", ["Note: read it.", "In Rome.", "Bern."]),
        ("---\nNote: read it.\n---\nBern.", ["Note: read it.", "Bern."]),
        ("Status: retired\n---\nBern.", ["## Status: retired", "Bern."]),
        (
            "#Scope\n## Keys {#keys} ##\n#general is busy",
            ["# Scope", "## Keys", "#general is busy"],
        ),
        ("One.\nRejected\n---\nTwo.", ["One.", "## Rejected", "Two."]),
        ("Post it in\n#Incidents today", ["Post it in\n#Incidents today"]),
        ("One.\n\n\\pagebreak\n\n&nbsp;\n\n[TOC]\n\nTwo.", ["One.", "Two."]),
        ("One.\n\n    Indented prose is kept.", ["One.", "Indented prose is kept."]),
    ],
)
def test_text_and_headings_are_told_from_markup(text, expected):
    assert outline(read(text)) == expected


@pytest.mark.parametrize("outer", ["a.", "(a)", "A)", "#.", "10.", "-", "(iv)"])
@pytest.mark.parametrize("indent", ["  ", "    ", "\t", "\n  ", "\n    ", "\n        "])
def test_clauses_nest_by_indent(outer, indent):
    text = f"{outer} Never\n{indent}i. share\n{indent}ii. sell\n\n{outer} Rest"
    assert outline(read(text)) == [["Never", ["share"], ["sell"]], ["Rest"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. Never:\n- share\n2. Rest", [["Never:", ["share"]], ["Rest"]]),
        ("(a) one\n(i) two\n(b) three", [["one", ["two"]], ["three"]]),
        ("(h) one\n(i) two", [["one"], ["two"]]),
        ("- read\nNever:\n- write", [["read"], "Never:", ["write"]]),
        ("Never:\n    - write", ["Never:", ["write"]]),
        (
            "4.1 Never:\n\n4.1.1 Share.\n\n4.2 Rest.",
            [["4.1 Never:", ["4.1.1 Share."]], ["4.2 Rest."]],
        ),
        ("- [ ] open\n- [x] **done**", [[False, "open"], [True, "done"]]),
        ("- [ ] Yes [x] No", [["[ ] Yes [x] No"]]),
        ("- ![x](no.png) Share keys", [["(x) Share keys"]]),
        ("No longer true:\n\n> One.\n>\n> Two.", ["No longer true:", ["One."], ["Two."]]),
        ("Term\n: One\n: Two\n\nRest", [{"Term": ["One", "Two"]}, "Rest"]),
    ],
)
def test_what_governs_an_item_is_kept(text, expected):
    assert outline(read(text)) == expected


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ('!!! check "Exceptions"\n\n    Body.', "Exceptions"),
        ("!!! warning\nBody.", "Warning"),
        ("!!! Never do this\n    Body.", "Never do this"),
        ('!!! note Not in "prod" yet\n    Body.', 'Not in "prod" yet'),
        ("???+ note inline end\n  Body.", "Note"),
        ('=== "Linux"\n    Body.', "Linux"),
        (":::tip[Old way]\nBody.\n:::", "Old way"),
        ("::: {.danger}\nBody.\n:::", "Danger"),
        ("> [!WARNING]\n> Body.", "Warning"),
        ("{% warning %}\n\nBody.\n\n{% endwarning %}", "Warning"),
        ("<details>\n<summary>Old</summary>\n\nBody.\n\n</details>", "Old"),
    ],
)
def test_an_admonition_governs_only_its_content(text, title):
    assert outline(read(text + "\n\nRest.")) == [{title: ["Body."]}, "Rest."]


@pytest.mark.parametrize(
    "text",
    [
        *("2*3*4 and a*b*c", "(a+b)*(c+d)*2", "2**8 or 2**9", "snake_case_name and __init__"),
        *("/var/*/log/*", '"*.a.com" and "*.b.com"', "arn:aws:s3:*:*:logs", "Run `a *b* <i>`."),
        *("Mail <name> at <insert address here>.", "Set <title> and {env=prod}.", "`<!-- x -->`"),
        *("Keep {{ days }} days.", "A. Smith owns billing.", "I. e. never.", "See clause\n12. Go."),
    ],
)
def test_characters_that_are_not_markup_are_kept(text):
    assert outline(read(text)) == [text]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10<sup>6</sup> of H<sub>2</sub>O", "10^6 of H₂O"),
        ('The [guide]({{ site }}/g){:target="_blank" } *says* so', "The guide says so"),
        ("**System/** and **Note:** x", "System/ and Note: x"),
        ("Last {% if a %}8{% else %}12{% endif %} hours", "Last [8 / 12] hours"),
        ("Use {% data variables.name %} now", "Use {{ data variables.name }} now"),
        ('A {{< term text="pod" >}} runs', "A pod runs"),
    ],
)
def test_inline_markup_keeps_its_meaning(text, expected):
    assert outline(read(text)) == [expected]


@pytest.mark.parametrize(
    "hidden",
    [
        *("~~secret~~", "<del>secret</del>", "<!-- secret -->", "<!-- a\n\n# secret\n\n-->"),
        *("\n[//]: # (a\nsecret)", "\n\n[note]: secret\n\n", "{% comment %}secret{% endcomment %}"),
        *("<script>\n\nsecret\n\n</script>", '<span style="display:none">secret</span>'),
        *("\n\n<div hidden>\n\n- secret\n\n</div>\n\n", "\n\nsecret\n{: .hidden}\n\n"),
        *("[secret](x){.hidden}", "{# secret #}", "{--secret--}", "\n\n[^1]: secret\n\n"),
        "\n{% if draft %}\nsecret\n{% else %}\n{% if a %}secret{% endif %}\n{% endif %}\n",
    ],
)
def test_hidden_text_is_listed_but_never_given(hidden):
    blocks = read(f"Before {hidden}\nafter")
    assert "secret" not in repr(blocks)
    assert " ".join(outline(blocks)).split() == ["Before", "after"]
    assert unread(blocks)


def test_an_unclosed_comment_hides_the_rest_and_says_so():
    blocks = read("Shown.\n\nAlso <!-- secret\n\nsecret")
    assert outline(blocks) == ["Shown.", "Also"]
    assert unread(blocks) == [("a comment that is never closed, and all that follows it", 3, "")]


def test_code_is_listed_with_its_text_and_an_image_without():
    blocks = read("```\n<!-- a -->\n{% b %}\n```\n\n    rm -rf /tmp/x\n\n![Chart](c.png)")
    assert outline(blocks) == []
    assert unread(blocks) == [
        ("a code block", 1, "<!-- a -->\n{% b %}"),
        ("a code block", 6, "rm -rf /tmp/x"),
        ("an image", 8, ""),
    ]


def test_a_footnote_is_given_at_its_mark():
    first, second = read("Free[^a] for all.\n\n[^a]: Until\n    May.\n\nNext.")
    assert (first.text, first.notes) == ("Free for all.", ((4, "Until May."),))
    assert second.place.line == 6


def test_a_paragraph_is_emphasised_only_if_all_of_it_is():
    assert [each.emphasised for each in read("**Never**:\n\n*Not* all")] == [True, False]


def test_a_pipe_table_keeps_every_cell():
    (table,) = read("| A | B |\n|-|:-:|\n| `x|y` | ![no](n.png) |\n| 1 | 2 | 3 |\n\nTable: Keys")
    assert outline([table]) == [(["A", "B"], ["`x|y`", "no"], ["1", "2", "3"])]
    assert [(row.place.line, row.cells[0].header) for row in table.rows] == [
        *((1, True), (3, False), (4, False))
    ]
    assert table.caption == "Keys"


GRID = """\
+------+-----+
| A    | B   |
+======+=====+
| 日本 | - p |
| two  +-----+
|      | q   |
+------+-----+
| wide       |
+------+-----+
"""


def test_a_grid_table_has_cells_of_many_lines_and_merged_cells():
    (table,) = read(GRID)
    assert outline([table]) == [(["A", "B"], ["日本 two", [["p"]]], ["q"], ["wide"])]
    firsts = [row.cells[0] for row in table.rows]
    assert [(each.header, each.rows, each.columns) for each in firsts] == [
        *((True, 1, 1), (False, 2, 1), (False, 1, 1), (False, 1, 2))
    ]


def test_a_simple_table_is_split_at_its_dashes():
    assert outline(read("Kind   Days\n-----  ----\nLogs   30")) == [
        (["Kind", "Days"], ["Logs", "30"])
    ]


@pytest.mark.parametrize("opener", ["> ", "- ", "1. ", "<div>", "::: note\n", "<details>"])
def test_nesting_past_the_limit_is_refused(opener):
    assert "Deep" in repr(read(opener * (limits.DEPTH - 1) + "Deep"))
    with pytest.raises(Unreadable, match="nested"):
        read(opener * 1000 + "Deep")


@pytest.mark.parametrize("folder", ["policies", "runbooks", "terms"])
def test_every_line_of_a_real_document_that_opens_with_a_word_is_cited(folder):
    for path in shared(f"data/documents/{folder}").glob("*.md"):
        text = path.read_text()
        blocks = list(descendants(read(text)))
        cited = {each.place.line for each in blocks if hasattr(each, "place")}
        cited |= {place.line for each in blocks for _, place in getattr(each, "later", ())}
        captions = {each.caption for each in blocks if isinstance(each, Table)}
        lines = text.split("\n")
        body = lines.index("---", 1) if "---" in lines[1:30] else 0
        for number, line in enumerate(lines[body:], body + 1):
            if re.match(r"[\s*#-]*\w", line) and line.strip() not in captions:
                assert number in cited, (path.name, number)
        assert "a code block" not in {why for why, _, _ in unread(blocks)}


PIECES = [
    *("@", "@\n@", "# @", "- @\n  @\n  - @", "a. @\n\n    i. @", "> @\n> @", "10. @", "@\n: @"),
    *("[@\n@](x\n'secret') `@` @", "**@\n@** ~~secret\nsecret~~ @", "@ <!-- secret\n\n--> @"),
    *("| @ | @ |\n|-|-|\n| @ | @ |", '!!! note "@"\n    @', "<div\nid=x>@\n@</div>", "@<br>\n@"),
    *("@ <span\nhidden>secret\nsecret</span> @", "{% x %}\n@", "@ &#10; @"),
]


@given(st.lists(st.sampled_from(PIECES)))
def test_every_visible_word_comes_out_once_in_order_on_its_line(pieces):
    numbers = iter(range(10_000))
    text = re.sub("@", lambda _: f"Word{next(numbers)}", "\n\n".join(pieces))
    blocks = read(text)
    assert words_by_line(blocks) == words_by_line(text)
    assert "secret" not in repr(blocks)


FRAGMENTS = [
    *"\n\n\n \t>|*_`[]()<:#-+=\\\0\r\xa0a",
    *("    ", "- ", "1. ", "a. ", "4.2 A ", "---", "+--+", "|-|", "```", "<!--", "-->", ":::"),
    *("!!! a", "[^1]", "[^1]: ", "{% if %}", "{{", "{:x}", "<td>", "</p>", "[!A]", ": ", "title: "),
]


@given(st.lists(st.sampled_from(FRAGMENTS + PIECES)).map("".join) | st.text())
def test_any_text_is_read_or_refused(text):
    with suppress(Unreadable):
        assert isinstance(read(text), list)


def test_text_on_the_fence_of_an_empty_code_block_is_listed():
    assert unread(read("```rm -rf x")) == [("a code block", 1, "rm -rf x")]


def test_a_japanese_list_keeps_its_lead_in_and_a_german_date_its_day():
    assert facts(read("次を禁止する。\n・撮影する。"))[-1] == "次を禁止する。 › 撮影する。"
    assert facts(read("3. Mai ist der Stichtag.")) == ["3. Mai ist der Stichtag."]
