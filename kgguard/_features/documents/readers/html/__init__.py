"""Reads HTML as a browser would show it, without its navigation. Nothing is fetched or run."""

import re

import turbohtml
import webencodings

from kgguard._features.documents.blocks import Block, Unreadable
from kgguard._features.documents.readers.html.source import prepare
from kgguard._features.documents.readers.html.walker import walk

_BINARY = re.compile(r"\A(?:%PDF-|PK\x03\x04|\{\\rtf|GIF8[79]a)|\x00")
_OTHER_FORMAT = "is not HTML, but a file of another format; give it its right extension"


def read(data: bytes) -> list[Block]:
    """The blocks of an HTML file, which is UTF-8 unless it declares another encoding."""
    text = _decode(data).replace("\r\n", "\n").replace("\r", "\n")
    return walk(prepare(text, markdown=False))


def _decode(data: bytes) -> str:
    head = turbohtml.parse(data[:4096], positions=False)
    declared = head.select_one("meta[charset], meta[http-equiv=content-type i][content*=charset i]")
    xml = re.match(rb"<\?xml[^>]{0,100}encoding=[\"']([\w-]+)", data)
    name = head.encoding if declared else xml[1].decode() if xml else None
    encoding = webencodings.lookup(name or "") or webencodings.UTF8
    text: str
    text, encoding = webencodings.decode(data, encoding, errors="replace")
    if _BINARY.search(text):
        raise Unreadable(_OTHER_FORMAT)
    try:
        webencodings.decode(data, encoding, errors="strict")
    except UnicodeError:
        raise Unreadable(
            f"is not valid {encoding.name}; save it as UTF-8, or give its <meta charset>"
        ) from None
    return text
