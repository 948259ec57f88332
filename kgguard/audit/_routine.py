"""Reading the entries that make up nearly all of a log, without parsing each of them.

One read's entry differs from the last only in a few slots: its place, times, hashes and IDs. What
lies between the slots is parsed in full once, as a form. A slot's text cannot change the JSON
around it, so every entry of that form is well-formed too.
"""

import re

from kgguard.audit._documents import parse_entry
from kgguard.audit._entry import MAX_ENTRY_BYTES, Entry

_NUMBER = rb"0|[1-9][0-9]{0,14}"
_ID = rb"[A-Za-z0-9_.:-]++"
_ROUTINE = (
    rb'(\{"action":"[^"]*+","auth":"[^"]*+",)'
    rb'(?:"content":\{"root":"(?P<root>.{64})","size":1\},)?+'
    rb'("control":[^,]*+,(?:"data":\{[^}]*+\},)?+(?:"group":"[^"]*+",)?+)'
    rb'(?:"ids":\["(?P<ids>' + _ID + rb'(?:","' + _ID + rb')*+)"\],)?+'
    rb'(?:("input":\{(?:[^}]*+\}){1,3}?,"time":)(?P<asked>' + _NUMBER + rb")\},)?+"
    rb'"marks":"(?P<marks>.{64})","nonce":"(?P<nonce>[0-9a-f]{32})",'
    rb'("operation":"[^"]*+",(?:"os_user":"[^"]*+",)?+"outcome":"[^"]*+","policy":".{64}",)'
    rb'"prev":"(?P<prev>.{64})",("principal":"[^"]*+","reasons":\[[^\]]*+\],)'
    rb'"seq":(?P<seq>' + _NUMBER + rb"),"
    rb'"time":"(?P<time>[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}Z)",'
    rb'("v":1,"via":"[^"]*+"\})'
)
_MOST_FORMS = 2048

# An entry of the same form, then this one's own seq, time, IDs, prev, marks and content's root.
# A plain tuple, since making a named one would take a tenth of the time to verify an entry.
Routine = tuple[Entry, int, str, list[bytes], bytes, bytes, bytes | None]


class Forms:
    def __init__(self) -> None:
        self._match = re.compile(_ROUTINE, re.DOTALL).fullmatch
        self._known: dict[tuple[object, ...], Entry | None] = {}

    def read(self, body: bytes) -> Routine | None:
        """None says nothing of the body: parse it.

        Otherwise it holds no statement, has one item of content or none, and is well-formed
        provided that its three hashes are, which the caller must find equal to its own.
        """
        match = self._match(body)
        if match is None or len(body) >= MAX_ENTRY_BYTES:
            return None
        a, root, b, ids, c, _, marks, _, d, prev, e, seq, time, f = match.groups()
        key = a, b, c, d, e, f, root is None, ids is None
        try:
            like = self._known[key]
        except KeyError:
            if len(self._known) >= _MOST_FORMS:
                self._known.clear()
            like = self._known[key] = _filled(match, 1) and _filled(match, 2)
        if like is None:
            return None
        return like, int(seq), time.decode(), ids.split(b'","') if ids else [], prev, marks, root


def _filled(match: re.Match[bytes], digit: int) -> Entry | None:
    """The entry with this digit in every slot, if each slot is the field that it seems to be.

    A form could hold one digit's values at the top, with its slots nested, but not two digits'.
    """
    text = str(digit)
    slots = {
        **dict.fromkeys(("root", "marks", "prev"), text * 64),
        **dict.fromkeys(("ids", "asked", "seq"), text),
        "nonce": text * 32,
        "time": f"{text * 4}-01-01T00:00:00.000000Z",
    }
    used = {name: value for name, value in slots.items() if match[name] is not None}
    body = bytearray(match.string)
    for name in sorted(used, key=match.start, reverse=True):
        body[match.start(name) : match.end(name)] = used[name].encode()
    try:
        entry = parse_entry(bytes(body))
    except ValueError:
        return None
    content = entry.content
    fields = {
        "root": content and (content.root if content.size == 1 else ""),
        "ids": None if entry.ids is None else "|".join(entry.ids),
        "asked": None if entry.input is None else repr(entry.input.get("time")),
        **{name: str(getattr(entry, name)) for name in ("marks", "prev", "seq", "nonce", "time")},
    }
    found = {name: value for name, value in fields.items() if value is not None}
    return entry if found == used and entry.statement is None else None
