"""Builders of PDFs for tests and benchmarks."""

import io
import random
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import simpleSplit
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import BaseDocTemplate, Frame, PageTemplate, Paragraph

WIDTH, HEIGHT = 612, 792
BODY = ParagraphStyle("body", fontName="Helvetica", fontSize=10, leading=12.5, spaceAfter=7)


def drawn(*pages: Callable[[Canvas], object], **options: Any) -> bytes:
    """A PDF with one page for each function that draws on it."""
    file = io.BytesIO()
    canvas = Canvas(file, pagesize=(WIDTH, HEIGHT), invariant=True, **options)
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def write(
    canvas: Canvas,
    lines: str | Iterable[str],
    x: float = 72,
    y: float = 700,
    size: float = 10,
    font: str = "Helvetica",
) -> float:
    """Draws lines downward from `y`, and gives the height of the next."""
    canvas.setFont(font, size)
    for line in [lines] if isinstance(lines, str) else lines:
        canvas.drawString(x, y, line)
        y -= 1.25 * size
    return y


def typed(*pages: Sequence[str]) -> bytes:
    """A PDF of exactly these lines on each page."""
    return drawn(*(lambda canvas, lines=lines: write(canvas, lines) for lines in pages))


def paragraph(markup: str, bullet: str | None = None, **style: Any) -> Paragraph:
    """A paragraph for `flowed`, in ReportLab's markup."""
    return Paragraph(markup, ParagraphStyle("own", BODY, **style), bulletText=bullet)


def heading(text: str, size: float) -> Paragraph:
    """A bold heading for `flowed`."""
    return paragraph(text, fontName="Helvetica-Bold", fontSize=size, leading=1.25 * size)


def item(marker: str, text: str, depth: int = 0) -> Paragraph:
    """An item with a hanging indent, for `flowed`."""
    return paragraph(text, marker, bulletIndent=28 * depth, leftIndent=28 * depth + 28)


def flowed(story: Sequence[Any], columns: int = 1) -> bytes:
    """Lets the text wrap over columns and numbered pages."""
    file = io.BytesIO()
    width = (WIDTH - 144) / columns
    frames = [Frame(72 + at * width, 72, width, HEIGHT - 144) for at in range(columns)]

    def number(canvas: Canvas, document: Any) -> None:
        write(canvas, f"Page {document.page}", 290, 40, 9)

    template = PageTemplate(frames=frames, onPage=number)
    document = BaseDocTemplate(
        file, pagesize=(WIDTH, HEIGHT), pageTemplates=[template], invariant=1
    )
    document.build(list(story))
    return file.getvalue()


def assembled(
    content: bytes, catalog: bytes = b"", page: bytes = b"", pages: int = 1, packed: bool = False
) -> bytes:
    """A PDF around a content stream. /F is Helvetica, /X has no Unicode, and /L is a layer."""
    stream = content if packed else zlib.compress(content)
    kids = b" ".join(b"%d 0 R" % (7 + at) for at in range(pages))
    leaf = (
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 3 0 R"
        b"/Resources<</Font<</F 4 0 R/X 5 0 R>>/Properties<</L 6 0 R>>>>%s>>" % page
    )
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % catalog,
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (pages, kids),
        b"<</Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream" % (len(stream), stream),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        b"<</Type/Font/Subtype/Type0/BaseFont/X/Encoding/Identity-H/DescendantFonts[<</Type/Font"
        b"/Subtype/CIDFontType2/BaseFont/X/CIDToGIDMap/Identity/DW 600"
        b"/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>>>]>>",
        b"<</Type/OCG/Name(Draft)>>",
        *[leaf] * pages,
    ]
    return from_objects(objects)


def from_objects(objects: Sequence[bytes]) -> bytes:
    """A PDF of these objects, numbered from 1. The first is its catalog."""
    file, table = bytearray(b"%PDF-1.7\n"), bytearray(b"0000000000 65535 f \n")
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(file))
    return bytes(file + b"xref\n0 %d\n" % size + table + trailer)


