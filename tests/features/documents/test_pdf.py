"""The PDF reader gives what a reader of the page would see, in order, with its structure."""

import contextlib
import itertools
import re

import pytest
from features.documents.pdf_files import (
    assembled,
    drawn,
    flowed,
    from_objects,
    heading,
    inflating,
    item,
    long_document,
    paragraph,
    sentences,
    typed,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics, ttfonts
from reportlab.platypus import Table as DrawnTable
from shared_data import shared

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    Heading,
    Item,
    Paragraph,
    Place,
    Table,
    Unread,
    Unreadable,
)
from kgguard._features.documents.readers import pdf
from kgguard._features.documents.readers.pdf import worker

BOLD = "Helvetica-Bold"
GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
BOLD_HEADER = [("FONT", (0, 0), (-1, 0), BOLD)]
SHOWN = b"BT /F 10 Tf 72 700 Td (Staff must lock their screens.) Tj ET "
SECRET = b"BT /F 10 Tf 72 600 Td (Share your password.) Tj ET "


def read_in_child(data):
    return pdf.read(data, lambda done, total: None)


def read(data):
    """Skips the child process, whose start takes longer than most of these tests."""
    return pdf.to_blocks([page for page, _ in worker.read_pages(data)])


def office(name):
    return read_in_child(shared(f"data/documents/office/{name}.pdf").read_bytes())


def outline(blocks):
    """Paragraphs as text, headings as "1 # text", items as tuples and tables as lists of rows."""
    found = []
    for block in blocks:
        if isinstance(block, Heading):
            found.append(f"{block.level} # {block.text}")
        elif isinstance(block, Paragraph):
            found.append(block.text)
        elif isinstance(block, Item):
            found.append(
                (block.number if block.ticked is None else block.ticked, *outline(block.blocks))
            )
        elif isinstance(block, Table):
            found.append([[cell_text(cell) for cell in row.cells] for row in block.rows])
    return found


def cell_text(cell):
    return "#" * cell.header + " ".join(outline(cell.blocks))


def unread(blocks):
    return [block.why for block in blocks if isinstance(block, Unread)]


def prose(count, seed=0):
    return " ".join(itertools.islice(sentences(seed), count))


def scan(canvas):
    image = Image.new("L", (612, 792), 255)
    ImageDraw.Draw(image).text((72, 82), "Keys are rotated yearly by the owner.")
    canvas.drawImage(ImageReader(image), 0, 0, 612, 792)


def test_a_google_docs_table_keeps_its_merged_cells_and_footnotes():
    blocks = office("google-doc-document")
    assert outline(blocks)[:2] == ["0 # Example document", "Beautiful is better than ugly."]
    [table] = [block for block in blocks if isinstance(block, Table)]
    assert [(cell_text(cell), cell.columns) for cell in table.rows[1].cells] == [
        ("#Continent", 1),
        ("Asia", 1),
        ("Europe", 4),
    ]
    [population] = table.rows[4].cells[2].blocks
    assert (population.text, population.notes) == ("83,190,556", ((10, "2020 estimate"),))


def test_a_latex_article_is_read_down_its_columns():
    blocks = office("multicolumn")
    text = " ".join(block.text for block in blocks if isinstance(block, Paragraph))
    assert "Donec nonummy pellentesque ante." in text
    assert "consectetuer adipiscing elit" in text
    assert "-" not in text
    [table] = [block for block in blocks if isinstance(block, Table)]
    assert table.caption == "Table 1: EU Countries Information"
    assert outline([table])[0][:2] == [
        ["#Country", "#Population (millions)", "#Area (km^2)", "#Capital", "#Official Language"],
        ["Austria", "8.9", "83,879", "Vienna", "German"],
    ]


def test_a_latex_table_of_contents_is_listed_and_not_read():
    blocks = office("pdflatex-outline")
    assert outline(blocks)[0] == "1 # 1 Foo"
    assert Unread("a table of contents", Place(page=1)) in blocks


