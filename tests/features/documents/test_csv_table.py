import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Box, Heading, Place, Table, Unread, Unreadable
from kgguard._features.documents.readers import csv_table

PLAIN = ["#Service|#Owner|#Tier", "Search|Ops|1", "Billing|Finance|2"]


def text_of(cell):
    return "".join(block.text for block in cell.blocks)


def outline(blocks):
    """One string for each row or block. `#` marks a header, and `>` each further column."""
    found = []
    for block in blocks:
        if isinstance(block, Table):
            found += [
                "|".join("#" * c.header + text_of(c) + ">" * (c.columns - 1) for c in row.cells)
                for row in block.rows
            ]
        elif isinstance(block, Box):
            found += [f"[{block.title}]", *outline(block.blocks)]
        elif isinstance(block, Unread):
            found.append(f"? {block.why}")
        else:
            found.append(f"= {block.text}" if isinstance(block, Heading) else block.text)
    return found


@pytest.mark.parametrize(
    "text",
    [
        "Service,Owner,Tier\nSearch,Ops,1\nBilling,Finance,2",
        "Service;Owner;Tier\nSearch;Ops;1\nBilling;Finance;2\n",
        "Service\tOwner\tTier\nSearch\tOps\t1\nBilling\tFinance\t2\n",
        "| Service | Owner | Tier |\n|---|---|---|\n| Search | Ops | 1 |\n|Billing|Finance|2|\n",
        "\ufeffsep=;\nService;Owner;Tier\nSearch;Ops;1\nBilling;Finance;2\n",
        "\n\nService,Owner,Tier\n\nSearch,Ops,1\n,,\n\nBilling,Finance,2\n,,\n",
        ",Service,,Owner,Tier,,\n,Search,,Ops,1,,\n,Billing,,Finance,2,,\n",
        "Service,Owner,Tier\nSearch,Ops,1,\nBilling,Finance,2,\n",
        "Service,Owner,Tier\nSearch,Ops,1\nService,Owner,Tier\nBilling,Finance,2\n",
        ' Service , "Owner" , Tier \n"Search" ,  Ops , ="1"\n Billing , "Finance", "2" \n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert outline(csv_table.read(text)) == PLAIN


@pytest.mark.parametrize(
    ("above", "expected"),
    [
        ("Services\n", ["= Services"]),
        ("Services,,\nIn production,,\n,,\n", ["= Services", "= In production"]),
        ("Exported:,2024-01-31\n", ["#Exported:|2024-01-31"]),
        ("Services\nPrepared by,Ann\n\n", ["= Services", "Prepared by|Ann"]),
        ("# Exported: 2024-01-31\n", ["? the time of an export"]),
        ("Generated on 31.01.2024 09:30\n", ["? the time of an export"]),
        ("# Valid until: 2024-01-31\n", ["# Valid until: 2024-01-31"]),
        ("Who,,,\n", ["= Who"]),
        ("Services, by owner\n", ["Services|by owner"]),
        ("Services, by owner, in full\n\n", ["Services|by owner|in full"]),
    ],
)
def test_what_is_above_the_header_is_not_taken_for_it(above, expected):
    text = above + "Service,Owner,Tier\nSearch,Ops,1\nBilling,Finance,2\n"
    assert outline(csv_table.read(text)) == expected + PLAIN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dish,Sauce\nPasta,Pesto\n", ["#Dish|#Sauce", "Pasta|Pesto"]),
        ("1,2\n3,4\n", ["1|2", "3|4"]),
        ("Search,12\nBilling,8\n", ["Search|12", "Billing|8"]),
        ("AC-1,Access\nAU-12,Audit\n", ["AC-1|Access", "AU-12|Audit"]),
        ("Search,Ops\nBilling,Ops\n", ["Search|Ops", "Billing|Ops"]),
        ("Zone,2023,2024\nEU,5,7\n", ["#Zone|#2023|#2024", "EU|5|7"]),
        (",Read,Write\nAdmin,x,x\nGuest,x,\n", ["|#Read|#Write", "Admin|x|x", "Guest|x|"]),
        ("Owner,Ops\nVersion,3\n", ["#Owner|Ops", "#Version|3"]),
        ("Host\nalpha\n\nbeta;gamma\n", ["#Host", "alpha", "beta;gamma"]),
        ("Rule\nLock it\n" + '"Stop, then call"\n', ["#Rule", "Lock it", "Stop, then call"]),
        ("Teil;Preis\nA;1,5\nB;2,5\n", ["#Teil|#Preis", "A|1,5", "B|2,5"]),
        ("Host,Tags\na,x;y;z\nb,u;v;w\n", ["#Host|#Tags", "a|x;y;z", "b|u;v;w"]),
        ("Service,Owner\n", ["? a header row with no data under it"]),
        (
            ",2023,,2024,\nZone,H1,H2,H1,H2\nEU,1,2,3,4\n",
            ["|#2023>|#2024>", "#Zone|#H1|#H2|#H1|#H2", "EU|1|2|3|4"],
        ),
        (
            "Service,Days\nMail,30\n\nSearch,unlimited\nChat,7\n\nSource: the wiki\n",
            ["#Service|#Days", "Mail|30", "Search|unlimited", "Chat|7", "Source: the wiki"],
        ),
        (
            "Service,Owner\nSearch,Ops\n\nVendor,Country\nAcme,Peru\n",
            ["#Service|#Owner", "Search|Ops", "#Vendor|#Country", "Acme|Peru"],
        ),
        (
            "Service,Owner\nSearch,Ops\n\nRetired,\nFax,Mailroom\n",
            ["#Service|#Owner", "Search|Ops", "Retired>", "Fax|Mailroom"],
        ),
        (
            "Details,,Values,\nHost,Owner,Seats,Cost\nalpha,Ops,1,2\n",
            ["#Details>|#Values>", "#Host|#Owner|#Seats|#Cost", "alpha|Ops|1|2"],
        ),
        (
            "Zone,Disk,Disk\nCode,Low,High\nEU,1,2\n",
            ["#Zone|#Disk|#Disk", "#Code|#Low|#High", "EU|1|2"],
        ),
        ("\n,,\n", []),
    ],
)
def test_headers_are_told_from_data(text, expected):
    assert outline(csv_table.read(text)) == expected


