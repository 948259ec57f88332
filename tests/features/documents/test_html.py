import re
from contextlib import suppress

import pytest
from features.documents.outlines import facts, outline, unread, words_by_line
from hypothesis import given
from hypothesis import strategies as st
from shared_data import shared

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Unreadable
from kgguard._features.documents.readers import html


def read(text):
    return html.read(text.encode())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<title>Keys</title><h2>Scope</h2>All", ["title: Keys", "## Scope", "All"]),
        ("<title>Keys</title><header><h1>Keys</h1>Log in</header>", ["# Keys"]),
        ("<h2><button>Old</button><a class=headerlink>¶</a></h2>", ["## Old"]),
        ("<p>one\n  two<br>three<br><br>four", ["one two\nthree", "four"]),
        ("10<sup>6</sup> un<b>safe</b> <q>x</q>", ["10^6 unsafe “x”"]),
        ("<style>.a{vertical-align:super}</style>10<span class=a>6</span>", ["10^6"]),
        ("<ul><li>Never</li><ul><li>share</ul><li>Rest</ul>", [["Never", ["share"]], ["Rest"]]),
        (
            "<li><input type=checkbox> a<li><input type=checkbox checked>b",
            [[False, "a"], [True, "b"]],
        ),
        ("<form><p><input type=checkbox><label>Done</label></form>", [[False, "Done"]]),
        ("<dl><dt>A<dt>B<dd>one<dd>two<dt>C<dd>x</dl>", [{"A, B": ["one", "two"]}, {"C": ["x"]}]),
        ("<div class=admonition><p class=admonition-title>Old<p>x</div>", [{"Old": ["x"]}]),
        ("<article><header>By Ada</header><footer>Void</footer></article>", ["By Ada", "Void"]),
        ("<table><tr><td>Menu<td><h1>Keys</h1>Rotate.</table>", ["Menu", "# Keys", "Rotate."]),
    ],
)
def test_structure_is_kept(text, expected):
    assert outline(read(text)) == expected


def test_a_table_keeps_its_headers_spans_caption_and_lists():
    (table,) = read(
        "<table><caption>Keys</caption><thead><tr><td colspan=2>H<tbody>\n"
        "<tr><th rowspan=9>A<td><ul><li>x</ul>\n<tr><td><img alt=No></table>"
    )
    assert outline([table]) == [(["H"], ["A", [["x"]]], ["No"])]
    assert (table.caption, [row.place.line for row in table.rows]) == ("Keys", [1, 2, 3])
    firsts = [row.cells[0] for row in table.rows]
    assert [(each.header, each.rows, each.columns) for each in firsts] == [
        *((True, 1, 2), (True, 2, 1), (False, 1, 1))
    ]


def test_a_hidden_row_or_cell_is_left_out_as_a_browser_does():
    blocks = read(
        "<table><tr><th>A<th hidden>secret<th>B<tr hidden><td>secret"
        "<tr><td style='visibility:hidden'>secret<td>b</table>"
    )
    assert outline(blocks) == [(["A", "B"], ["", "b"])]
    assert unread(blocks) == [("hidden text", 1, "")] * 3


HIDING = [
    *("display:none", "DISPLAY : None !important", "display:/**/none", "visibility:hidden"),
    *("opacity:0", "font-size:0", "position:absolute;left:-9999px", "text-indent:-100em"),
    *("height:0;overflow:hidden", "clip:rect(0,0,0,0)", "color:transparent", "color:#fff"),
    *("color:#fefefe", "color:#111;background:#000"),
    *("color:red;background:#f00", "transform:scale(0)", "text-decoration:line-through"),
]