def inflating(megabytes: int) -> bytes:
    """A small file whose one content stream inflates to this size."""
    packer = zlib.compressobj()
    chunk = b" " * (1 << 20)
    first = packer.compress(chunk) + packer.flush(zlib.Z_FULL_FLUSH)
    again = packer.compress(chunk) + packer.flush(zlib.Z_FULL_FLUSH)
    return assembled(first + again * (megabytes - 1), packed=True)


def _choices(text: str) -> list[str]:
    return text.split(", ")


_TEAMS = _choices(
    "payments, billing, security, legal, platform, support, research, finance, logistics, "
    "identity, storage, network, privacy, treasury, claims, procurement, mobile, analytics"
)
_ROLES = _choices("lead, auditor, engineer, manager, analyst, director, steward, operator")
_VERBS = _choices(
    "review, encrypt, archive, approve, rotate, inspect, reconcile, label, test, sign, export, "
    "restore, classify, publish, verify, delete"
)
_THINGS = _choices(
    "access logs, signing keys, vendor contracts, backup tapes, firewall rules, customer invoices, "
    "training records, incident reports, build artifacts, visitor badges, tax filings, "
    "service accounts, risk registers, laptop images, payroll files, change requests"
)
_SITES = _choices(
    "Dublin, Osaka, Lagos, Denver, Madrid, Perth, Quito, Oslo, Mumbai, Seoul, Nairobi, Lyon, "
    "Toronto, Cairo, Lisbon, Austin"
)
_EVENTS = _choices(
    "a release, an outage, an audit, a merger, a complaint, a resignation, a failed drill, "
    "a court order, a new contract, a site move"
)
_FORMS = (
    "The {team} {role} must {verb} the {thing} in {site} within {count} days of {event}.",
    "After {event}, the {team} team in {site} has {count} hours to {verb} its {thing}.",
    "Only the {team} {role} may {verb} {thing} that {site} has held for over {count} weeks.",
    "In {site}, {thing} are kept for {count} months unless the {team} {role} reports {event}.",
    "Contractors in {site} must not {verb} more than {count} {thing} without the {team} {role}.",
    "Every {count} days a {team} {role} from {site} will {verb} a sample of the {thing}.",
)


def sentences(seed: int = 0) -> Iterable[str]:
    """Policy-like sentences without end, no two the same."""
    chance, used = random.Random(seed), set()
    parts = {
        "team": _TEAMS,
        "role": _ROLES,
        "verb": _VERBS,
        "thing": _THINGS,
        "site": _SITES,
        "event": _EVENTS,
    }
    while True:
        picked = {name: chance.choice(options) for name, options in parts.items()}
        sentence = chance.choice(_FORMS).format(count=chance.randint(2, 400), **picked)
        if sentence not in used:
            used.add(sentence)
            yield sentence


def long_document(pages: int) -> bytes:
    """A handbook of about 450 words a page, with headings, running headers and page numbers."""
    source = iter(sentences())

    def draw(canvas: Canvas) -> None:
        number = canvas.getPageNumber()
        write(canvas, "Example Corp Controls Handbook", y=756, size=8)
        write(canvas, f"Page {number} of {pages}", 280, 36, 8)
        y = 710.0
        if number == 1:
            y = write(canvas, "Controls Handbook", y=y, size=20, font="Helvetica-Bold")
        for section in (2 * number - 1, 2 * number):
            title = f"{section} {_THINGS[section % 16].capitalize()} for {_TEAMS[section % 17]}"
            y = write(canvas, title, y=y - 8, size=13, font="Helvetica-Bold")
            for count in (5, 4, 5):
                text = " ".join(next(source) for _ in range(count))
                y = write(canvas, simpleSplit(text, "Helvetica", 10, WIDTH - 144), y=y) - 7

    return drawn(*[draw] * pages)
