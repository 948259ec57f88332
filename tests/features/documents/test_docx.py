"""The Word reader gives what a reader of the page would see, and lists what it leaves out."""

import struct
from contextlib import suppress

import pytest
from features.documents.outlines import facts
from features.documents.word_files import (
    BOLD,
    MAIN,
    abstract,
    cell,
    document,
    item,
    level,
    listed,
    long_document,
    num,
    paragraph,
    parts,
    row,
    run,
    setting,
    style,
    table,
    zipped,
)
from hypothesis import given
from hypothesis import strategies as st
from shared_data import shared

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    Box,
    Heading,
    Item,
    Paragraph,
    Place,
    Table,
    Unread,
    Unreadable,
)
from kgguard._features.documents.readers import docx, ooxml
from kgguard._features.documents.readers.docx import parts as streaming

WHITE = setting(color="FFFFFF")
NAVY = '<w:shd w:val="clear" w:fill="1F3864"/>'
DELETED = "text deleted by a tracked change"
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


def read(data):
    return docx.read(data, lambda done, total: None)


def blocks(*body, **others):
    return read(document(*body, **others))


def public(name):
    return read(shared(f"data/documents/office/{name}.docx").read_bytes())


def walk(found):
    for block in found:
        yield block
        if isinstance(block, Item | Box):
            yield from walk(block.blocks)
        elif isinstance(block, Table):
            yield from walk(b for each in block.rows for c in each.cells for b in c.blocks)


def texts(found):
    return [each.text for each in walk(found) if isinstance(each, Heading | Paragraph)]


def unread(found):
    listed = [each for each in walk(found) if isinstance(each, Unread)]
    assert not any(each.text for each in listed)
    return [each.why for each in listed]


def numbers(found):
    return [each.number for each in walk(found) if isinstance(each, Item)]


def outline(found, indent=""):
    """One line for each heading, item, paragraph or table, indented as it is nested."""
    lines = []
    for block in found:
        if isinstance(block, Item):
            first, *rest = block.blocks
            lines += [f"{indent}{block.number or '-'} {first.text}", *outline(rest, indent + "  ")]
        elif isinstance(block, Heading):
            lines.append(f"h{block.level} {block.text}")
        elif not isinstance(block, Unread):
            lines.append(indent + getattr(block, "text", "table"))
    return lines


def headers(*rows, properties="", **others):
    (found,) = blocks(table(*rows, properties=properties), **others)
    return ["".join("H" if c.header else "." for c in each.cells) for each in found.rows]


def mark(kind, inner=""):
    return f'<w:r><w:fldChar w:fldCharType="{kind}">{inner}</w:fldChar></w:r>'


def begin(instruction):
    return mark("begin") + f"<w:r><w:instrText>{instruction}</w:instrText></w:r>" + mark("separate")


def control(settings, content):
    return f"<w:sdt><w:sdtPr>{settings}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"


def text_box(content, fill=""):
    inner = f"<w:txbxContent>{content}</w:txbxContent>"
    return (
        '<w:r><mc:AlternateContent><mc:Choice Requires="wps"><w:drawing><wp:anchor><wps:wsp>'
        f"<wps:spPr>{fill}</wps:spPr><wps:txbx>{inner}</wps:txbx></wps:wsp></wp:anchor></w:drawing>"
        f"</mc:Choice><mc:Fallback><w:pict><v:shape><v:textbox>{inner}</v:textbox></v:shape>"
        "</w:pict></mc:Fallback></mc:AlternateContent></w:r>"
    )


