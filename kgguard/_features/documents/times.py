"""Dates as people and spreadsheets spell them. What could be read two ways is refused."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from kgguard._files import BadLine

DateOrder = Literal["day", "month"] | None

_FIX = "write it as 2026-01-31 or 2026-01-31T09:00:00Z"
_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4})(?!\d)", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d{1,2})[./-](\d{1,2})(?!\d)", re.ASCII)
_FULL_YEAR = re.compile(r"(?<![\d:+])\d{4}(?!\d)")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
# A parser would read GMT+2 as POSIX does, with the opposite sign.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)", re.IGNORECASE)


def date_order(values: Iterable[str]) -> DateOrder:
    """Which comes first in a file's dates, if some of them, such as 31/01/2026, show it."""
    dates = [found for value in values if (found := _YEAR_LAST.match(value.strip()))]
    day, month = (any(int(each[part]) > 12 for each in dates) for part in (1, 3))
    return None if day == month else "day" if day else "month"


def parse_time(text: str, order: DateOrder) -> datetime | None:
    """A time with no zone is in UTC."""
    if not text:
        return None
    try:
        moment = _parse(" ".join(text.split()), order)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except BadLine:
        raise
    except (ValueError, ArithmeticError):
        raise BadLine(f"valid_at is not a whole date with a four-digit year; {_FIX}") from None


def _parse(text: str, order: DateOrder) -> datetime:
    # Longer runs of digits are counts of seconds, which ISO 8601 could take for a date.
    if not (text.isdigit() and len(text) != 8):
        with suppress(ValueError):
            return datetime.fromisoformat(text.upper())
    if found := _YEAR_FIRST.match(text):
        text = f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}{text[found.end() :]}"
    elif found := _YEAR_LAST.match(text):
        day, month = _day_and_month(int(found[1]), int(found[3]), found[2], order)
        text = f"{found[4]}-{month:02}-{day:02}{text[found.end() :]}"
    elif not (_MONTH_NAME.search(text) and _FULL_YEAR.search(text)):
        raise ValueError
    if found:
        # The parser would swap an impossible month with the day.
        datetime.fromisoformat(text[:10])
    from dateutil import parser

    text = _NAMED_OFFSET.sub("", text)
    # A part that the text lacks comes from the default, so two defaults expose it.
    first, second = (
        parser.parse(text, default=default, tzinfos=_zone)
        for default in map(datetime.fromisoformat, ("2000-01-01", "2004-03-03"))
    )
    if first != second:
        raise ValueError
    return first


def _day_and_month(first: int, second: int, mark: str, order: DateOrder) -> tuple[int, int]:
    if second > 12 or (first <= 12 and order == "month"):
        return second, first
    if first > 12 or first == second or order == "day" or mark == ".":
        return first, second
    raise BadLine(f"valid_at is ambiguous, as either the day or the month could be first; {_FIX}")


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise BadLine("valid_at abbreviates its time zone, which is ambiguous; write +01:00 or Z")
    return offset