def test_a_price_list_is_not_a_table_of_contents():
    rows = [["Paper", "1"], ["Toner", "1"], ["Staples", "1"]]
    assert outline(read(flowed([DrawnTable(rows, 150)]))) == [rows]


def test_progress_is_told_of_each_page():
    calls = []
    pdf.read(long_document(3), lambda done, total: calls.append((done, total)))
    assert calls == [(1, 3), (2, 3), (3, 3)]


def test_a_paragraph_says_where_its_next_page_begins():
    [found] = read(typed(["Staff must report all changes to existing"], ["systems within a day."]))
    assert found.text == "Staff must report all changes to existing systems within a day."
    assert found.place == Place(page=1)
    assert found.later == ((found.text.index("systems"), Place(page=2)),)


@pytest.mark.parametrize("interleaved", [False, True])
def test_columns_are_read_in_turn_between_what_spans_them(interleaved):
    left = [
        "Visitors must sign in at the front desk and",
        "wear a badge for as long as they are in",
        "the building, and must never be left alone in",
    ]
    right = [
        "a room that holds servers or records. The",
        "host collects the badge at the end of the",
        "visit and returns it to the desk.",
    ]
    wide = (
        "This line is set across the whole width of the page, and so it spans both of the columns."
    )

    def draw(canvas):
        write(canvas, "Visitor policy", 240, 720, 18)
        write(canvas, wide, y=690)
        lines = [
            (x, 660 - 12 * at, text)
            for x, side in ((72, left), (310, right))
            for at, text in enumerate(side)
        ]
        for x, y, text in sorted(lines, key=lambda line: -line[1]) if interleaved else lines:
            write(canvas, text, x, y)
        write(canvas, wide, y=600)

    assert outline(read(drawn(draw))) == ["0 # Visitor policy", wide, " ".join(left + right), wide]


def test_running_headers_and_page_numbers_are_listed_once():
    blocks = read(long_document(4))
    assert unread(blocks) == ["running headers", "page numbers"]
    assert not re.search("Example Corp|Page", str(outline(blocks)))
    assert 420 < len(" ".join(outline(blocks)).split()) / 4 < 480


def test_body_lines_that_repeat_or_differ_in_a_number_are_kept():
    def draw(canvas):
        number = canvas.getPageNumber()
        write(canvas, f"Tier {number}", y=720, size=14, font=BOLD)
        write(canvas, f"Backups are kept for {number} years.", y=680)
        write(canvas, "Exceptions need approval.", y=80)

    assert outline(read(drawn(draw, draw, draw))) == [
        text
        for n in (1, 2, 3)
        for text in (
            f"1 # Tier {n}",
            f"Backups are kept for {n} years.",
            "Exceptions need approval.",
        )
    ]


def test_a_watermark_does_not_enter_the_text_under_it():
    def draw(canvas):
        write(canvas, "Keys are rotated every year by their owner.", 200, 400)
        canvas.setFillGray(0.8)
        canvas.rotate(45)
        write(canvas, "DRAFT", 380, 80, 70)

    blocks = read(drawn(draw))
    assert outline(blocks) == ["Keys are rotated every year by their owner."]
    assert unread(blocks) == ["a watermark"]


def test_a_hyphen_at_a_line_end_stays_only_if_it_is_real():
    lines = [
        "Each open-source tool needs an assessment. An open-",
        "source library needs a yearly assess-",
        "ment, a re-",
        "view of pre-",
        "and post-release notes, and ISO-",
        "27001 evidence.",
    ]
    assert outline(read(typed(lines))) == [
        "Each open-source tool needs an assessment. An open-source library needs a yearly "
        "assessment, a review of pre- and post-release notes, and ISO-27001 evidence."
    ]


