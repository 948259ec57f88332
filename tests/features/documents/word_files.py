"""Builds Word files for tests and benchmarks, from fragments of WordprocessingML."""

import io
import random
import zipfile
from xml.sax.saxutils import escape

MAIN = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
NAMESPACES = (
    f'xmlns:w="{MAIN}" xmlns:v="urn:schemas-microsoft-com:vml"'
    ' xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"'
    ' xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
    ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    ' xmlns:wp="http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing"'
    ' xmlns:wps="http://schemas.microsoft.com/office/word/2010/wordprocessingShape"'
    ' xmlns:w14="http://schemas.microsoft.com/office/word/2010/wordml"'
)
BOLD = "<w:b/>"


def setting(**values: object) -> str:
    """Elements that each have only a `val`."""
    return "".join(f'<w:{tag} w:val="{value}"/>' for tag, value in values.items())


def run(text: str, properties: str = "") -> str:
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def paragraph(*content: str, style: str = "", properties: str = "") -> str:
    """Each piece of content is XML, or else text for a plain run."""
    runs = "".join(each if each.startswith("<") else run(each) for each in content)
    styled = setting(pStyle=style) if style else ""
    return f"<w:p><w:pPr>{styled}{properties}</w:pPr>{runs}</w:p>"


def listed(key: int, level: int = 0) -> str:
    return f"<w:numPr>{setting(ilvl=level, numId=key)}</w:numPr>"


def item(text: str, key: int = 1, level: int = 0) -> str:
    return paragraph(text, properties=listed(key, level))


def cell(content: str = "", properties: str = "") -> str:
    if not content.startswith(("<w:p>", "<w:tbl>")):
        content = paragraph(content)
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{content}</w:tc>"


def row(*cells: str, properties: str = "") -> str:
    inner = "".join(each if each.startswith("<w:tc>") else cell(each) for each in cells)
    return f"<w:tr><w:trPr>{properties}</w:trPr>{inner}</w:tr>"


def table(*rows: str, properties: str = "") -> str:
    return f"<w:tbl><w:tblPr>{properties}</w:tblPr><w:tblGrid/>{''.join(rows)}</w:tbl>"


def style(key: str, inner: str = "", name: str = "", kind: str = "paragraph") -> str:
    return (
        f'<w:style w:type="{kind}" w:styleId="{key}">{setting(name=name or key)}{inner}</w:style>'
    )


def level(index: int, form: str, text: str, inner: str = "", start: int = 1) -> str:
    indent = f'<w:pPr><w:ind w:left="{720 * (index + 1)}" w:hanging="360"/></w:pPr>'
    values = setting(start=start, numFmt=form, lvlText=text)
    return f'<w:lvl w:ilvl="{index}">{values}{inner}{indent}</w:lvl>'


def abstract(key: int, *levels: str) -> str:
    return f'<w:abstractNum w:abstractNumId="{key}">{"".join(levels)}</w:abstractNum>'


def num(key: int, of: int, inner: str = "") -> str:
    return f'<w:num w:numId="{key}">{setting(abstractNumId=of)}{inner}</w:num>'


STYLES = (
    style("Title")
    + style("Caption", name="caption")
    + "".join(
        style(f"Heading{n}", f"<w:pPr>{setting(outlineLvl=n - 1)}</w:pPr>", f"heading {n}")
        for n in (1, 2, 3)
    )
)
# List 1 is clauses, and list 2 is bullets.
NUMBERING = (
    abstract(
        1,
        level(0, "decimal", "%1."),
        level(1, "decimal", "%1.%2"),
        level(2, "lowerLetter", "(%3)"),
        level(3, "lowerRoman", "(%4)"),
    )
    + abstract(2, level(0, "bullet", "•"), level(1, "bullet", "o"))
    + num(1, 1)
    + num(2, 2)
)


