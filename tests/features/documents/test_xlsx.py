import io
import re
import zipfile
from collections import Counter
from contextlib import suppress
from datetime import datetime

import openpyxl
import pytest
from features.documents.outlines import facts
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from openpyxl.formatting.rule import CellIsRule, FormulaRule
from openpyxl.styles import Alignment, Color, Font, PatternFill
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.worksheet.table import Table as DefinedTable
from openpyxl.worksheet.table import TableStyleInfo
from shared_data import shared

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Box, Heading, Place, Table, Unread, Unreadable
from kgguard._features.documents.readers import sheet, xlsx
from kgguard._features.documents.readers.xlsx import number_formats

SHEET = "xl/worksheets/sheet1.xml"
SERVICES = [["Service", "Owner"], ["Search", "Ops"], ["Billing", "Finance"]]
READ = ["#Service|#Owner", "Search|Ops", "Billing|Finance"]
pytestmark = pytest.mark.filterwarnings("error")


def grid(rows, merged=()):
    """A worksheet. A leading `*` makes a cell bold."""
    page = openpyxl.Workbook().active
    for row, values in enumerate(rows, 1):
        for column, value in enumerate(values, 1):
            if value is not None:
                bold = isinstance(value, str) and value.startswith("*")
                page.cell(row, column, value[1:] if bold else value).font = Font(bold=bold)
    for area in merged:
        page.merge_cells(area)
    return page


def saved(page):
    stream = io.BytesIO()
    page.parent.save(stream)
    return stream.getvalue()


def edited(data, part, change):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == part else old.read(name))
    return stream.getvalue()


def read(data):
    return xlsx.read(data, lambda done, total: None)


def outline(blocks):
    """One string for each row or block. `#` marks a header, and `>` and `v` a merged cell."""
    found = []
    for block in blocks:
        if isinstance(block, Table):
            found += ["|".join(map(cell_outline, row.cells)) for row in block.rows]
        elif isinstance(block, Box):
            found += [f"[{block.title}", *outline(block.blocks), "]"]
        elif isinstance(block, Unread):
            found.append(f"? {block.why}")
        elif isinstance(block, Heading):
            found.append(f"{'=' * block.level} {block.text}")
        else:
            found.append(block.text)
    return found


def cell_outline(cell):
    text = "".join(block.text for block in cell.blocks)
    return "#" * cell.header + text + ">" * (cell.columns - 1) + " v" * (cell.rows - 1)


def shown(page):
    return outline(read(page if isinstance(page, bytes) else saved(page)))[1:-1]