def test_headings_are_found_by_outline_level_through_styles_in_any_language():
    styles = (
        style("berschrift2", name="heading 2")
        + style("Eigen", setting(basedOn="berschrift2"))
        + style("Plain", setting(basedOn="Heading1") + f"<w:pPr>{setting(outlineLvl=9)}</w:pPr>")
        + style("Loop", setting(basedOn="Loop"))
    )
    found = blocks(
        paragraph("Policy", style="Title"),
        paragraph("Zweck", style="Eigen"),
        paragraph(),
        paragraph("Direct", properties=setting(outlineLvl=2)),
        paragraph("Body", style="Plain"),
        paragraph(run("Bold", BOLD), ".", style="Loop"),
        styles=styles,
    )
    assert found == [
        Heading("Policy", 0, Place(paragraph=1)),
        Heading("Zweck", 2, Place(paragraph=2)),
        Heading("Direct", 3, Place(paragraph=4)),
        Paragraph("Body", Place(paragraph=5)),
        Paragraph("Bold.", Place(paragraph=6), emphasised=True),
    ]


def test_a_title_keeps_both_its_lines_and_a_byline_does_not_replace_it():
    found = blocks(
        paragraph("Rejected", style="Title"),
        paragraph("ideas", style="Title"),
        paragraph("Ada", style="Author"),
        styles=style("Author", setting(basedOn="Title")),
    )
    assert outline(found) == ["h0 Rejected ideas", "Ada"]


def test_clauses_have_their_displayed_numbers_and_nest():
    found = blocks(*(item("x", level=n) for n in (0, 1, 2, 3, 3, 2, 1, 2, 0, 1)))
    assert [line.removesuffix(" x") for line in outline(found)] == [
        *("1.", "  1.1", "    (a)", "      (i)", "      (ii)", "    (b)"),
        *("  1.2", "    (a)", "2.", "  2.1"),
    ]


def test_lists_share_a_count_until_one_overrides_its_start():
    restart = f'<w:lvlOverride w:ilvl="0">{setting(startOverride=7)}</w:lvlOverride>'
    found = blocks(
        *(item("x", key) for key in (1, 3, 4, 4)), numbering=num(3, 1) + num(4, 1, restart)
    )
    assert numbers(found) == ["1.", "2.", "7.", "8."]


def test_a_level_can_be_legal_and_can_go_on_without_restarting():
    levels = (
        level(0, "upperRoman", "%1"),
        level(1, "decimal", "%1.%2", setting(lvlRestart=0, isLgl=1)),
    )
    found = blocks(
        *(item("x", 3, n) for n in (0, 1, 0, 1)), numbering=abstract(3, *levels) + num(3, 3)
    )
    assert numbers(found) == ["I", "1.1", "II", "2.2"]


@pytest.mark.parametrize(
    ("form", "start", "shown"),
    [
        ("upperLetter", 28, "BB"),
        ("lowerRoman", 49, "xlix"),
        ("decimalZero", 3, "03"),
        ("ordinal", 112, "112th"),
        ("lowerLetter", 3, "c"),
        ("russianLower", 2, "б"),
        ("chineseCounting", 21, "二十一"),
        ("chineseCounting", 10, "十"),
    ],
)
def test_a_number_is_written_in_its_format(form, start, shown):
    numbering = abstract(3, level(0, form, "%1", start=start)) + num(3, 3)
    assert numbers(blocks(item("x", 3), numbering=numbering)) == [shown]


def test_a_number_in_an_unknown_format_is_given_in_digits_and_listed():
    found = blocks(item("x", 3), numbering=abstract(3, level(0, "thaiCounting", "%1")) + num(3, 3))
    assert numbers(found) == ["1"]
    assert "digits" in unread(found)[0]


def test_headings_are_numbered_through_styles_and_list_styles():
    numbered = f"<w:pPr><w:numPr>{setting(numId=3)}</w:numPr></w:pPr>"
    found = blocks(
        paragraph("Scope", style="A"),
        paragraph("Staff", style="B"),
        paragraph("Annex", style="A", properties=listed(0)),
        styles=style("A", setting(basedOn="Heading1") + numbered)
        + style("B", setting(basedOn="Heading2") + numbered)
        + style("List", f"<w:pPr>{listed(4)}</w:pPr>", kind="numbering"),
        numbering=abstract(3, setting(numStyleLink="List"))
        + abstract(4, level(0, "decimal", "%1"), level(1, "decimal", "%1.%2", setting(pStyle="B")))
        + num(3, 3)
        + num(4, 4),
    )
    assert outline(found) == ["h1 1 Scope", "h2 1.1 Staff", "h1 Annex"]