def zipped(files: dict[str, str | bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _relationships(targets: dict[str, str]) -> str:
    inner = "".join(
        f'<Relationship Id="{kind}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{inner}</Relationships>'


def parts(*body: str, styles: str = "", numbering: str = "", **others: str) -> dict[str, str]:
    """The files of a package. `others` are further parts, such as `footnotes`."""
    related = {"styles": STYLES + styles, "numbering": NUMBERING + numbering, **others}
    types = "".join(
        f'<Override PartName="/word/{kind}.xml" ContentType="application/vnd.openxmlformats-'
        f'officedocument.wordprocessingml.{kind.replace("document", "document.main")}+xml"/>'
        for kind in ("document", *related)
    )
    return {
        "[Content_Types].xml": (
            '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
            '<Default Extension="rels"'
            f' ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{types}'
            "</Types>"
        ),
        "_rels/.rels": _relationships({"officeDocument": "word/document.xml"}),
        "word/_rels/document.xml.rels": _relationships({kind: f"{kind}.xml" for kind in related}),
        "word/document.xml": (
            f"<w:document {NAMESPACES}><w:body>{''.join(body)}</w:body></w:document>"
        ),
        **{
            f"word/{kind}.xml": f"<w:{kind} {NAMESPACES}>{inner}</w:{kind}>"
            for kind, inner in related.items()
        },
    }


def document(*body: str, **others: str) -> bytes:
    return zipped(dict(parts(*body, **others)))


def _choices(text: str) -> list[str]:
    return text.split(", ")


_ROLES = _choices(
    "duty engineer, data steward, payroll clerk, site manager, legal counsel, internal auditor, "
    "release captain, vendor liaison, privacy officer, network analyst, treasurer, archivist"
)
_ACTIONS = _choices(
    "review, encrypt, archive, reconcile, approve, label, inspect, countersign, restore, export, "
    "redact, catalogue, test, renew"
)
_THINGS = _choices(
    "supplier invoices, access badges, firewall rules, backup tapes, incident reports, travel "
    "claims, signing certificates, visitor logs, training records, loan agreements, lab samples, "
    "customer complaints, floor plans, software licences, meter readings, shipping manifests"
)
_SITES = _choices(
    "Lisbon, Nairobi, Osaka, Calgary, Tallinn, Perth, Bogota, Leeds, Pune, Geneva, Austin, Accra, "
    "Bergen, Quito, Hanoi, Porto"
)
_EVENTS = _choices(
    "a contract ends, an audit opens, the quarter closes, a fault is reported, a regulator asks, "
    "the owner changes, a new system goes live, the board meets, a drill finishes"
)
_SENTENCES = (
    "The {role} in {site} must {action} all {thing} within {n} days after {event}.",
    "When {event}, the {site} {role} will {action} at least {n} {thing}.",
    "Only the {role} may {action} {thing} that {site} has held for over {n} weeks.",
    "No more than {n} {thing} may wait in {site} for the {role} to {action} them.",
    "Every {n} hours, the {role} has to {action} the {thing} sent from {site}.",
    "{site} allows its {role} {n} minutes to {action} urgent {thing} once {event}.",
)


def long_document(pages: int) -> bytes:
    """A policy of about 450 words a page, in which no sentence is repeated."""
    chance = random.Random(0)
    seen: set[str] = set()

    def sentence() -> str:
        while True:
            text = chance.choice(_SENTENCES).format(
                role=chance.choice(_ROLES),
                action=chance.choice(_ACTIONS),
                thing=chance.choice(_THINGS),
                site=chance.choice(_SITES),
                event=chance.choice(_EVENTS),
                n=chance.randrange(2, 400),
            )
            if text not in seen:
                seen.add(text)
                return text

    def prose(count: int) -> str:
        look = '<w:rFonts w:ascii="Arial"/>' + setting(color="222222", sz=22, lang="en-GB")
        return paragraph(*(run(f"{sentence()} ", look) for _ in range(count)))

    body = [paragraph("Operations policy", style="Title")]
    for page in range(1, pages + 1):
        if page % 10 == 1:
            body.append(paragraph(f"Part {page // 10 + 1}", style="Heading1"))
        site = chance.choice(_SITES)
        records = [
            row(f"{thing} {page}".capitalize(), chance.choice(_ROLES), f"{days} days")
            for thing in chance.sample(_THINGS, 4)
            for days in [chance.randrange(2, 400)]
        ]
        body += [
            paragraph(f"Section {page}: {chance.choice(_THINGS)}", style="Heading2"),
            *(prose(4) for _ in range(4)),
            item(f"These rules apply in {site} from week {page}:"),
            *(item(sentence(), level=depth) for depth in (1, 2, 2, 1, 1)),
            table(row("Record", "Owner", "Kept for", properties="<w:tblHeader/>"), *records),
            prose(4),
        ]
    return document(*body)
