"""Reads an Excel workbook: what each visible sheet shows, and a list of what it does not.

Sheets are streamed from their XML. openpyxl's streaming mode gives neither merged cells nor hidden
rows, and its full mode makes an object for every cell that a merged range covers.
"""

from xml.etree.ElementTree import ParseError

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Block, Box, Place, Progress, Unread
from kgguard._features.documents.readers import ooxml, sheet
from kgguard._features.documents.readers.xlsx.book import Book, Package, is_on, unescaped
from kgguard._features.documents.readers.xlsx.worksheet import Worksheet


def read(data: bytes, progress: Progress) -> list[Block]:
    """A `Box` for each visible sheet that holds anything, and an `Unread` for each other one."""
    with ooxml.open_package(data, "xlsx") as archive:
        try:
            return _workbook(Package(archive), progress)
        # A missing part, an index past the end of a list, or a number that is not one.
        except (ParseError, LookupError, ValueError, ArithmeticError):
            raise ooxml.damaged("xlsx") from None


def _workbook(package: Package, progress: Progress) -> list[Block]:
    main = dict(package.links("").values()).get("officeDocument", "xl/workbook.xml")
    links = package.links(main)
    book = Book(package)
    listed = []
    for element in package.elements(main, ("sheet", "workbookPr", "calcPr")):
        if element.tag == "sheet":
            listed.append(element)
            if len(listed) > limits.PAGES:
                raise limits.too_many(limits.PAGES, "sheets")
        book.date1904 |= is_on(element.get("date1904"))
        book.recalculates |= is_on(element.get("fullCalcOnLoad"))
    if not listed:
        raise ooxml.damaged("xlsx")
    visible = {}
    for element in listed:
        if element.get("state", "visible") == "visible":
            ids = [value for name, value in element.items() if name.endswith("}id")]
            kind, part = links[ids[0]]
            visible[element] = kind, package.claim(part)
    sheet.Budget().spend(sum(package.values(part) for _, part in visible.values()))
    parts = dict(links.values())
    if "theme" in parts:
        book.load_theme(parts["theme"])
    if "styles" in parts:
        book.load_styles(parts["styles"])
    if "sharedStrings" in parts:
        strings = sheet.Budget()
        for element in package.elements(parts["sharedStrings"], ("si",)):
            strings.spend(1 + len(element) // 2)
            book.strings.append(book.text(element))
    found: list[Block] = []
    for done, element in enumerate(listed, 1):
        if element not in visible:
            found.append(Unread("a hidden sheet", Place()))
        else:
            name = unescaped(element.attrib["name"])
            kind, part = visible[element]
            if kind != "worksheet":
                why = "a chart" if kind == "chartsheet" else "a sheet of macros or dialogs"
                found.append(Unread(why, Place(sheet=name)))
            elif inside := Worksheet(book, name).read(part):
                found.append(Box(name, tuple(inside), Place(sheet=name)))
        progress(done, len(listed))
    return found