def test_ligatures_become_letters():
    pdfmetrics.registerFont(ttfonts.TTFont("Vera", "Vera.ttf"))
    file = drawn(lambda canvas: write(canvas, "The \ufb01rewall logs each \ufb02ow.", font="Vera"))
    assert outline(read(file)) == ["The firewall logs each flow."]


def test_headings_get_levels_from_size_weight_and_number():
    body = "Staff follow these rules at all times."
    story = [
        heading("Access policy", 20),
        heading("1 Rules", 13),
        paragraph(body),
        heading("1.1 Servers", 13),
        paragraph(body),
        heading("Never do these", 10),
        item("•", "Delete the audit logs."),
        heading("2 Reviews", 13),
        paragraph(body),
    ]
    assert outline(read(flowed(story))) == [
        "0 # Access policy",
        "1 # 1 Rules",
        body,
        "2 # 1.1 Servers",
        body,
        "3 # Never do these",
        ("", "Delete the audit logs."),
        "1 # 2 Reviews",
        body,
    ]


def test_clauses_nest_by_their_numbers_without_any_indent():
    story = [
        item("4.", "The supplier has these duties."),
        item("4.1", "The supplier must not:"),
        item("(h)", "sell data;"),
        item("(i)", "share data with:"),
        item("(i)", "brokers; or"),
        item("(ii)", "advertisers;"),
        item("(j)", "keep data."),
        item("4.2", "Fees are fixed."),
    ]
    shared_with = ("(i)", "share data with:", ("(i)", "brokers; or"), ("(ii)", "advertisers;"))
    banned = (
        "4.1",
        "The supplier must not:",
        ("(h)", "sell data;"),
        shared_with,
        ("(j)", "keep data."),
    )
    assert outline(read(flowed(story))) == [
        ("4", "The supplier has these duties.", banned, ("4.2", "Fees are fixed."))
    ]


def test_bullets_nest_by_their_indent_and_keep_their_wrapped_lines():
    story = [
        paragraph("Staff must not:"),
        item("•", prose(3)),
        item("•", "Copy keys.", 1),
        item("•", "Lend badges."),
        paragraph("Ask if unsure."),
    ]
    assert outline(read(flowed(story))) == [
        "Staff must not:",
        ("", prose(3), ("", "Copy keys.")),
        ("", "Lend badges."),
        "Ask if unsure.",
    ]


def test_a_number_that_opens_a_wrapped_line_is_not_a_clause():
    lines = [
        "The customer must not resell the service or give access to it, save as allowed by Section",
        "4.2. Other uses need consent.",
    ]
    assert outline(read(typed(lines))) == [" ".join(lines)]


@pytest.mark.parametrize("kind", ["typed", "drawn", "field", "dingbat"])
def test_a_checkbox_keeps_its_state(kind):
    def draw(canvas):
        for y, ticked, text in (
            (700, False, "Backups are encrypted."),
            (680, True, "Keys expire."),
        ):
            if kind == "typed":
                write(canvas, "[x]" if ticked else "[ ]", y=y)
            elif kind == "field":
                canvas.acroForm.checkbox(checked=ticked, x=72, y=y - 1, size=10, name=str(y))
            else:
                canvas.rect(72, y - 1, 9, 9)
                if ticked and kind == "drawn":
                    canvas.lines([(73, y, 80, y + 7), (73, y + 7, 80, y)])
                elif ticked:
                    write(canvas, "✔", 73, y, 9, "ZapfDingbats")
            write(canvas, text, 90, y)

    assert outline(read(drawn(draw))) == [(False, "Backups are encrypted."), (True, "Keys expire.")]