def test_a_whole_clause_in_a_heading_style_is_read_and_its_sibling_does_not_govern_it():
    def clause(text, n):
        return paragraph(text, style=f"Heading{n + 1}", properties=listed(1, n))

    found = blocks(
        clause("Payment", 0),
        clause("Exceptions", 1),
        clause("The buyer pays within 30 days.", 1),
        clause("The buyer pays in euros only.", 1),
        clause("The buyer must not:", 1),
        clause("set off debts;", 2),
    )
    assert outline(found) == [
        "h1 1. Payment",
        "h2 1.1 Exceptions",
        "h2 1.2",
        "- The buyer pays within 30 days.",
        "h2 1.3",
        "- The buyer pays in euros only.",
        "h2 1.4 The buyer must not:",
        "(a) set off debts;",
    ]


def test_bullets_belong_to_the_clause_that_introduces_them_however_they_are_indented():
    found = blocks(
        item("Rules"),
        item("Staff must not:", level=1),
        item("share keys", 2),
        paragraph(run("draft", "<w:vanish/>")),
        item("skip reviews", 2),
        item("Staff may rest.", level=1),
    )
    assert outline(found) == [
        "1. Rules",
        "  1.1 Staff must not:",
        "    - share keys",
        "    - skip reviews",
        "  1.2 Staff may rest.",
    ]


def test_an_indented_paragraph_or_an_introduced_table_continues_its_item():
    found = blocks(
        item("One"),
        item("Inner", level=1),
        paragraph("More of one:", properties='<w:ind w:left="720"/>'),
        table(row("a")),
        paragraph("After"),
    )
    assert outline(found) == ["1. One", "  1.1 Inner", "  More of one:", "  table", "After"]


def test_a_bold_numbered_line_governs_its_text_but_the_last_of_a_bold_list_does_not():
    rejected, agreed = item(run("Rejected", BOLD)), item(run("Agreed", BOLD))
    text = paragraph("Text")
    assert outline(blocks(rejected, text, agreed)) == ["1. Rejected", "  Text", "2. Agreed"]
    assert outline(blocks(rejected, agreed, text)) == ["1. Rejected", "2. Agreed", "Text"]


def test_typed_numbers_and_bullets_make_lists_and_quantities_do_not():
    lines = ["1.\tNever:", "(a) copy", "(i) keys", "(b) print", "2.\tAlso:", "• lock"]
    plain = ["1.5 GB is free", "- 5 degrees", "A. Smith signs", "● Yes ○ No"]
    assert outline(blocks(*map(paragraph, lines + plain))) == [
        *("1. Never:", "  (a) copy", "    (i) keys", "  (b) print", "2. Also:", "  - lock"),
        *plain,
    ]


def test_merged_and_skipped_cells_keep_their_columns():
    (found,) = blocks(
        table(
            row(cell("a", setting(vMerge="restart")), cell("b", setting(gridSpan=2))),
            row(cell("covered", "<w:vMerge/>"), "c", ""),
            row(
                cell("d", setting(hMerge="restart")),
                cell("", "<w:hMerge/>"),
                properties=setting(gridBefore=1),
            ),
        )
    )
    assert [[(texts(c.blocks), c.rows, c.columns) for c in r.cells] for r in found.rows] == [
        [(["a"], 2, 1), (["b"], 1, 2)],
        [(["c"], 1, 1), ([], 1, 1)],
        [([], 1, 1), (["d"], 1, 2)],
    ]
    assert unread([found]) == ["text covered by a merged cell"]
    assert found.rows[1].place == Place(paragraph=1, row=2)


