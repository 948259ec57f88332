"""`time.*`. A time is nanoseconds since 1970, alone or as `[ns, zone]`.

A layout shows how 2006-01-02 15:04:05 -0700 would be written, as in Go
(https://pkg.go.dev/time#Layout). `strptime` cannot stand in: it follows the locale, stops at
microseconds, and takes other text than Go does.
"""

import re
from calendar import isleap, monthrange, timegm
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from kgguard._english import MONTHS, WEEKDAYS
from kgguard._policy.builtins.values import INT64, BuiltinError, Value, integer, string

_SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_HOUR = 3600 * 10**9
_UNITS = {
    "ns": 1,
    **dict.fromkeys(("us", "µs", "μs"), 10**3),
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": _HOUR,
    "d": 24 * _HOUR,
    "w": 7 * 24 * _HOUR,
    "y": 365 * 24 * _HOUR,
}
_PART = re.compile(rf"(\d++\.?\d*+|\.\d++)({'|'.join(_UNITS)})", re.A)
_DURATION = re.compile(rf"[+-]?(?:(?:{_PART.pattern})+|0)", re.A)

_NAMED = {
    "ANSIC": "Mon Jan _2 15:04:05 2006",
    "UnixDate": "Mon Jan _2 15:04:05 MST 2006",
    "RubyDate": "Mon Jan 02 15:04:05 -0700 2006",
    "RFC822": "02 Jan 06 15:04 MST",
    "RFC822Z": "02 Jan 06 15:04 -0700",
    "RFC850": "Monday, 02-Jan-06 15:04:05 MST",
    "RFC1123": "Mon, 02 Jan 2006 15:04:05 MST",
    "RFC1123Z": "Mon, 02 Jan 2006 15:04:05 -0700",
    "RFC3339": "2006-01-02T15:04:05Z07:00",
    "RFC3339Nano": "2006-01-02T15:04:05.999999999Z07:00",
}
_ELEMENT = re.compile(
    r"(January|Jan(?![a-z])|Monday|Mon(?![a-z])|MST|002|0[1-6]|15|2006|__2|_2(?!006)|[1-5]|PM|pm"
    r"|[-Z]07(?:0000|:00:00|00|:00)?|[.,](?:0+|9+)(?![0-9]))"
)
_TWO, _ONE_OR_TWO = r"\d\d", r"\d\d?"
# Each element's field, the text that it reads, and the format that writes it.
_NUMERIC = {
    "2006": ("year", r"\d{4}", "04"),
    "06": ("short_year", _TWO, "02"),
    "01": ("month", _TWO, "02"),
    "1": ("month", _ONE_OR_TWO, ""),
    "02": ("day", _TWO, "02"),
    "_2": ("day", r" ?\d\d?", "2"),
    "2": ("day", _ONE_OR_TWO, ""),
    "002": ("year_day", r"\d{3}", "03"),
    "__2": ("year_day", r" {0,2}\d{1,3}", "3"),
    "15": ("hour", _ONE_OR_TWO, "02"),
    "03": ("short_hour", _TWO, "02"),
    "3": ("short_hour", _ONE_OR_TWO, ""),
    "04": ("minute", _TWO, "02"),
    "4": ("minute", _ONE_OR_TWO, ""),
    "05": ("second", _TWO, "02"),
    "5": ("second", _ONE_OR_TWO, ""),
}
_NAMES = {
    "January": ("month", MONTHS),
    "Jan": ("month", tuple(each[:3] for each in MONTHS)),
    "Monday": ("weekday", WEEKDAYS),
    "Mon": ("weekday", tuple(each[:3] for each in WEEKDAYS)),
    "PM": ("half", ("AM", "PM")),
    "pm": ("half", ("am", "pm")),
}
_HOURS = r"[+-]0*(?:2[0-3]|1?\d)(?!\d)"
_ABBREVIATION = (
    rf"UTC|ChST|MeST|GMT(?:{_HOURS})?|{_HOURS}|(?:[A-Z]{{3,4}}T|WITA|[A-Z]{{3}})(?![A-Z])"
)
_FRACTION = r"(?:[.,]\d+)?"
_LIMITS = {"short_hour": 12, "hour": 23, "minute": 59, "second": 59}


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


def calendar_date(value: Value) -> list[int]:
    """`time.date`: the year, month and day."""
    return list(_moment(value).timetuple()[:3])


def clock(value: Value) -> list[int]:
    """`time.clock`: the hour, minute and second."""
    return list(_moment(value).timetuple()[3:6])


def weekday(value: Value) -> str:
    """`time.weekday`: its English name."""
    return WEEKDAYS[_moment(value).weekday()]


def format_time(value: Value) -> str:
    """`time.format`. A third member of the operand is the layout."""
    nanoseconds, _, layout = _operand(value)
    return _write_layout(layout or "RFC3339Nano", _moment(value), nanoseconds % _SECOND)


def parse_ns(layout: Value, text: Value) -> int:
    """`time.parse_ns`. A time that does not fit in 64 bits is undefined."""
    return _in_range(_read_layout(string(layout), string(text)))


def parse_rfc3339_ns(text: Value) -> int:
    """`time.parse_ns` with the layout of RFC 3339."""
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


def parse_duration_ns(duration: Value) -> int:
    """Go's `time.ParseDuration`, with OPA's days, weeks and years."""
    text = string(duration)
    if not _DURATION.fullmatch(text):
        raise BuiltinError
    parts = (
        min(Decimal(size), Decimal(2**64)) * _UNITS[unit] for size, unit in _PART.findall(text)
    )
    return _in_range(sum(map(int, parts)) * (-1 if text.startswith("-") else 1))


