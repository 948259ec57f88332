"""Go's time layouts, which show how 2006-01-02 15:04:05 -0700 would be written.

See https://pkg.go.dev/time#Layout. `strptime` cannot stand in: it follows the locale, stops at
microseconds, and takes other text than Go does.
"""

import re
from calendar import isleap, timegm
from datetime import date, datetime, timedelta

from kgguard._policy.builtins.values import BuiltinError

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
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
    "January": ("month", _MONTHS),
    "Jan": ("month", tuple(each[:3] for each in _MONTHS)),
    "Monday": ("weekday", DAYS),
    "Mon": ("weekday", tuple(each[:3] for each in DAYS)),
    "PM": ("half", ("AM", "PM")),
    "pm": ("half", ("am", "pm")),
}
_HOURS = r"[+-]0*(?:2[0-3]|1?\d)(?!\d)"
_ABBREVIATION = (
    rf"UTC|ChST|MeST|GMT(?:{_HOURS})?|{_HOURS}|(?:[A-Z]{{3,4}}T|WITA|[A-Z]{{3}})(?![A-Z])"
)
_FRACTION = r"(?:[.,]\d+)?"
_LIMITS = {"short_hour": 12, "hour": 23, "minute": 59, "second": 59}


def _split(layout: str) -> list[str]:
    """Literal text and elements in turn, starting and ending with text."""
    return _ELEMENT.split(_NAMED.get(layout, layout))


def write(layout: str, moment: datetime, nanosecond: int) -> str:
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


def read(layout: str, text: str) -> int:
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