@pytest.mark.parametrize(
    "hidden",
    [
        *(f"<{tag}>secret</{tag}>" for tag in ("script", "noscript", "template", "del", "s")),
        *(f"<{tag}>secret</{tag}>" for tag in ("nav", "header", "footer", "button", "textarea")),
        *(f"<div {each}>secret</div>" for each in ("hidden", "aria-hidden=true", "class=sr-only")),
        *(f"<div style='{each}'><b>secret</b></div>" for each in HIDING),
        *(f"<style>div>.a{{{each}}}</style><div><p class=a>secret</div>" for each in HIDING),
        "<style>@media screen{div{.a{display:none}}}</style><div><p class=a>secret</div>",
        "<style>#a{display:none}p.a{display:block}</style><p id=a class=a>secret</p>",
        *("<!-- secret -->", "<ul role=navigation><li>secret</ul>", "<dialog>secret</dialog>"),
        "<a href=#main>Skip to main secret</a>",
        *("<pre><span hidden>secret</span></pre>", "<h2 hidden>secret</h2>"),
        *(
            "<dl><dt hidden>secret<dd hidden>secret</dl>",
            "<details><summary hidden>secret</details>",
        ),
    ],
)
def test_what_a_reader_would_not_see_is_listed_but_never_given(hidden):
    blocks = read(f"<p>Before</p>\n{hidden}\n<p>After</p>")
    assert "secret" not in repr(blocks)
    assert outline(blocks) == ["Before", "After"]
    assert {line for _, line, _ in unread(blocks)} == {2}


@pytest.mark.parametrize(
    "css",
    [
        *("p{display:none}p.a{display:block}", "@media print{p{display:none}}", "p{opacity:.5}"),
        *("p::after{display:none}", "p:hover{display:none}", "p:unknown{display:none}"),
        *("body{background:#000}p{color:#fff}", "@media (max-width:600px){p{display:none}}"),
    ],
)
def test_a_rule_that_does_not_hide_text_on_a_desktop_loses_none(css):
    assert outline(read(f"<style>{css}</style><p class=a>Shown")) == ["Shown"]


def test_preformatted_text_is_listed_with_its_text():
    assert unread(read("\n<pre>a\n  b</pre>")) == [("a code block", 2, "a\n  b")]


def test_a_footnote_is_given_at_its_mark_and_not_as_a_power():
    (got,) = read("<p>10<sup><a href=#fn1>1</a></sup> days<ol><li id=fn1>Working days.</ol>")
    assert (got.text, got.notes) == ("10 days", ((2, "Working days."),))


@pytest.mark.parametrize(
    "data",
    [
        *("<p>é€".encode(each) for each in ("utf-8", "utf-8-sig", "utf-16")),
        "<meta charset=windows-1252><p>é€".encode("cp1252"),
        b'<meta http-equiv=Content-Type content="text/html; charset=iso-8859-15">\xe9\xa4',
    ],
)
def test_the_declared_encoding_is_honoured(data):
    assert outline(html.read(data)) == ["é€"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"%PDF-1.7\n", "not HTML"),
        (b"PK\x03\x04", "not HTML"),
        (b"\x89PNG\r\n\x1a\n\0", "not HTML"),
        (b"<p>caf\xe9 au lait", "not valid utf-8"),
        (b"<div>" * 5000, "nested"),
        (b"<ul><li>" * (limits.DEPTH + 1), "nested"),
        (b"<table><tr><th>a<td>" * 1000, "nested"),
        (b"<pre>" + b"<span>" * 5000, "nested"),
        (b"<style>" + b"a{" * 5000, "nested"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(data, cause):
    with pytest.raises(Unreadable, match=cause):
        html.read(data)


def test_real_pages_are_read_without_their_hidden_nodes_or_templates():
    blocks = html.read(shared("data/documents/office/hidden-nodes.html").read_bytes())
    assert unread(blocks) == [("hidden text", 19, ""), ("hidden text", 25, "")]
    blocks = html.read(shared("data/documents/office/index.html").read_bytes())
    assert outline(blocks)[0].startswith("# FedRAMP Tailored for Low-Impact")
    assert "{{" not in repr(blocks)


PIECES = [
    *("@ ", "\n", "\r\n", "<p>@\n@", "<h2>@</h2>", "<b\nid=x>@</b\n> @ ", "<br>", "@&#10;@ "),
    *("<ul><li>@\n<li>@<ul>\n<li>@</ul></ul>", "<!-- secret\n-->", "<script>\nsecret</script>"),
    *("<div hidden>\n<p>secret\n</div>", "<dl><dt>@\n<dd>@</dl>", "<blockquote>\n@</blockquote>"),
    *("<table>\n<tr><th>@<th>@\n<tr><td>\n@<td hidden>secret\n<td>@</table>", "{% x\n%} "),
]


@given(st.lists(st.sampled_from(PIECES)))
def test_every_visible_word_comes_out_once_in_order_on_its_line(pieces):
    numbers = iter(range(10_000))
    text = re.sub("@", lambda _: f"Word{next(numbers)}", "".join(pieces))
    blocks = read(text)
    assert words_by_line(blocks) == words_by_line(text)
    assert "secret" not in repr(blocks)


TAGS = "p a b li ul dd dt table tr td caption pre sup svg math select style title details head h1"
FRAGMENTS = [
    *(f"<{slash}{tag}>" for tag in TAGS.split() for slash in ("", "/")),
    *("<td rowspan=0 colspan=x>", "<p style='color:rgb(;'>", "a{color:#ff}", "<frameset>", "&#0;"),
    *("<a class=footnote-ref href=#n>", "<p id=n>", "<meta charset=utf-16>", "x", "\n", "{", "<"),
]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join).map(str.encode) | st.binary())
def test_any_bytes_are_read_or_refused(data):
    with suppress(Unreadable):
        assert isinstance(html.read(data), list)