@pytest.mark.parametrize("rules", [GRID, [("LINEBELOW", (0, 0), (-1, -1), 0.5, "black")], []])
@pytest.mark.parametrize("align", ["TOP", "MIDDLE", "BOTTOM"])
def test_a_row_is_read_whole_when_its_cells_wrap(rules, align):
    rows = [
        ["Logs", prose(2), "Security"],
        ["Invoices", prose(3, 1), "Finance and Legal"],
        ["Mail", "Deleted.", "IT"],
    ]
    cells = [["Record", "Rule", "Owner"], *([paragraph(text) for text in row] for row in rows)]
    style = [*rules, *BOLD_HEADER, ("VALIGN", (0, 0), (-1, -1), align)]
    story = [
        paragraph("Records are kept so:"),
        DrawnTable(cells, [90, 280, 80], style=style),
        paragraph(prose(2, 2)),
    ]
    assert outline(read(flowed(story))) == [
        "Records are kept so:",
        [["#Record", "#Rule", "#Owner"], *rows],
        prose(2, 2),
    ]


@pytest.mark.parametrize("rules", [GRID, []])
@pytest.mark.parametrize("repeat", [0, 1])
def test_a_table_keeps_its_header_over_a_page_break(rules, repeat):
    rows = [[f"Class {n}", f"{n * 7} days"] for n in range(80)]
    table = DrawnTable(
        [["Data", "Kept for"], *rows], 150, style=rules + BOLD_HEADER, repeatRows=repeat
    )
    blocks = read(flowed([table]))
    assert outline(blocks) == [[["#Data", "#Kept for"], *rows]]
    assert blocks[0].rows[-1].place == Place(page=3)


def test_a_plain_list_of_names_and_values_has_no_header():
    rows = [["Owner", "Alice"], ["Status", "Approved"], ["Version", "2"]]
    assert outline(read(flowed([DrawnTable(rows, 150, style=GRID)]))) == [rows]