LAYOUTS = {
    "titles and a note": (
        [["Services"], ["In production"], [], *SERVICES, [], ["Ask Ops first."]],
        [],
        ["= Services", "== In production", *READ, "Ask Ops first."],
    ),
    "empty columns": ([[], *([None, None, *row] for row in SERVICES)], [], READ),
    "blank rows": ([SERVICES[0], [], SERVICES[1], [], [], SERVICES[2]], [], READ),
    "stacked headers": (
        [["Plan"], ["Zone", "Limit"], [None, "Low", "High"], ["EU", 1, 2]],
        ["A1:C1", "A2:A3", "B2:C2"],
        ["= Plan", "#Zone v|#Limit>", "#Low|#High", "EU|1|2"],
    ),
    "one group": (
        [[None, "Contact"], ["Team", "Day", "Night"], ["Ops", "Ann", "Bo"]],
        ["B1:C1"],
        ["|#Contact>", "#Team|#Day|#Night", "Ops|Ann|Bo"],
    ),
    "a merged header over data": (
        [["*Team", "*Lead"], ["Ops", "Ann", "Lee"], ["Web", "Bo", "Kim"]],
        ["B1:C1"],
        ["#Team|#Lead>", "Ops|Ann|Lee", "Web|Bo|Kim"],
    ),
    "a header two rows tall": (
        [["Service", "Owner"], [], *SERVICES[1:]],
        ["A1:A2", "B1:B2"],
        READ,
    ),
    "merged data": (
        [["Team", "Service"], ["Ops", "Search"], [None, "Mail"]],
        ["A2:A3"],
        ["#Team|#Service", "Ops v|Search", "Mail"],
    ),
    "bands": (
        [["*Service", "*Owner"], ["Live"], SERVICES[1], ["*Retired"], SERVICES[2]],
        ["A2:B2"],
        [READ[0], "Live>", READ[1], "Retired>", READ[2]],
    ),
    "a band with no rows": ([*SERVICES, ["Draft only"]], ["A4:B4"], [*READ, "Draft only"]),
    "a sparse row": ([*SERVICES, ["Fax"]], [], [*READ, "Fax|"]),
    "a bold total": (
        [["*Zone", "*Seats"], ["EU", 3], [], ["*Total", "*3"]],
        [],
        ["#Zone|#Seats", "EU|3", "Total|3"],
    ),
    "a bold row of data": (
        [["*Service", "*Owner"], ["*Search", "*Ops"], SERVICES[2]],
        [],
        READ,
    ),
    "two tables": (
        [["*Allowed"], *SERVICES, [], ["*Banned"], ["*Tool", "*Why"], ["Fax", "Old"]],
        [],
        ["= Allowed", *READ, "= Banned", "#Tool|#Why", "Fax|Old"],
    ),
    "two tables with one header": (
        [["Allowed"], *SERVICES, [], ["Banned"], *SERVICES],
        [],
        ["= Allowed", *READ, "= Banned", *READ],
    ),
    "tables side by side": (
        [["Allowed", None, None, "Banned"], *([*row, None, *row] for row in SERVICES)],
        [],
        ["[Allowed", *READ, "]", "[Banned", *READ, "]"],
    ),
    "a spacer column": (
        [
            ["Zone", "Kind", None, "Low", "High"],
            ["EU", "Web", None, 1, 2],
            ["US", "App", None, 3, 4],
        ],
        [],
        ["#Zone|#Kind|#Low|#High", "EU|Web|1|2", "US|App|3|4"],
    ),
    "a form": ([["*Kept by", "Ops"], ["*Site", "Oslo"]], [], ["#Kept by|Ops", "#Site|Oslo"]),
    "a plain form": ([["Owner", "Ops"], ["Version", 3]], [], ["#Owner|Ops", "#Version|3"]),
    "a form above a table": (
        [["Client:", "Acme"], ["*Service", "*Owner"], *SERVICES[1:]],
        [],
        ["#Client:|Acme", *READ],
    ),
    "a form under a table": (
        [*SERVICES, [], ["*Signed", "Ann"], ["*Place", "Oslo"]],
        [],
        [*READ, "#Signed|Ann", "#Place|Oslo"],
    ),
    "units": (
        [["Host", "Disk", "Wait"], [None, "GB", "ms"], ["alpha", 1, 2]],
        [],
        ["#Host|#Disk|#Wait", "|#GB|#ms", "alpha|1|2"],
    ),
    "a stamp beside the title": (
        [["*Acme", None, "*Internal"], ["Dish", "Sauce", "Cups"], ["Rice", "Soy", 2]],
        [],
        ["Acme|Internal", "#Dish|#Sauce|#Cups", "Rice|Soy|2"],
    ),
    "rows that may be another table": (
        [*SERVICES, [], [], ["Planet", "Star"], ["Mars", "Sun"]],
        [],
        [*READ, "Planet|Star", "Mars|Sun"],
    ),
    "bare numbers": ([[1, 2], [3, 4]], [], ["1|2", "3|4"]),
    "numbers under a table": ([*SERVICES, [], [1, 2], [3, 4]], [], [*READ, "1|2", "3|4"]),
    "years": ([["Zone", 2023, 2024], ["EU", 5, 7]], [], ["#Zone|#2023|#2024", "EU|5|7"]),
    "one column": ([["*Host"], ["alpha"], ["beta"]], [], ["#Host", "alpha", "beta"]),
    "prose": (
        [["*Never"], ["Delete the logs."], ["*Always"], ["Lock the door."]],
        [],
        ["= Never", "Delete the logs.", "= Always", "Lock the door."],
    ),
    "only a header": ([["*Service", "*Owner"]], [], ["? a header row with no data under it"]),
}