def test_a_nested_table_stays_in_its_cell_and_an_automatic_row_number_is_text():
    (found,) = blocks(table(row(item(""), table(row("inner")) + paragraph())))
    number, outer = found.rows[0].cells
    assert texts(number.blocks) == ["1."]
    assert outline(outer.blocks) == ["table"]
    assert texts(outer.blocks) == ["inner"]


def test_a_first_row_is_a_header_when_it_is_marked_bold_or_shaded():
    body = row("Billing", "Ada"), row("Search", "Bo")
    for first in (
        row("System", "Owner", properties="<w:tblHeader/>"),
        row(run("System", BOLD), run("Owner", BOLD)),
        row(cell("System", NAVY), cell("Owner", NAVY)),
    ):
        assert headers(first, *body) == ["HH", "..", ".."]
    look = setting(tblLook="04A0")
    assert headers(row("Name", "Role", "Site"), row("a", "b", "c"), properties=look)[0] == "HHH"
    data = row("Logs", "30 days", "EU"), row("Mail", "7 years", "US")
    assert headers(*data, properties=look)[0] == "..."


def test_grouped_headers_take_two_rows():
    grouped = row(cell(run("Kept", BOLD), setting(gridSpan=2)))
    rows = grouped, row(run("Least", BOLD), run("Most", BOLD)), row("1", "2")
    assert headers(*rows) == ["H", "HH", ".."]


def test_a_table_of_labels_and_values_has_no_header_row():
    look = setting(tblLook="04A0")
    assert headers(row("Owner", "Ada"), row("Site", "Leeds"), properties=look) == ["..", ".."]
    rows = [row(run(a, BOLD), b) for a, b in (("Ref", ""), ("Owner", "Ada"), ("Site", "Leeds"))]
    assert headers(*rows, properties=look) == ["..", "H.", "H."]


def test_a_table_style_gives_the_header_its_fill_so_white_text_there_is_read():
    first = f'<w:tblStylePr w:type="firstRow"><w:tcPr>{NAVY}</w:tcPr></w:tblStylePr>'
    found = blocks(
        table(
            row(run("Owner", WHITE)), row(run("secret", WHITE)), properties=setting(tblStyle="T")
        ),
        styles=style("T", first, kind="table"),
    )
    assert texts(found) == ["Owner"]
    assert found[0].rows[0].cells[0].header


def test_a_caption_goes_to_its_table_unless_it_could_belong_elsewhere():
    grid, caption = table(row("a")), paragraph("Limits", style="Caption")
    picture = paragraph("<w:r><w:drawing/></w:r>")

    def captions(*body):
        return [each.caption for each in blocks(*body) if isinstance(each, Table)]

    assert captions(caption, grid, caption, grid) == ["Limits", "Limits"]
    assert captions(grid, caption) == ["Limits"]
    assert captions(picture, caption, grid) == [""]
    assert texts(blocks(grid, caption, grid)) == ["a", "Limits", "a"]


def test_notes_are_given_at_their_marks_without_their_hidden_text():
    foot, end = (f'<w:r><w:{kind}noteReference w:id="2"/></w:r>' for kind in ("foot", "end"))
    note = paragraph(" Not in EU.", run("draft", "<w:vanish/>"))
    found = blocks(
        paragraph("  Logs  go.", foot, " Keys stay.", end),
        paragraph("Scope", end, style="Heading1"),
        footnotes=f'<w:footnote w:id="2">{note}</w:footnote>',
        endnotes=f'<w:endnote w:id="2">{paragraph("Or not.")}</w:endnote>',
    )
    assert texts(found) == ["Logs go. Keys stay.", "Scope", "Or not."]
    assert found[1].notes == ((8, "Not in EU."), (19, "Or not."))
    assert unread(found) == ["hidden text"]


