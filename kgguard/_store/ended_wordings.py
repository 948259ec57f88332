"""The words of a group's facts that have an end date. Unchecked, so each is proved before use."""

from collections.abc import Iterator

import orjson

from kgguard._store.schema import PLACE_BITS
from kgguard._store.sql import stream
from kgguard._store.view import View

# `|| ''` makes SQLite scan the table, which is quicker than visiting each row through an index.
_WITH_AN_END = (
    "SELECT r.id, coalesce(CAST(c.body AS BLOB), x'') FROM records AS r "
    "CROSS JOIN proposals AS p ON p.grp = r.grp AND p.status = 'applied' AND p.closed = r.applied "
    f"LEFT JOIN content AS c ON c.place = (p.seq << {PLACE_BITS}) + r.item "
    "WHERE r.ends IS NOT NULL AND r.grp || '' = ?"
)


def ended_wordings(view: View, group: str) -> Iterator[tuple[str, str | None, str]]:
    """Each fact's UUID, its text (None if its row is unreadable), and any quote that it cites."""
    for uuid, body in stream(view.db, _WITH_AN_END, (group,)):
        try:
            fact = orjson.loads(body)
            text, quote = str(fact["fact"]), str((fact.get("source") or {}).get("quote") or "")
        except (ValueError, LookupError, TypeError, AttributeError):
            yield uuid, None, ""
        else:
            yield uuid, text, quote