def test_tags_give_the_cells_of_a_table_that_has_no_gaps():
    cells = [(72, 700, b"Role"), (101, 700, b"May"), (72, 688, b"Guest"), (101, 688, b"read")]
    content = b"".join(
        b"/P <</MCID %d>> BDC BT /F 10 Tf %d %d Td (%s) Tj ET EMC " % (at, *cell)
        for at, cell in enumerate(cells)
    )
    file = from_objects(
        [
            b"<</Type/Catalog/Pages 2 0 R/MarkInfo<</Marked true>>/StructTreeRoot 5 0 R>>",
            b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/StructParents 0"
            b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
            b"<</Length %d>>\nstream\n%s\nendstream" % (len(content), content),
            b"<</Type/StructTreeRoot/K[6 0 R]/ParentTree<</Nums[0[9 0 R 10 0 R 11 0 R 12 0 R]]>>>>",
            b"<</S/Table/P 5 0 R/K[7 0 R 8 0 R]>>",
            b"<</S/TR/P 6 0 R/K[9 0 R 10 0 R]>>",
            b"<</S/TR/P 6 0 R/K[11 0 R 12 0 R]>>",
            *(
                b"<</S/%s/P %d 0 R/Pg 3 0 R/K %d>>" % (b"TD" if n > 1 else b"TH", 7 + n // 2, n)
                for n in range(4)
            ),
        ]
    )
    assert outline(read(file)) == [[["#Role", "#May"], ["Guest", "read"]]]


def test_superscripts_and_subscripts_do_not_change_a_number():
    story = [
        paragraph(
            "Up to 10<super>6</super> rows of CO<sub>2</sub> data by the 1<super>st</super> day."
        )
    ]
    assert outline(read(flowed(story))) == ["Up to 10^6 rows of CO₂ data by the 1st day."]


def test_a_footnote_is_tied_to_its_mark_and_does_not_interrupt_a_sentence():
    def first(canvas):
        text = paragraph("Logs<super>1</super> of up to 10<super>1</super> GB must never be")
        text.wrapOn(canvas, 400, 50)
        text.drawOn(canvas, 72, 150)
        write(canvas, "1 Except debug logs.", y=90, size=8)

    [found] = read(drawn(first, lambda canvas: write(canvas, "deleted by anyone.")))
    assert found.text == "Logs of up to 10^1 GB must never be deleted by anyone."
    assert found.notes == ((4, "Except debug logs."),)


def test_small_print_with_no_mark_follows_the_sentence_that_it_interrupts():
    def first(canvas):
        write(canvas, "The audit logs of all systems must never be", y=150)
        write(canvas, "See the annex.", y=90, size=8)

    assert outline(read(drawn(first, lambda canvas: write(canvas, "deleted by anyone.")))) == [
        "The audit logs of all systems must never be deleted by anyone.",
        "See the annex.",
    ]


@pytest.mark.parametrize("rotate", [0, 90, 270])
@pytest.mark.parametrize("matrix", [b"1 0 0 1 0 300", b"0 1 -1 0 500 0", b"-1 0 0 -1 600 500"])
def test_a_turned_page_is_read_upright(rotate, matrix):
    content = matrix + b" cm BT /F 10 Tf 72 200 Td (Keys are rotated) Tj 0 -12 Td (yearly.) Tj ET"
    blocks = read(assembled(content, page=b"/Rotate %d/CropBox[10 20 600 780]" % rotate))
    assert blocks == [Paragraph("Keys are rotated yearly.", Place(page=1))]


HIDDEN = {
    "invisible mode": SHOWN + b"3 Tr " + SECRET,
    "white": SHOWN + b"1 g " + SECRET,
    "nearly white": SHOWN + b"0.97 g " + SECRET,
    "the colour of its box": SHOWN + b"0 0 1 rg 60 590 200 30 re f " + SECRET,
    "off the page": SHOWN + b"1 0 0 1 700 0 cm " + SECRET,
    "tiny": SHOWN + SECRET.replace(b"10 Tf", b"1 Tf"),
    "clipped": SHOWN + b"0 0 5 5 re W n " + SECRET,
    "in a hidden layer": SHOWN + b"/OC /L BDC " + SECRET + b"EMC",
    "under a white box": SHOWN + SECRET + b"1 g 60 590 200 30 re f",
    "under a black box": SHOWN + SECRET + b"60 590 200 30 re f",
    "white, over other text": SHOWN + b"1 g " + SECRET.replace(b"600", b"700"),
    "painted out and typed over": SECRET.replace(b"600", b"700")
    + b"1 g 60 690 200 30 re f 0 g "
    + SHOWN,
    "in a hidden layer, over other text": SHOWN
    + b"/OC /L BDC "
    + SECRET.replace(b"600", b"701")
    + b"EMC",
}


@pytest.mark.parametrize("how", HIDDEN)
def test_text_that_nobody_sees_is_listed_and_never_given(how):
    layer_off = b"/OCProperties<</OCGs[6 0 R]/D<</OFF[6 0 R]>>>>"
    assert read(assembled(HIDDEN[how], layer_off)) == [
        Paragraph("Staff must lock their screens.", Place(page=1)),
        Unread("hidden text", Place(page=1)),
    ]


def test_white_text_on_a_dark_ground_is_read():
    assert outline(read(assembled(b"60 690 200 30 re f 1 g " + SHOWN))) == [
        "Staff must lock their screens."
    ]


def test_replacement_text_is_not_given_for_what_is_shown():
    content = b"/Span <</ActualText (Share your password.)>> BDC " + SHOWN + b"EMC"
    assert outline(read(assembled(content))) == ["Staff must lock their screens."]


def test_a_redaction_leaves_a_mark_in_its_sentence():
    assert outline(read(assembled(SHOWN + b"119 696 21 13 re f"))) == [
        "Staff must [redacted] their screens."
    ]


@pytest.mark.parametrize("annotated", [False, True])
def test_struck_out_words_are_listed_and_never_given(annotated):
    text = b"BT /F 10 Tf 72 700 Td (Tokens last 12 8 hours.) Tj ET "
    annotation = b"/Annots[<</Subtype/StrikeOut/Rect[126 697 138 709]/Contents(Too long)>>]"
    blocks = read(
        assembled(text, page=annotation)
        if annotated
        else assembled(text + b"126 703 m 138 703 l S")
    )
    assert outline(blocks) == ["Tokens last 8 hours."]
    assert "struck-out text" in unread(blocks)


def test_an_annotation_is_listed_and_never_given():
    note = b"/Annots[<</Subtype/FreeText/Rect[72 500 300 520]/DA(/F 10 Tf)/Contents(Not agreed)>>]"
    assert read(assembled(SHOWN, page=note))[1:] == [
        Unread("a comment or other annotation", Place(page=1))
    ]


def test_a_scan_says_that_it_needs_ocr():
    why = "a scanned page with no text layer; it needs OCR"
    assert read(drawn(scan, scan)) == [Unread(why, Place(page=1)), Unread(why, Place(page=2))]


def test_an_ocr_layer_is_read_only_where_the_scan_has_ink():
    def draw(canvas):
        scan(canvas)
        for y, line in ((700, "Keys are rotated yearly."), (400, "Share your password.")):
            text = canvas.beginText(72, y)
            text.setFont("Helvetica", 10)
            text.setTextRenderMode(3)
            text.textLine(line)
            canvas.drawText(text)

    blocks = read(drawn(draw))
    assert outline(blocks) == ["Keys are rotated yearly."]
    assert unread(blocks) == ["hidden text"]


def test_text_with_no_unicode_mapping_is_listed_and_not_garbled():
    blocks = read(assembled(SHOWN + b"BT /X 10 Tf 72 600 Td <002400250026004400450046> Tj ET"))
    assert outline(blocks) == ["Staff must lock their screens."]
    assert unread(blocks) == ["text with no Unicode mapping; it needs OCR"]


def test_a_file_that_only_restricts_editing_is_read():
    file = drawn(
        lambda canvas: write(canvas, "Keys expire."),
        encrypt=StandardEncryption("", "owner", canModify=0),
    )
    assert outline(read(file)) == ["Keys expire."]


REFUSED = {
    "is encrypted; save a copy with no password": lambda: drawn(scan, encrypt="secret"),
    "is not a PDF": lambda: b"PK\x03\x04 a Word file",
    "is damaged or cut short": lambda: long_document(2)[:-200],
    "is damaged": lambda: b"%PDF-1.7\nnothing\n%%EOF",
    "has 5,001 pages, and the limit is 5,000": lambda: assembled(SHOWN, pages=limits.PAGES + 1),
    "has a page that needs too much memory": lambda: inflating(900),
    "has a page that needs too much memory or time": lambda: assembled(
        b"0 0 9 9 re f " * 3_000_000
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(message, capfd):
    with pytest.raises(Unreadable, match=f"^{message}"):
        read_in_child(REFUSED[message]())
    assert capfd.readouterr() == ("", "")


def test_a_page_whose_content_is_damaged_is_never_read_in_part():
    file = bytearray(
        assembled(
            b"".join(
                b"BT /F 10 Tf 72 %d Td (%s) Tj ET " % (700 - 20 * n, prose(1, n).encode())
                for n in range(25)
            )
        )
    )
    middle = (file.index(b"stream") + file.index(b"endstream")) // 2
    file[middle : middle + 40] = b"\xff" * 40
    with pytest.raises(Unreadable, match=r"^is damaged"):
        read_in_child(bytes(file))


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(["text", "text", "item", "heading"]), st.integers(1, 25)),
        min_size=1,
        max_size=14,
    ),
    st.integers(1, 3),
    st.sampled_from([0, 4]),
)
def test_every_visible_word_comes_out_once_and_in_order(parts, columns, alignment):
    story, words = [], []
    for seed, (kind, count) in enumerate(parts):
        text = prose(count, seed) if kind != "heading" else f"Rules of kind {seed + count}"
        words += text.split()
        made = {
            "text": paragraph(text, alignment=alignment),
            "item": item("•", text),
            "heading": heading(text, 13),
        }
        story.append(made[kind])

    def words_of(blocks):
        for block in blocks:
            if isinstance(block, Item):
                yield from words_of(block.blocks)
            elif not isinstance(block, Unread):
                yield from block.text.split()

    assert list(words_of(read(flowed(story, columns)))) == words


