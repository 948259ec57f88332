"""One record of a JSON or CSV file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from kgguard._features.documents.blocks import Place
from kgguard._features.documents.times import DateOrder, date_order, parse_time
from kgguard._files import BadLine
from kgguard._limits import FIELD_CHARS

FIELDS = ("name", "body", "domain", "valid_at", "provenance", "document", "link")
# What people and other tools call a record's domain.
GROUP_FIELDS = ("group", "groups", "group_id", "groupid", "group_name")


@dataclass(frozen=True)
class Source:
    """`place` is safe to print. `fields` is all that the record held, used or not."""

    place: str
    fields: Mapping[str, Any]
    name: str
    body: str
    domain: str = ""
    valid_at: datetime | None = None
    provenance: str = ""
    # If it names a document, it is a section of that, and a later version can replace it.
    document: str = ""
    link: str = ""
    file: str = ""
    line: int | None = None
    format: str = "text"

    @property
    def cited_place(self) -> Place:
        return Place(line=self.line)


@dataclass(frozen=True)
class Invalid:
    """A malformed record. The problem quotes none of it."""

    place: str
    problem: str


class Fields(NamedTuple):
    place: str
    line: int | None
    values: Mapping[str, Any]


Row = Fields | Invalid


def field_name(label: str) -> str:
    """`Valid At` and `valid-at` both mean `valid_at`."""
    name = "_".join(label.casefold().replace("-", " ").split())
    return "valid_at" if name == "validat" else name


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sources(rows: Iterable[Row], file: str) -> Iterator[Source | Invalid]:
    """The rows of one file, whose dates are read alike."""
    listed = list(rows)
    order = date_order(
        value
        for row in listed
        if not isinstance(row, Invalid)
        for label, value in row.values.items()
        if isinstance(value, str) and field_name(label) == "valid_at"
    )
    for row in listed:
        if isinstance(row, Invalid):
            yield row
            continue
        try:
            yield _source(row, file, order)
        except BadLine as problem:
            yield Invalid(row.place, str(problem))


def _source(row: Fields, file: str, order: DateOrder) -> Source:
    texts: dict[str, str] = {}
    for label, value in row.values.items():
        if (name := field_name(label)) not in (*FIELDS, *GROUP_FIELDS) or value is None:
            continue
        if name in ("document", "link") and isinstance(value, dict | list | bool):
            continue
        if name in texts:
            raise BadLine(f"{name} is given twice; keep one")
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise BadLine(f"{name} is not text; write it as a string")
        texts[name] = with_newlines(str(value)).strip()
        if "\0" in texts[name]:
            raise BadLine(f"{name} holds a NUL character; remove it")
        if name != "body" and len(texts[name]) > FIELD_CHARS:
            raise BadLine(f"{name} is longer than {FIELD_CHARS:,} characters; shorten it")
    for name in ("name", "body"):
        if not texts.get(name):
            raise BadLine(f"{name} is missing or blank; every record needs a name and a body")
    domains = {texts[name] for name in ("domain", *GROUP_FIELDS) if texts.get(name)}
    if len(domains) > 1:
        raise BadLine("its domain and its group differ; keep one, or rename the other field")
    return Source(
        row.place,
        row.values,
        texts["name"],
        texts["body"],
        next(iter(domains), ""),
        parse_time(texts.get("valid_at", ""), order),
        texts.get("provenance", ""),
        texts.get("document", ""),
        texts.get("link", ""),
        file,
        row.line,
    )
