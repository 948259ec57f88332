"""`time.*`. A time is nanoseconds since 1970, alone or as `[ns, zone]`."""

from calendar import monthrange, timegm
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from kgguard._policy.builtins import layouts
from kgguard._policy.builtins.values import INT64, BuiltinError, Value, integer, string

_SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _zone(name: str) -> tzinfo | None:
    """None is this machine's own zone."""
    if name in ("", "UTC", "Local"):
        return None if name == "Local" else UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BuiltinError from None


def _at(seconds: int, zone: tzinfo | None) -> datetime:
    return (_EPOCH + timedelta(seconds=seconds)).astimezone(zone)


def _operand(value: Value) -> tuple[int, tzinfo | None, str]:
    """Its nanoseconds, zone and layout."""
    parts = value if isinstance(value, list) else [value]
    if not parts:
        raise BuiltinError
    zone, layout = [*map(string, parts[1:3]), "", ""][:2]
    return integer(parts[0]), _zone(zone), layout


def _moment(value: Value) -> datetime:
    nanoseconds, zone, _ = _operand(value)
    return _at(nanoseconds // _SECOND, zone)


def _in_range(nanoseconds: int) -> int:
    if nanoseconds not in INT64:
        raise BuiltinError
    return nanoseconds


def date(value: Value) -> list[int]:
    return list(_moment(value).timetuple()[:3])


def clock(value: Value) -> list[int]:
    return list(_moment(value).timetuple()[3:6])


def weekday(value: Value) -> str:
    return layouts.DAYS[_moment(value).weekday()]


def format_time(value: Value) -> str:
    nanoseconds, _, layout = _operand(value)
    return layouts.write(layout or "RFC3339Nano", _moment(value), nanoseconds % _SECOND)


def parse_ns(layout: Value, text: Value) -> int:
    return _in_range(layouts.read(string(layout), string(text)))


def parse_rfc3339_ns(text: Value) -> int:
    return parse_ns("RFC3339", text)


def add_date(value: Value, years: Value, months: Value, days: Value) -> int:
    """A day past the month's end runs on into the next month."""
    nanoseconds, zone, _ = _operand(value)
    start = _moment(value)
    year, month = divmod((start.year + integer(years)) * 12 + start.month - 1 + integer(months), 12)
    try:
        wall = timegm((year, month + 1, start.day + integer(days), *start.timetuple()[3:6]))
        # Go's choice for a wall time that a change of clocks skips or repeats.
        seconds = wall - _offset(wall - _offset(wall, zone), zone)
    except (ValueError, OverflowError):
        raise BuiltinError from None
    return _in_range(seconds * _SECOND + nanoseconds % _SECOND)


def _offset(seconds: int, zone: tzinfo | None) -> int:
    return timegm(_at(seconds, zone).timetuple()) - seconds


def diff(first: Value, second: Value) -> list[int]:
    """Years, months, days, hours, minutes and seconds, on the first one's calendar."""
    (one, zone, _), (other, _, _) = _operand(first), _operand(second)
    early, late = (_at(each // _SECOND, zone).timetuple() for each in sorted((one, other)))
    parts = [b - a for a, b in zip(early[:6], late[:6], strict=True)]
    sizes = (12, monthrange(early.tm_year, early.tm_mon)[1], 24, 60, 60)
    for place in range(5, 0, -1):
        if parts[place] < 0:
            parts[place] += sizes[place - 1]
            parts[place - 1] -= 1
    return parts