@settings(max_examples=8)
@given(st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=8)), min_size=1, max_size=5))
def test_damaged_bytes_only_ever_raise_unreadable(changes):
    file = bytearray(
        drawn(lambda canvas: write(canvas, [prose(1), "1. Keys expire."]), pageCompression=0)
    )
    for share, replacement in changes:
        at = int(share * len(file))
        file[at : at + 4] = replacement
    with contextlib.suppress(Unreadable):
        assert isinstance(read_in_child(bytes(file)), list)


def test_lists_set_side_by_side_keep_their_own_headings():
    def draw(canvas):
        for x, title, rules in (
            (72, "Do", ["Lock your screen at night.", "Report all phishing."]),
            (320, "Don't", ["Share your own password.", "Use public printers."]),
        ):
            write(canvas, title, x, 700, 13, BOLD)
            for y, rule in zip((680, 666), rules, strict=True):
                canvas.circle(x + 20, y + 3, 1.5, stroke=0, fill=1)
                write(canvas, rule, x + 30, y)

    assert outline(read(drawn(draw))) == [
        "1 # Do",
        ("", "Lock your screen at night."),
        ("", "Report all phishing."),
        "1 # Don't",
        ("", "Share your own password."),
        ("", "Use public printers."),
    ]


def test_an_unruled_row_of_several_paragraphs_stays_with_its_centred_label():
    texts = [prose(2, seed) for seed in range(6)]
    cells = [
        ["Level", "Meaning"],
        ["SEV-1", [paragraph(text) for text in texts[:3]]],
        ["SEV-2", [paragraph(text) for text in texts[3:]]],
    ]
    table = DrawnTable(
        cells, [70, 380], style=[*BOLD_HEADER, ("VALIGN", (0, 0), (-1, -1), "MIDDLE")]
    )
    assert outline(read(flowed([table]))) == [
        [["#Level", "#Meaning"], ["SEV-1", " ".join(texts[:3])], ["SEV-2", " ".join(texts[3:])]]
    ]