@pytest.mark.parametrize(("rows", "merged", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_titles_headers_data_and_notes_are_told_apart(rows, merged, expected):
    assert shown(grid(rows, merged)) == expected


def test_only_a_larger_first_title_governs_later_titles():
    page = grid([["*Register"], *SERVICES, [], ["*Retired"], *SERVICES])
    page["A1"].font = Font(bold=True, size=16)
    assert shown(page) == ["= Register", *READ, "== Retired", *READ]


def test_a_filter_or_a_defined_table_says_where_the_header_is():
    rows = [["10", "20"], ["30", "40"]]
    filtered, defined, bare = grid(rows), grid(rows), grid(SERVICES)
    filtered.auto_filter.ref = "A1:B2"
    defined.add_table(DefinedTable(displayName="T", ref="A1:B2"))
    bare.add_table(DefinedTable(displayName="T", ref="A1:B3", headerRowCount=0))
    assert shown(filtered) == shown(defined) == ["#10|#20", "30|40"]
    assert shown(bare)[0] == "Service|Owner"


def test_frozen_panes_say_where_the_header_is():
    page = grid([["Acme", "Oslo"], ["Dish", "Sauce"], ["Pasta", "Pesto"]])
    page.freeze_panes = "A3"
    assert shown(page) == ["Acme|Oslo", "#Dish|#Sauce", "Pasta|Pesto"]


def test_text_centred_across_columns_spans_them():
    page = grid([[None, "Limit"], ["Zone", "Low", "High"], ["EU", 1, 2]])
    page["B1"].alignment = page["C1"].alignment = Alignment(horizontal="centerContinuous")
    assert shown(page)[0] == "|#Limit>"


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (100.1 - 100, "General", "0.1"),
        (123456789012, "General", "123456789012"),
        (1500, "General", "1500"),
        (-1.5e-12, "General", "-1.5E-12"),
        (1.005, "0.00", "1.01"),
        (2.5, "0", "3"),
        (-0.001, "0.00", "0.00"),
        (0.9995, "0.0%", "100.0%"),
        (5, '0"%"', "5%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-1234.5, "#,##0_);[Red](#,##0)", "(1,235)"),
        (-12, "0;[Red]0", "-12"),
        (0, '_("$"* #,##0.00_);_("$"* (#,##0.00);_("$"* "-"??_);_(@_)', "$ -"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (1_250_000, '0.0,,"M"', "1.3M"),
        (42, "00000", "00042"),
        (1234567, "000-00-0000", "001-23-4567"),
        (5551234, "[<=9999999]###-####;(###) ###-####", "555-1234"),
        (12, "0 GB", "12 GB"),
        (12, "0 \\d\\a\\y\\s", "12 days"),
        (12345, "0.00E+00", "1.23E+04"),
        (1.5, "# ?/?", "1 1/2"),
        (0.3, "?/8", "2/8"),
        (-3, '0" DR";0" CR"', "3 CR"),
        (0, '"Yes";;"No"', "No"),
        (7, "@", "7"),
        (45323, "dd/mm/yy", "2024-02-01"),
        (45323, "mm/yyyy", "2024-02"),
        (45323, "d mmmm yyyy", "1 February 2024"),
        (45323, "mmm-yy", "Feb-2024"),
        (45323, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-02-01"),
        (45323, "[$-407]d. mmmm yyyy", "2024-02-01"),
        (45323.75, "m/d/yy h:mm", "2024-02-01 18:00"),
        (0.75, "h:mm AM/PM", "6:00 PM"),
        (0.5 - 1e-9, "hh:mm:ss", "12:00:00"),
        (1.5, "[h]:mm", "36:00"),
        (61.25 / 86400, "mm:ss.00", "01:01.25"),
        (59, "yyyy-mm-dd", "1900-02-28"),
    ],
)
def test_a_number_is_given_as_excel_shows_it(value, code, expected):
    assert number_formats.show_number(value, code).text == expected


@given(st.integers(-(10**12), 10**12))
def test_cents_and_thousands_are_exact(cents):
    expected = f"{'-' * (cents < 0)}{abs(cents) // 100:,}.{abs(cents) % 100:02}"
    assert number_formats.show_number(cents / 100, "#,##0.00").text == expected


@given(st.floats(allow_nan=False, allow_infinity=False), st.text('0#?.,%/E+-;"\\[]<5hmsdy@ _*'))
def test_any_format_gives_text_or_is_unshowable(value, code):
    with suppress(number_formats.Unshowable):
        assert isinstance(number_formats.show_number(value, code).text, str)


@pytest.mark.parametrize("mac", [False, True])
@pytest.mark.parametrize("iso", [False, True])
def test_a_date_is_the_same_in_either_date_system(mac, iso):
    page = grid([["Due", "Done"], [datetime.fromisoformat("2024-02-01"), True]])
    page["A2"].number_format = "mm-dd-yy"
    page.parent.iso_dates = iso
    if mac:
        page.parent.epoch = MAC_EPOCH
    assert shown(page) == ["#Due|#Done", "2024-02-01|TRUE"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (b"><f>1+1</f><v>2</v>", ["Search|2"]),
        (b' t="str"><f>A1</f><v>a_x000D_b</v>', ["Search|a\nb"]),
        (b' t="str"><f>""</f><v></v>', ["Search|"]),
        (b"><f>1+1</f><v/>", ["Search|", "? a formula with no stored value"]),
        (b"><f>1+1</f><v>0</v>", ["Search|", "? a formula with no stored value"]),
        (b' t="e"><f>1/0</f><v>#DIV/0!</v>', ["Search|", "? a cell that shows an error"]),
    ],
)
def test_a_formula_gives_its_stored_value_or_is_listed(cell, expected):
    def change(xml):
        return re.sub(rb'<c r="B2".*?</c>', b'<c r="B2"' + cell + b"</c>", xml)

    found = shown(edited(saved(grid(SERVICES[:2])), SHEET, change))
    assert [line.partition(";")[0] for line in found[1:]] == expected


def test_rich_text_keeps_powers_and_drops_what_is_struck_out_or_white():
    page = grid(SERVICES[:2])
    page["B2"] = CellRichText(
        "10",
        TextBlock(InlineFont(vertAlign="superscript"), "6"),
        TextBlock(InlineFont(strike=True), " old"),
        TextBlock(InlineFont(color="FFFFFF"), "secret"),
        "t CO",
        TextBlock(InlineFont(vertAlign="subscript"), "2"),
    )
    assert shown(page)[1:] == [
        "Search|10^6 t CO₂",
        "? struck-out text",
        "? text in the colour of its background",
    ]


def black_on_black(page):
    page["B2"].fill = PatternFill("solid", fgColor="000000")


def ruled(rule):
    return lambda page: page.conditional_formatting.add("B2:B3", rule)


HIDERS = {
    "row": lambda page: setattr(page.row_dimensions[2], "hidden", True),
    "flat row": lambda page: setattr(page.row_dimensions[2], "height", 0.1),
    "column": lambda page: page.column_dimensions.group("B", "D", hidden=True),
    "format": lambda page: setattr(page["B2"], "number_format", ";;;"),
    "white format": lambda page: setattr(page["B2"], "number_format", "[White]@"),
    "white": lambda page: setattr(page["B2"], "font", Font(color="FFFFFF")),
    "theme white": lambda page: setattr(page["B2"], "font", Font(color=Color(theme=0))),
    "indexed white": lambda page: setattr(page["B2"], "font", Font(color=Color(indexed=9))),
    "black": black_on_black,
    "struck": lambda page: setattr(page["B2"], "font", Font(strike=True)),
    "rule": ruled(CellIsRule("equal", ['"ops"'], font=Font(color="FFFFFF"))),
    "rule on another cell": ruled(FormulaRule(['$A2="Search"'], font=Font(strike=True))),
}


@pytest.mark.parametrize("hide", HIDERS.values(), ids=HIDERS)
def test_what_is_hidden_is_listed_and_never_given(hide):
    page = grid(SERVICES)
    hide(page)
    (box,) = read(saved(page))
    unread = [block for block in box.blocks if isinstance(block, Unread)]
    assert "Ops" not in repr(box) and "Billing" in repr(box)
    is_column = hide is HIDERS["column"]
    assert ("Finance" in repr(box)) != is_column
    assert [block.place for block in unread] == [Place(sheet="Sheet", row=1 if is_column else 2)]
    assert not any(block.text for block in unread)


def test_white_text_on_a_fill_or_a_table_style_is_read():
    filled, styled = grid(SERVICES), grid(SERVICES)
    filled["A1"].font = styled["A1"].font = Font(color="FFFFFF")
    filled["A1"].fill = PatternFill("solid", fgColor="003366")
    style = TableStyleInfo(name="TableStyleMedium2")
    styled.add_table(DefinedTable(displayName="T", ref="A1:B3", tableStyleInfo=style))
    assert shown(filled) == shown(styled) == READ


def test_a_hidden_header_does_not_make_the_first_row_a_header():
    page = grid([["*Dish", "*Sauce"], ["Pasta", "Pesto"], ["Rice", "Soy"]])
    page.row_dimensions[1].hidden = True
    assert shown(page) == ["Pasta|Pesto", "Rice|Soy", "? a hidden row"]


def test_a_value_behind_a_merged_cell_is_not_given():
    merge = b'</sheetData><mergeCells><mergeCell ref="B2:B3"/></mergeCells>'
    data = edited(saved(grid(SERVICES)), SHEET, lambda xml: xml.replace(b"</sheetData>", merge))
    assert shown(data)[1:] == ["Search|Ops v", "Billing", "? a value behind a merged cell"]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_listed_without_its_name(state):
    page = grid(SERVICES)
    other = page.parent.create_sheet("Layoffs")
    other["A1"], other.sheet_state = "Ann", state
    told = []
    blocks = xlsx.read(saved(page), lambda *counts: told.append(counts))
    assert blocks[1:] == [Unread("a hidden sheet", Place())]
    assert told == [(1, 2), (2, 2)]


def test_comments_and_charts_are_listed_at_their_rows():
    page = grid(SERVICES)
    page["B2"].comment = Comment("Not agreed", "Ann")
    page.add_chart(BarChart(), "D5")
    assert read(saved(page))[0].blocks[1:] == (
        Unread("a comment", Place(sheet="Sheet", row=2)),
        Unread("a chart or diagram", Place(sheet="Sheet", row=5)),
    )


def test_distance_and_huge_merged_ranges_cost_nothing(monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 20)
    page = grid([*SERVICES, [], ["Wide."]])
    page["XFD1048576"] = "Far"
    merge = b'</sheetData><mergeCells><mergeCell ref="A5:XFD1000000"/></mergeCells>'
    data = edited(saved(page), SHEET, lambda xml: xml.replace(b"</sheetData>", merge))
    assert shown(data) == [*READ, "Wide.", "Far"]


@pytest.mark.parametrize(
    "rows", [[[1] * 10] * 10, [[1, *[None] * gap, 2] for gap in range(12)]], ids=["full", "sparse"]
)
def test_too_many_cells_are_refused(rows, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 50)
    with pytest.raises(Unreadable, match="more than 50 cells; split it"):
        read(saved(grid(rows)))


def test_a_real_workbook_keeps_its_titles_headers_and_rows():
    key, response, _ = read(shared("data/documents/office/baseline.xlsx").read_bytes())
    assert "2017-01-30|Initial Document|1|FedRAMP PMO" in outline(key.blocks)
    title, table = response.blocks[:2]
    assert title.text.startswith("FedRAMP Tailored") and len(table.rows) == 113
    assert outline([table])[0].startswith("#No|#Control ID|#Control Name|")
    assert table.rows[1].place == Place(sheet="CSP Response", row=3)


@given(st.integers(1, 6), st.sets(st.integers(0, 5)), st.sets(st.integers(0, 4), max_size=3))
def test_each_visible_cell_is_under_its_header_and_no_hidden_one_is(height, rows, columns):
    header = ["Service", "Owner", "Region", "Status", "Note"]
    body = [[f"{name}{row}" for name in header] for row in range(height + 1)]
    rows = {row for row in rows if row < height}
    page = grid([["Title"], [], [f"*{name}" for name in header], *body])
    for row in rows:
        page.row_dimensions[row + 4].hidden = True
    for column in columns:
        page.column_dimensions["ABCDE"[column]].hidden = True
    (table,) = [block for block in read(saved(page))[0].blocks if isinstance(block, Table)]
    assert outline([table]) == [
        "|".join(text for column, text in enumerate(cells) if column not in columns)
        for row, cells in enumerate([[f"#{name}" for name in header], *body], -1)
        if row not in rows
    ]


@given(
    st.lists(st.lists(st.sampled_from([*"  tttbn:", "wide", "tall"]), max_size=6), max_size=9),
    st.booleans(),
)
def test_no_layout_loses_or_repeats_a_cell(kinds, tabular):
    lines, texts, covered = [], [], set()
    for row, cells in enumerate(kinds, 1):
        entries = []
        for column, kind in enumerate(cells, 1):
            if kind != " " and (row, column) not in covered:
                number = f"{row}{column}"
                word = f"X{'abcdefghij'[row]}{'abcdefg'[column]}"
                texts.append(number if kind == "n" else word)
                rows = 1 + (kind == "tall")
                columns = 1 + (kind == "wide" and (row, column + 1) not in covered)
                covered |= {(row + rows - 1, column + columns - 1)}
                text, look = texts[-1] + ":" * (kind == ":"), sheet.Look(kind == "b")
                entries.append(sheet.Entry(column, text, look, rows, columns))
        if entries:
            lines.append(sheet.Line(row, Place(), tuple(entries)))
    blocks = sheet.blocks(lines, sheet.Hints(tabular=tabular), sheet.Budget())
    assert Counter(re.findall(r"X[a-j][a-g]|\d\d", repr(blocks))) == Counter(texts)


@pytest.fixture(scope="module")
def sample():
    page = grid([["*Title"], *SERVICES, ["Mail", 0.5]], ["A1:B1"])
    page["B5"].number_format = "0.0%"
    page["A3"].comment = Comment("Note", "Ann")
    page.add_table(DefinedTable(displayName="T", ref="A2:B5"))
    HIDERS["rule"](page)
    return saved(page)


@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(sample, data):
    def damage(xml):
        values = list(re.finditer(rb'(?<==")[^"]*|(?<=<v>)[^<]*|<[^>]*>', xml))
        found = data.draw(st.sampled_from(values))
        new = data.draw(st.sampled_from([b"", b"-1", b"1e999", b"nan", b"9" * 30, b"Z9:A1", b"d"]))
        return xml[: found.start()] + new + xml[found.end() :]

    part = data.draw(st.sampled_from([SHEET, *zipfile.ZipFile(io.BytesIO(sample)).namelist()]))
    for broken in (edited(sample, part, damage), sample[: data.draw(st.integers(0, len(sample)))]):
        with suppress(Unreadable):
            assert isinstance(read(broken), list)


def test_the_plain_first_cell_of_one_column_governs_the_others():
    found = read(saved(grid([["Banned software"], ["Dropbox"], ["Share your keys."]])))
    assert facts(found) == [
        "Sheet › Banned software › Dropbox",
        "Sheet › Banned software › Share your keys.",
    ]
