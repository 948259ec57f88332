"""Opens the zip package of a Word or Excel file, and refuses one that is unsafe to parse."""

import codecs
import copy
import io
import posixpath
import zipfile
import zlib
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote
from xml.parsers import expat

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Unreadable

Kind = Literal["docx", "xlsx"]

PARTS = 50_000
# Empty elements cost time and memory out of all proportion to their bytes.
TAGS: dict[Kind, int] = {"docx": 10_000_000, "xlsx": 30_000_000}
XML_SUFFIXES = (".xml", ".rels", ".vml")

_CHUNK = 1 << 16
# A parser holds one tag or text whole, and each attribute takes far more memory than its bytes.
_TOKEN_BYTES = 10_000_000
_TOKEN_ATTRIBUTES = 20_000
_PROGRAMS: dict[Kind, str] = {"docx": "Word", "xlsx": "Excel"}
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_OLE_STREAMS = {
    "WordDocument": "an old Word file (.doc); open it in Word and save it as .docx",
    "Workbook": "an old Excel file (.xls); open it in Excel and save it as .xlsx",
    "PowerPoint Document": "an old PowerPoint file (.ppt); export it as PDF",
}
_FOLDERS = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
_PACKAGES = {
    "docx": "a Word file; rename it to end in .docx",
    "xlsx": "an Excel file; rename it to end in .xlsx",
    "pptx": "a PowerPoint file; export it as PDF",
    "xlsb": "a binary Excel file (.xlsb); open it in Excel and save it as .xlsx",
    "odf": "an OpenDocument file; open it and save it as .docx or .xlsx",
    "zip": "a zip archive; unpack it and ingest the files in it",
}
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)


def damaged(kind: Kind) -> Unreadable:
    """The error for a package whose content is broken."""
    return Unreadable(
        f"is damaged or cut short; get a new copy, or open it in {_PROGRAMS[kind]} and save it"
    )


def open_package(data: bytes, kind: Kind) -> zipfile.ZipFile:
    """The package, or `Unreadable`.

    Each part whose name ends in one of `XML_SUFFIXES` is known to unpack, within the limits, and
    to have no DTD, so it declares no entity. It may still be malformed XML. Other parts are not
    checked, and must not be unpacked.
    """
    if not data.startswith(b"PK"):
        raise _not_a_zip(data, kind)
    # ZipFile builds its whole directory on opening, so the entries are counted first.
    if data.count(b"PK\x01\x02") > PARTS:
        raise limits.too_many(PARTS, "parts")
    try:
        package = zipfile.ZipFile(io.BytesIO(data))
        if any(info.flag_bits & 1 for info in package.infolist()):
            raise _encrypted(kind)
        if (found := _kind_of(package, kind)) != kind:
            raise _misnamed(kind, _PACKAGES[found])
        _check_parts(package, kind)
    except _ZIP_ERRORS:
        raise damaged(kind) from None
    return package