def _split(layout: str) -> list[str]:
    """Literal text and elements in turn, starting and ending with text."""
    return _ELEMENT.split(_NAMED.get(layout, layout))


def _write_layout(layout: str, moment: datetime, nanosecond: int) -> str:
    fields = {
        **{name: getattr(moment, name) for name in ("year", "month", "day")},
        **{name: getattr(moment, name) for name in ("hour", "minute", "second")},
        "short_year": moment.year % 100,
        "short_hour": moment.hour % 12 or 12,
        "year_day": moment.timetuple().tm_yday,
        "weekday": moment.isoweekday(),
        "half": moment.hour // 12 + 1,
    }

    def written(element: str) -> str:
        if element in _NUMERIC:
            field, _, form = _NUMERIC[element]
            return format(fields[field], form)
        if element in _NAMES:
            field, names = _NAMES[element]
            return str(names[fields[field] - 1])
        if element == "MST":
            return moment.tzname() or ""
        if element[0] in "-Z":
            return _write_offset(element, (moment.utcoffset() or timedelta()) // timedelta(0, 1))
        fraction = element[0] + f"{nanosecond:09}"[: len(element) - 1]
        return fraction.rstrip("0").rstrip(".,") if element[1] == "9" else fraction

    return "".join(written(part) if i % 2 else part for i, part in enumerate(_split(layout)))


def _write_offset(element: str, offset: int) -> str:
    if element[0] == "Z" and not offset:
        return "Z"
    size = abs(offset)
    parts = (size // 3600, size // 60 % 60, size % 60)[: element.count("0") // 2 + 1]
    sign = "-" if offset <= -60 else "+"
    return sign + (":" if ":" in element else "").join(f"{part:02}" for part in parts)


class _Reader:
    """Takes the text from the left and never goes back, as Go does."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self.fields: dict[str, int] = {}

    def take(self, pattern: str) -> str:
        found = re.compile(pattern, re.A).match(self._text, self._at)
        if not found:
            raise BuiltinError
        self._at = found.end()
        return found[0]

    def literal(self, text: str) -> None:
        self.take(r"(?: ++|\Z)".join(map(re.escape, re.split(" +", text))))

    def element(self, element: str, following: str) -> None:
        if element in _NUMERIC:
            field, pattern, _ = _NUMERIC[element]
            self._number(field, int(self.take(pattern)))
            # A fraction may follow the seconds even where the layout has none.
            if field == "second" and not following.startswith((".", ",")):
                self._fraction(_FRACTION)
        elif element in _NAMES:
            field, names = _NAMES[element]
            name = self.take(f"(?{'' if field == 'half' else 'i'}:{'|'.join(names)})")
            self.fields[field] = [each.lower() for each in names].index(name.lower()) + 1
        elif element == "MST":
            # An abbreviation gives no offset. Go reads it as UTC on a machine that keeps UTC.
            self.fields["utc"] = self.take(_ABBREVIATION) == "UTC"
        elif element[0] in "-Z":
            self._offset(element)
        else:
            self._fraction(_FRACTION if element[1] == "9" else rf"[.,]\d{{{len(element) - 1}}}")

    def _number(self, field: str, number: int) -> None:
        if number > _LIMITS.get(field, number):
            raise BuiltinError
        if field == "short_year":
            number += 1900 if number >= 69 else 2000
        self.fields[field.removeprefix("short_")] = number

    def _fraction(self, pattern: str) -> None:
        if digits := self.take(pattern)[1:10]:
            self.fields["nanosecond"] = int(digits.ljust(9, "0"))

    def _offset(self, element: str) -> None:
        pattern = "[+-]" + re.sub(r"\d", r"\\d", element[1:])
        text = self.take(f"Z|{pattern}" if element[0] == "Z" else pattern)
        hours, minutes, seconds = [*map(int, re.findall(_TWO, text)), 0, 0, 0][:3]
        if hours > 24 or minutes > 60 or seconds > 60:
            raise BuiltinError
        self.fields["offset"] = (hours * 3600 + minutes * 60 + seconds) * (1 - 2 * ("-" in text))


def _read_layout(layout: str, text: str) -> int:
    """Nanoseconds since 1970."""
    reader, parts = _Reader(text), _split(layout)
    for i, part in enumerate(parts):
        if i % 2:
            reader.element(part, "".join(parts[i + 2 : i + 3]))
        else:
            reader.literal(part)
    reader.take(r"\Z")
    fields = reader.fields
    hour, half = fields.get("hour", 0), fields.get("half")
    hour += 12 if half == 2 and hour < 12 else -12 if half == 1 and hour == 12 else 0
    clock = (hour, fields.get("minute", 0), fields.get("second", 0))
    offset = 0 if fields.get("utc") else fields.get("offset", 0)
    seconds = timegm((*_day(fields).timetuple()[:3], *clock)) - offset
    return seconds * 10**9 + fields.get("nanosecond", 0)


def _day(fields: dict[str, int]) -> date:
    year = fields.get("year", 0)
    try:
        if "year_day" not in fields:
            return date(year, fields.get("month", 1), fields.get("day", 1))
        day = date(year, 1, 1) + timedelta(fields["year_day"] - 1)
    except (ValueError, OverflowError):
        raise BuiltinError from None
    agrees = (fields.get("month", day.month), fields.get("day", day.day)) == (day.month, day.day)
    if not agrees or not 1 <= fields["year_day"] <= 365 + isleap(year):
        raise BuiltinError
    return day