def test_a_link_to_a_footnote_keeps_its_words():
    blocks = read("<p><a class=footnote-ref href=#n>Not</a> free<p id=n>Until May.")
    assert outline(blocks) == ["Not free", "Until May."]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Do|Never;Lock up|Share keys", ["Do: Lock up; Never: Share keys"]),
        ("項目|保存期間;ログ|90日", ["項目: ログ; 保存期間: 90日"]),
        ("Role|May not;Owner|Merge", ["Role: Owner; May not: Merge"]),
        ("Who|Must never;Owner|Merge", ["Who: Owner; Must never: Merge"]),
        ("Team|2024|2025;Ops|3|40", ["Team: Ops; 2024: 3; 2025: 40"]),
        ("Owner|Security team;Next review|May", ["Owner: Security team", "Next review: May"]),
        ("Customer|Acme;Supplier|Bolt", ["Customer: Acme", "Supplier: Bolt"]),
        ("作成者|山田;承認者|佐藤", ["作成者: 山田", "承認者: 佐藤"]),
        ("Encryption|Yes;Backups|No", ["Encryption: Yes", "Backups: No"]),
        ("RTO|4 hours;RPO|none", ["RTO: 4 hours", "RPO: none"]),
        (
            "Owner|Dana|Status|Draft;Reviewer|Lee|Version|2",
            ["Owner | Dana | Status | Draft", "Reviewer | Lee | Version | 2"],
        ),
    ],
)
def test_an_unmarked_first_row_is_the_header_unless_the_table_is_a_form(rows, expected):
    page = "<table><tr><td>" + rows.replace(";", "<tr><td>").replace("|", "<td>")
    assert facts(read(page)) == expected


def test_unmarked_headers_may_have_a_title_and_groups():
    page = (
        "<table><tr><td colspan=3>Logs<tr><td rowspan=2>System<td colspan=2>Kept"
        "<tr><td>Hot<td>Cold<tr><td>Mail<td>30 days<td>7 years"
    )
    assert facts(read(page)) == ["Logs › System: Mail; Kept / Hot: 30 days; Kept / Cold: 7 years"]


def test_a_phonetic_guide_is_listed_and_a_style_sheet_is_not():
    blocks = read("<style>p{}</style><ruby>削除<rp>(</rp><rt>さくじょ</rt><rp>)</rp></ruby>する")
    assert (outline(blocks), unread(blocks)) == (["削除する"], [("a phonetic guide", 1, "")])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_nul_character_is_refused_and_the_nul_bytes_of_utf_16_are_not(encoding):
    assert outline(html.read("<p>aĀb".encode(encoding))) == ["aĀb"]
    with pytest.raises(Unreadable, match="another format"):
        html.read("<p>a\0b".encode(encoding))
