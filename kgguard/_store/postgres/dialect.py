"""The spellings of SQLite's own that the ledger's queries use, and PostgreSQL's for them."""

import re
from functools import lru_cache
from itertools import count

_SPELLINGS = (
    (r"\bAS BLOB\b", "AS bytea"),
    (r"\bAS INTEGER\b", "AS bigint"),
    (r"\bx''", "''::bytea"),
    # These tell SQLite's planner which index to use, and which table to read first.
    (r"\bINDEXED BY \w+|\bNOT INDEXED\b", ""),
    (r"\bCROSS JOIN\b", "JOIN"),
    # Always over a list of integers.
    (r"\bjson_each\(\?\)", "(SELECT unnest(translate(?, '[]', '{}')::bigint[]) AS value)"),
    # Under the C collation, `lower` folds just the letters that NOCASE does.
    (r"(\w+) = \? COLLATE NOCASE", r'lower(\1) = lower(? COLLATE "C")'),
)
# PostgreSQL's text cannot hold NUL. Both escapes sort where their characters do.
_ESCAPES = {"\x00": "\x01\x01", "\x01": "\x01\x02"}
_ESCAPING = str.maketrans(_ESCAPES)
_MEANINGS = {escaped: plain for plain, escaped in _ESCAPES.items()}


@lru_cache(maxsize=512)
def translate(query: str) -> str:
    for ours, theirs in _SPELLINGS:
        query = re.sub(ours, theirs, query)
    numbers = count(1)
    return re.sub(r"\?(\d*)", lambda slot: f"${slot[1] or next(numbers)}", query)


def stored_text(text: str) -> bytes:
    return (text.translate(_ESCAPING) if "\x00" in text or "\x01" in text else text).encode()


def text_of(stored: bytes) -> str:
    text = stored.decode(errors="replace")
    return re.sub("\x01[\x01\x02]", lambda e: _MEANINGS[e[0]], text) if "\x01" in text else text