def test_tracked_changes_are_read_as_accepted():
    gone = listed(1) + "<w:rPr><w:del/></w:rPr>"
    formerly_hidden = "<w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange>"
    found = blocks(
        paragraph("<w:del><w:r><w:delText>Old</w:delText></w:r></w:del>", properties=gone),
        paragraph("Staff must ", f"<w:moveFrom>{run('always ')}</w:moveFrom>", properties=gone),
        paragraph(
            f"<w:ins>{run('not ')}</w:ins><w:moveTo>{run('run', formerly_hidden)}</w:moveTo>",
            properties=listed(1),
        ),
        table(row("kept"), row("dropped", properties="<w:del/>")),
    )
    assert outline(found) == ["1. Staff must not run", "table"]
    assert texts(found)[1:] == ["kept"]
    assert found[0] == Unread(DELETED, Place(paragraph=1))
    assert unread(found) == [DELETED] * 3


CONCEALED = {
    "<w:vanish/>": "hidden text",
    setting(rStyle="Secret"): "hidden text",
    "<w:strike/>": "struck-out text",
    "<w:dstrike/>": "struck-out text",
    setting(sz=2): "text too small to read",
    setting(color="FEFEFE"): "text in the colour of its background",
    setting(highlight="black"): "text in the colour of its background",
    setting(color="1F3864") + NAVY: "text in the colour of its background",
}
SECRET_STYLES = style("Base", "<w:rPr><w:vanish/></w:rPr>", kind="character") + style(
    "Secret", setting(basedOn="Base"), kind="character"
)


@pytest.mark.parametrize(("look", "why"), CONCEALED.items())
def test_concealed_text_is_listed_and_never_given(look, why):
    found = blocks(paragraph("Keep ", run("secret ", look), "logs."), styles=SECRET_STYLES)
    assert (texts(found), unread(found)) == (["Keep logs."], [why])


def test_text_that_only_seems_concealed_is_given():
    shown_mark = f"<w:rPr>{setting(vanish=0)}</w:rPr>"
    found = blocks(
        paragraph(run("a", setting(vanish=0)), style="Hidden", properties=shown_mark),
        paragraph(run("b", WHITE), properties=NAVY),
        table(row(cell(run("c", WHITE), NAVY))),
        paragraph(
            text_box(
                paragraph(run("d", WHITE)), '<a:solidFill><a:srgbClr val="000080"/></a:solidFill>'
            )
        ),
        styles=style("Hidden", "<w:rPr><w:vanish/></w:rPr>"),
    )
    assert (texts(found), unread(found)) == (["a", "b", "c", "d"], [])


def test_a_field_gives_its_result_and_comments_and_placeholders_are_only_listed():
    found = blocks(
        paragraph("See ", begin("REF secret"), "4.2", mark("end")),
        paragraph("Agreed", '<w:r><w:commentReference w:id="1"/></w:r>'),
        paragraph("Keep ", control("<w:showingPlcHdr/>", run("Click here")), " days"),
        control("<w:showingPlcHdr/>", paragraph("Enter text")),
        control(
            "", paragraph(f"<w:hyperlink><w:smartTag>{run('Leeds')}</w:smartTag></w:hyperlink>")
        ),
    )
    assert texts(found) == ["See 4.2", "Agreed", "Keep […] days", "Leeds"]
    assert unread(found) == [
        "a comment",
        *["the placeholder text of an unfilled form field"] * 2,
    ]


def test_contents_pictures_and_running_headers_are_listed_once():
    found = blocks(
        paragraph(begin(r" TOC \o "), "Scope 1"),
        paragraph("Terms ", begin("PAGEREF a"), "2", mark("end")),
        paragraph(mark("end")),
        paragraph("Body", "<w:r><w:drawing/></w:r>"),
        "<w:altChunk/>",
        header=paragraph("Acme"),
        footer=paragraph(),
    )
    assert texts(found) == ["Body"]
    assert unread(found) == [
        *("a table of contents", "a picture or drawing"),
        *("an embedded document", "a running header"),
    ]