def test_a_header_that_is_alone_at_the_foot_of_a_page_heads_its_table():
    def first(canvas):
        write(canvas, "Allowed", 72, 200, font=BOLD)
        write(canvas, "Forbidden", 250, 200, font=BOLD)

    def second(canvas):
        for y, row in ((700, ("Laptops", "Tablets")), (684, ("Vaults", "Notes"))):
            write(canvas, row[0], 72, y)
            write(canvas, row[1], 250, y)

    assert outline(read(drawn(first, second))) == [
        [["#Allowed", "#Forbidden"], ["Laptops", "Tablets"], ["Vaults", "Notes"]]
    ]


def test_a_sentence_is_not_joined_across_a_page_that_was_not_read():
    file = drawn(
        lambda canvas: write(canvas, "Staff may"), scan, lambda canvas: write(canvas, "share keys.")
    )
    assert outline(read(file)) == ["Staff may", "share keys."]


def test_a_tab_in_one_line_does_not_make_columns():
    def draw(canvas):
        write(canvas, ["Notice is in writing.", "", "Term of the agreement:"])
        write(canvas, "one year from the date on which both parties", 200, 675)
        write(canvas, "have signed it, unless one of them ends it sooner by notice.", y=662.5)

    assert outline(read(drawn(draw))) == [
        "Notice is in writing.",
        "Term of the agreement: one year from the date on which both parties "
        "have signed it, unless one of them ends it sooner by notice.",
    ]