def test_a_row_is_placed_at_its_first_line():
    text = 'sep=,\nService,Note\n\nSearch,"One\ntwo"\nBilling,Three\n'
    (table,) = csv_table.read(text)
    assert [row.place for row in table.rows] == [Place(line=2), Place(line=4), Place(line=6)]
    texts = [[cell.blocks[0].text for cell in row.cells] for row in table.rows]
    assert texts == [["Service", "Note"], ["Search", "One\ntwo"], ["Billing", "Three"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Service,Owner\nSearch,Ops, EU\nBilling,Finance\n", "more cells on line 2"),
        ("Dish,Sauce\nPasta,Pesto,Red\n", "more cells on line 2"),
        ("Dish,Sauce\nPasta,Pesto\n\nRice,Soy,Dark\n", "more cells on line 4"),
        ("Service,Owner,Note\nMail,Ops,\nSearch,Ops, EU,\n", "more cells on line 3"),
        ("Betrag\n1,5\n2,5\n", "more cells on line 2"),
        ("Rule\nLock it\nStop, then call\n", "more cells on line 3"),
        ('Service,Owner\nSearch,"Ops\nBilling,Finance\n', "quoted cell on line 2"),
        ('Service;Owner\nSearch;"Ops\nBilling;"Finance"\n', "quoted cell on line 2"),
        ("Service,Owner,Tier\nSearch,Ops,1\nBilling,Fin", "ends inside the row on line 3"),
        ("Service,Owner,Tier\nSearch,Ops,1\nBil", "ends inside the row on line 3"),
    ],
)
def test_a_row_that_could_be_misread_is_refused_with_its_line(text, message):
    with pytest.raises(Unreadable, match=message):
        csv_table.read(text)


@pytest.mark.parametrize("text", ["a,b\n" * 30, '"a","b"\n' * 30, "," * 60 + "a\n"])
def test_too_many_cells_are_refused(text, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 50)
    with pytest.raises(Unreadable, match="more than 50 cells"):
        csv_table.read(text)


CELLS = st.text('ab1 ,;|\t"\né', max_size=8).map(lambda text: f"x{text}y")


@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_every_cell_comes_out_once_under_its_header(body, separator, quoting, titled):
    saved = io.StringIO()
    writer = csv.writer(saved, delimiter=separator, quoting=quoting, lineterminator="\n")
    rows = [("Service", "Owner", "Note"), *body]
    writer.writerows([["Services"], []] * titled + rows)
    *titles, table = csv_table.read(saved.getvalue())
    assert len(titles) == titled
    assert [tuple(map(text_of, row.cells)) for row in table.rows] == rows
    assert [row.cells[0].header for row in table.rows] == [True] + [False] * len(body)


@given(st.lists(st.sampled_from([*',,,;\t|"\n\n\n :\0\r', "Name", "a", "7", "2024", "²"])))
def test_any_text_is_read_or_refused(pieces):
    try:
        assert isinstance(csv_table.read("".join(pieces)), list)
    except Unreadable as error:
        assert "line" in str(error)