def test_checkboxes_give_their_state():
    def modern(state):
        return control(f'<w14:checkbox><w14:checked w14:val="{state}"/></w14:checkbox>', run("x"))

    legacy = mark("begin", "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>")
    found = blocks(
        paragraph(modern(0), " Encrypted"),
        paragraph(legacy, mark("end"), " Tested"),
        paragraph("Signed ", '<w:r><w:sym w:font="Wingdings" w:char="F0A8"/></w:r>'),
        paragraph(modern(0), " Yes ", modern(1), " No"),
    )
    assert [each.ticked for each in found[:3]] == [False, True, False]
    assert texts(found) == ["Encrypted", "Tested", "Signed", "☐ Yes ☒ No"]


def test_a_text_box_is_read_once_and_a_hidden_one_is_not():
    box = text_box(paragraph("Boxed"))
    assert texts(blocks(paragraph("Anchor", box))) == ["Anchor", "Boxed"]
    hidden = blocks(paragraph(box.replace("<wp:anchor>", '<wp:anchor><wp:docPr hidden="1"/>')))
    assert (texts(hidden), unread(hidden)) == ([], ["a hidden drawing"])


UP, DOWN = setting(vertAlign="superscript"), setting(vertAlign="subscript")
ONE, TWO = (f"<m:r><m:t>{text}</m:t></m:r>" for text in ("a+1", "2"))


@pytest.mark.parametrize(
    ("content", "text", "omitted"),
    [
        (("10", run("1", UP), run("2", UP), " CO", run("2", DOWN)), "10^12 CO₂", []),
        (("10", run("6", setting(position=6))), "10^6", []),
        (("<w:r><w:noBreakHyphen/></w:r>", "5 co\xadop<"), "-5 coop<", []),
        (("a", "<w:r><w:tab/></w:r>", "b ", "<w:r><w:br/></w:r>", "c"), "a b\nc", []),
        (('<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>', "5"), "≥5", []),
        (("5 ", run("m", '<w:rFonts w:ascii="Symbol"/>'), "g"), "5 μg", []),
        (
            ("a ", '<w:r><w:sym w:font="Odd" w:char="F021"/></w:r>'),
            "a […]",
            ["a symbol with no known character"],
        ),
        (
            (f"<m:oMath><m:f><m:num>{ONE}</m:num><m:den>{TWO}</m:den></m:f></m:oMath>",),
            "((a+1)/2)",
            [],
        ),
        (
            ("Use ", f"<m:oMath><m:nary><m:e>{TWO}</m:e></m:nary></m:oMath>"),
            "Use […]",
            ["an equation"],
        ),
    ],
)
def test_special_characters_keep_their_meaning(content, text, omitted):
    found = blocks(paragraph(*content))
    assert (texts(found), unread(found)) == ([text], omitted)


def test_strict_ooxml_reads_like_transitional():
    files = parts(paragraph("A", style="Heading1"), item("b"), item("c", level=1))
    strict = "http://purl.oclc.org/ooxml/wordprocessingml/main"
    changed = {
        path: xml.replace(MAIN, strict).replace('left="720"', 'start="36pt"')
        for path, xml in files.items()
    }
    assert read(zipped(changed)) == read(zipped(files))


def test_public_files_keep_their_numbers_notes_and_accepted_changes():
    assert numbers(public("Numbering"))[4:13] == [
        *("1.", "a.", "i.", "1.", "1.1.", "1.1.1.", "NEW-1-FORMAT", "a)", "i)")
    ]
    assert numbers(public("Numbering"))[-3:] == ["α.", "β.", "γ."]
    assert public("footnotes")[0].notes == ((17, "snoska"),)
    assert public("Headers") == [Unread("a running header", Place())]
    assert "March 2009: Apache Tika Release" in texts(public("delins"))
    assert numbers(public("ato-letter"))[-3:] == ["1.", "2.", "3."]