def xml_parts(package: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The parts that `open_package` has checked, by their names in lower case."""
    named = {info.filename.lower().replace("\\", "/"): info for info in package.infolist()}
    return {name: info for name, info in named.items() if name.endswith(XML_SUFFIXES)}


def relationships_part(part: str) -> str:
    """The name of the part that lists what this one refers to."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def relationship(source: str, kind: str | None, target: str | None) -> tuple[str, str]:
    """A relationship's short kind, such as "styles", and the name of the part that it leads to."""
    path = posixpath.join("/", posixpath.dirname(source), unquote(target or "").replace("\\", "/"))
    return (kind or "").rpartition("/")[2], posixpath.normpath(path).lstrip("/").lower()


def _encrypted(kind: Kind) -> Unreadable:
    return Unreadable(
        f"is encrypted; open it in {_PROGRAMS[kind]} and save a copy with no password or protection"
    )


def _misnamed(kind: Kind, what: str) -> Unreadable:
    return Unreadable(f"is not a .{kind} file: it seems to be {what}")


def _not_a_zip(data: bytes, kind: Kind) -> Unreadable:
    if not data:
        return Unreadable("is empty; get a new copy")
    if data.startswith(_OLE):
        if _has_stream(data, "EncryptedPackage"):
            return _encrypted(kind)
        # One such file can embed another, so the stream that the name suggests is tried first.
        for stream in ("Workbook" if kind == "xlsx" else "WordDocument", *_OLE_STREAMS):
            if _has_stream(data, stream):
                return _misnamed(kind, _OLE_STREAMS[stream])
        return _misnamed(kind, f"an old Office file; open it and save it as .{kind}")
    head = data[:2048]
    if b"%PDF-" in head:
        return _misnamed(kind, "a PDF; rename it to end in .pdf")
    if head.startswith(b"{\\rtf"):
        return _misnamed(kind, "an RTF file; open it in Word and save it as .docx")
    if b"<html" in head.lower() or b"<!doctype html" in head.lower():
        return _misnamed(kind, "a web page; rename it to end in .html")
    if head.removeprefix(codecs.BOM_UTF8).startswith(b"<?xml"):
        return _misnamed(kind, f"plain XML; open it in {_PROGRAMS[kind]} and save it as .{kind}")
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_utf16 or all(byte >= 0x20 or byte in b"\t\n\f\r" for byte in head):
        suffix = ".csv" if kind == "xlsx" else ".txt"
        return _misnamed(kind, f"plain text; rename it to end in {suffix}")
    return damaged(kind)


def _has_stream(data: bytes, name: str) -> bool:
    # [MS-CFB] 2.6.1: a directory entry's name is in UTF-16, and ends in a null.
    return f"{name}\0".encode("utf-16-le") in data


def _kind_of(package: zipfile.ZipFile, expected: Kind) -> str:
    names = {name.lower().replace("\\", "/") for name in package.namelist()}
    if "xl/workbook.bin" in names:
        return "xlsb"
    folders = {name.partition("/")[0] for name in names}
    kinds = [kind for folder, kind in _FOLDERS.items() if folder in folders]
    if kinds:
        return expected if expected in kinds else kinds[0]
    if {"mimetype", "content.xml"} <= names:
        return "odf"
    # The folders' names are only a custom.
    return expected if "[content_types].xml" in names else "zip"


def _check_parts(package: zipfile.ZipFile, kind: Kind) -> None:
    parts = [info for info in package.infolist() if info.filename.lower().endswith(XML_SUFFIXES)]
    if sum(info.file_size for info in parts) > limits.UNPACKED_BYTES:
        raise Unreadable(
            f"unpacks to more than {limits.UNPACKED_BYTES >> 20} MB; split it into smaller files"
        )
    # With two parts of one name, Office and this reader could each show a different one.
    if len({info.filename.lower() for info in parts}) < len(parts):
        raise damaged(kind)
    tags = 0
    for info in parts:
        # ECMA-376 part 2 allows no other method, and zipfile unpacks the others without a bound.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(kind)
        # Asking for one byte more shows up a part that understates its size.
        longer = copy.copy(info)
        longer.file_size += 1
        length = equals = 0
        with package.open(longer) as stream:
            while chunk := stream.read(_CHUNK):
                if stream.tell() <= _CHUNK:
                    _check_prolog(chunk, kind)
                if found := chunk.count(b"<"):
                    tags, length, equals = tags + found, 0, 0
                else:
                    length, equals = length + len(chunk), equals + chunk.count(b"=")
                if length > _TOKEN_BYTES or equals > _TOKEN_ATTRIBUTES:
                    raise damaged(kind)
                if tags > TAGS[kind]:
                    raise limits.too_many(TAGS[kind], "XML tags")
            if stream.tell() != info.file_size:
                raise damaged(kind)


class _RootReached(Exception):
    pass


def _check_prolog(head: bytes, kind: Kind) -> None:
    """Refuses a DTD, as ECMA-376 part 2 requires, and a prolog that could conceal one."""

    def doctype(*_: object) -> None:
        raise Unreadable(
            f"holds an XML DTD, which {_PROGRAMS[kind]} never writes; ask for a new copy"
        )

    def root(*_: object) -> None:
        raise _RootReached

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = doctype
    parser.StartElementHandler = root
    with suppress(_RootReached):
        with suppress(expat.ExpatError, LookupError):
            parser.Parse(head)
        raise damaged(kind)
