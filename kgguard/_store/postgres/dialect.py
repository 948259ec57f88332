"""The spellings of SQLite's own that the ledger's queries use, and PostgreSQL's for them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

_SPELLINGS = (
    (r"\bAS BLOB\b", "AS bytea"),
    (r"\bAS INTEGER\b", "AS bigint"),
    (r"\bx''", "''::bytea"),
    # These tell SQLite's planner which index to use, and which table to read first.
    (r"\bINDEXED BY \w+|\bNOT INDEXED\b", ""),
    (r"\bCROSS JOIN\b", "JOIN"),
    # Always over a list of integers.
    (r"\bjson_each\(\?\)", "(SELECT unnest(translate(?, '[]', '{}')::bigint[]) AS value)"),
    (
        r"\bjson_group_array\((.*)\) FROM",
        r"coalesce(array_to_json(array_agg(\1))::text, '[]') FROM",
    ),
    # Under the C collation, `lower` folds just the letters that NOCASE does.
    (r"(\w+) = \? COLLATE NOCASE", r'lower(\1) = lower(? COLLATE "C")'),
)
_PLAIN_INSERT = re.compile(r"(INSERT INTO [^?]+ VALUES )\(([?\d, ]+)\)( ON CONFLICT DO NOTHING)?")
# PostgreSQL's text cannot hold NUL. Both escapes sort where their characters do.
_ESCAPES = {"\x00": "\x01\x01", "\x01": "\x01\x02"}
_ESCAPING = str.maketrans(_ESCAPES)
_MEANINGS = {escaped: plain for plain, escaped in _ESCAPES.items()}


def translate(query: str) -> str:
    for ours, theirs in _SPELLINGS:
        query = re.sub(ours, theirs, query)
    numbers = count(1)
    return re.sub(r"\?(\d*)", lambda slot: f"${slot[1] or next(numbers)}", query)


translate_often = lru_cache(maxsize=512)(translate)


def as_one_insert(query: str, rows: Sequence[Sequence[Any]]) -> tuple[str, list[Any]] | None:
    """One statement for what `query` does with each row, if it is a plain insert."""
    plain = _PLAIN_INSERT.fullmatch(query)
    if plain is None:
        return None
    start, listed, end = plain.groups("")
    order = [int(n) - 1 if n else i for i, n in enumerate(re.findall(r"\?(\d*)", listed))]
    numbers = count(1)
    tuples = (", ".join([f"${next(numbers)}" for _ in order]) for _ in rows)
    return f"{start}({'), ('.join(tuples)}){end}", [row[i] for row in rows for i in order]


def stored_text(text: str) -> bytes:
    return (text.translate(_ESCAPING) if "\x00" in text or "\x01" in text else text).encode()


def text_of(stored: bytes) -> str:
    text = stored.decode(errors="replace")
    return re.sub("\x01[\x01\x02]", lambda e: _MEANINGS[e[0]], text) if "\x01" in text else text