def test_a_long_document_is_read_whole_and_reports_progress():
    calls = []
    found = docx.read(long_document(20), lambda *call: calls.append(call))
    assert 400 * 20 < len(" ".join(texts(found)).split()) < 500 * 20
    assert unread(found) == []
    assert calls == [(n + 1, len(calls)) for n in range(len(calls))]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (OLE + "EncryptedPackage\0".encode("utf-16-le"), "is encrypted"),
        (OLE + "WordDocument\0".encode("utf-16-le"), "old Word file"),
        (b"%PDF-1.7", "a PDF"),
        (b"Just words\n", "plain text"),
        (zipped({"xl/workbook.xml": "<a/>"}), "an Excel file"),
        (zipped({"ppt/presentation.xml": "<a/>"}), "a PowerPoint file"),
        (zipped({"mimetype": "", "content.xml": "<a/>"}), "an OpenDocument file"),
        (document(paragraph("a"))[:-40], "is damaged"),
        (document("<w:p>"), "is damaged"),
        (document("<w:p " + "".join(f'a{n}="" ' for n in range(50_000)) + "/>"), "is damaged"),
        (document("<w:p><w:r><w:t>&undefined;</w:t></w:r></w:p>"), "is damaged"),
        (document(paragraph(mark("begin")), paragraph("swallowed")), "is damaged"),
        (zipped({"word/document.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}), "DTD"),
        (zipped({"word/document.xml": "<!DOCTYPE a []><a/>".encode("utf-16")}), "DTD"),
        (document("<w:tbl><w:tr><w:tc>" * 70 + "</w:tc></w:tr></w:tbl>" * 70), "64 levels deep"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(data, message, capfd):
    with pytest.raises(Unreadable, match=message):
        read(data)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("size", "message"), [(limits.UNPACKED_BYTES + 1, "unpacks to"), (9, "damaged")]
)
def test_a_part_that_is_too_large_or_understates_its_size_is_refused(size, message):
    data = bytearray(zipped({"word/document.xml": "<a>" + " " * 999 + "</a>"}))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, size)
    with pytest.raises(Unreadable, match=message):
        ooxml.open_package(bytes(data), "docx")


def test_masses_of_empty_elements_are_refused(monkeypatch):
    monkeypatch.setattr(streaming, "ELEMENT_NODES", 1_000)
    with pytest.raises(Unreadable, match="1,000 XML nodes"):
        blocks(paragraph("<w:r/>" * 20_000))
    monkeypatch.setitem(streaming.LIMITS, "paragraphs and table cells", 1_000)
    with pytest.raises(Unreadable, match="1,000 paragraphs"):
        blocks("<w:p/>" * 2_000)
    monkeypatch.setitem(ooxml.TAGS, "docx", 1_000)
    with pytest.raises(Unreadable, match="1,000 XML tags"):
        blocks("<w:p/>" * 2_000)


def test_a_table_larger_than_one_element_may_be_is_streamed(monkeypatch):
    monkeypatch.setattr(streaming, "ELEMENT_NODES", 20_000)
    inner = table(*(row(f"r{n}") for n in range(3_000)))
    assert texts(blocks(table(row(inner)))) == [f"r{n}" for n in range(3_000)]


WRAPPERS = ("{}", "<w:ins>{}</w:ins>", "<w:hyperlink>{}</w:hyperlink>", control("", "{}"))
REMOVERS = ("<w:del>{}</w:del>", "<w:moveFrom>{}</w:moveFrom>")
LAYOUTS = (
    *("", setting(pStyle="Heading1"), setting(pStyle="Title"), '<w:ind w:left="720"/>'),
    *(listed(1), listed(1, 2), listed(2), setting(pStyle="Heading2") + listed(1, 1)),
    *("<w:rPr><w:del/></w:rPr>", "<w:rPr><w:vanish/></w:rPr>"),
)


@st.composite
def bodies(draw):
    """The XML of a body, and its visible words."""
    visible = []

    def word():
        look = draw(st.sampled_from(["", BOLD, *CONCEALED]) | st.just(""))
        wrapper = draw(st.sampled_from(WRAPPERS + REMOVERS))
        if look in CONCEALED or wrapper in REMOVERS:
            return wrapper.format(run("secret ", look))
        visible.append(f"word{len(visible)}{draw(st.sampled_from(['', ':', ';']))}")
        return wrapper.format(run(f"{visible[-1]} ", look))

    def some(make, *arguments):
        return [make(*arguments) for _ in range(draw(st.integers(1, 3)))]

    def block(depth):
        kind = draw(st.integers(0, 5)) if depth else 5
        if kind == 0:
            return table(*some(lambda: row(*some(lambda: f"<w:tc>{block(depth - 1)}</w:tc>"))))
        if kind == 1:
            return control("", "".join(some(block, depth - 1)))
        return paragraph(*some(word), properties=draw(st.sampled_from(LAYOUTS)))

    return "".join(some(block, 2) + some(block, 2)), visible


@given(bodies(), st.sampled_from([7, 100, 1 << 15]))
def test_every_visible_word_comes_out_once_in_order_and_no_hidden_word_does(body, chunk):
    xml, visible = body
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "_CHUNK", chunk)
        found = blocks(xml, styles=SECRET_STYLES)
    assert [each for each in " ".join(texts(found)).split() if "word" in each] == visible
    assert "secret" not in repr(found)
    assert bool(unread(found)) == ("secret" in xml)


@given(st.data())
def test_damaged_bytes_only_ever_raise_unreadable(data):
    def damage(content):
        at = data.draw(st.integers(0, len(content)))
        return content[:at] + data.draw(st.binary(max_size=4)) + content[at + 2 :]

    files = parts(item("a"), table(row("b", "c")), paragraph(text_box(paragraph("d"))))
    path = data.draw(st.sampled_from(sorted(files)))
    for each in (damage(zipped(files)), zipped(files | {path: damage(files[path].encode())})):
        with suppress(Unreadable):
            read(each)


def test_a_first_row_with_no_style_is_still_the_header():
    found = blocks(table(row("Allowed", "Forbidden"), row("Laptop", "USB stick")))
    assert facts(found) == ["Allowed: Laptop; Forbidden: USB stick"]


def test_typed_clause_numbers_nest_and_a_quantity_or_a_date_is_not_one():
    lines = (
        "1. Access",
        "1.1 Staff must not:",
        "(a) sell;",
        "2. Fees",
        "2.1 Pay.",
        "1.5 GB is free.",
    )
    found = blocks(*map(paragraph, (*lines, "3. Mai ist frei.")))
    assert outline(found) == [
        *("1. Access", "  1.1 Staff must not:", "    (a) sell;", "2. Fees", "  2.1 Pay."),
        *("1.5 GB is free.", "3. Mai ist frei."),
    ]


@pytest.mark.parametrize("marker", ["* ", "・", "（１）", "① "])
def test_a_typed_marker_makes_an_item(marker):
    (found,) = blocks(paragraph(f"{marker}撮影する。"))
    assert isinstance(found, Item) and texts([found]) == ["撮影する。"]


def test_a_field_is_listed_only_if_it_shows_what_is_not_stored():
    link = paragraph(begin("HYPERLINK a"), "Terms", mark("end"))
    code = "<w:r><w:instrText>SYMBOL 163</w:instrText></w:r>"
    found = blocks(link, paragraph("Cost ", mark("begin"), code, mark("end")))
    assert (texts(found), unread(found)) == (["Terms", "Cost […]"], ["a field with no stored text"])
