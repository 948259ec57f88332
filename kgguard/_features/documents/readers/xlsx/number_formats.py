"""A cell's value as Excel shows it under a number format (ECMA-376 part 1, 18.8.31).

It differs from Excel only where the display would be ambiguous: a date that is all digits, or
whose look depends on the locale, is given in ISO 8601; a year always has four digits; and a
negative number that only a colour marks keeps its minus.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

from kgguard._english import MONTHS, WEEKDAYS

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}

_LONGEST_CODE = 255
_TOKEN = re.compile(
    r'"[^"]*"?|[\\_*].?|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|e+|g+|b+|a{3,}|.',
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+\.?\d*)\]")
_COLOUR = re.compile(r"\[(black|white|red|green|blue|yellow|magenta|cyan|color\s*\d+)\]")
_ENGLISH = re.compile(r"[0-9a-f]{0,2}09|en(-\w+)?")
# By the number of sections. The last one takes what the others leave.
_DEFAULT_CONDITIONS: dict[int, list[tuple[str, float] | None]] = {
    1: [None],
    2: [(">=", 0), None],
    3: [(">", 0), ("<", 0), None],
}
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=2_000, rounding=ROUND_HALF_UP)
_DAY = 86_400


class Unshowable(Exception):
    """Excel would show `####`, or the format is not one that this module can follow."""


@dataclass(frozen=True, slots=True)
class Shown:
    """`text` is empty where the format hides the value. `colour` is as named, in lower case."""

    text: str
    colour: str = ""


@dataclass(frozen=True, slots=True)
class _Section:
    # A literal starts with a quote. Every other token is a code, in lower case.
    tokens: tuple[str, ...]
    condition: tuple[str, float] | None
    colour: str
    localised: bool
    is_date: bool


def show_text(text: str, code: str) -> Shown:
    """Text under a format, which may add to it or hide it."""
    sections = _sections(code)
    section = sections[-1]
    if len(sections) < 4 and "@" not in section.tokens:
        return Shown(text)
    if section.tokens.count("@") > 2:
        raise Unshowable
    shown = "".join(text if token == "@" else _literal(token) for token in section.tokens)
    return Shown(shown.strip(), section.colour)


def show_number(value: float, code: str, *, date1904: bool = False) -> Shown:
    """A finite number under a format."""
    sections = _sections(code)[:3]
    if "@" in sections[-1].tokens:
        sections = sections[:-1] or _sections("General")
    section, signed = _choose(sections, value)
    if section.is_date:
        text = _moment(value, section, date1904)
    else:
        # Excel keeps 15 significant digits, and rounds those, so 1.005 shows as 1.01.
        text, nonzero = _number(Decimal(f"{abs(value):.15g}"), list(section.tokens))
        if signed and value < 0 and nonzero and text.strip():
            text = f"-{text.lstrip()}"
    return Shown(" ".join(text.split()), section.colour)


@lru_cache(maxsize=1024)
def _sections(code: str) -> tuple[_Section, ...]:
    if len(code) > _LONGEST_CODE:
        raise Unshowable
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code or "General"):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    return tuple(map(_section, parts))


def _section(written: list[str]) -> _Section:
    tokens: list[str] = []
    condition, colour, localised = None, "", False
    for token in written:
        low = token.lower()
        if token[0] == '"':
            tokens.append('"' + token.strip('"'))
        elif token[0] in "\\_*":
            tokens.append('"' + {"\\": token[1:], "_": " ", "*": " "}[token[0]])
        elif found := _CONDITION.fullmatch(token):
            condition = found[1], float(found[2])
        elif found := _COLOUR.fullmatch(low):
            colour = found[1]
        elif token.startswith("[$"):
            symbol, _, locale = token[2:-1].partition("-")
            tokens.append('"' + symbol)
            localised |= bool(locale) and not _ENGLISH.fullmatch(locale.lower())
        elif token[0] != "[" or re.fullmatch(r"\[(h+|m+|s+)\]", low):
            is_code = len(low) > 1 or low in "0123456789#?.,%/@ymdhs"
            tokens.append(low if is_code else '"' + token)
    is_date = any(token[0] in "ymdhs[" for token in tokens)
    if not is_date:
        # Letters that are codes only in a date, as in `0 GB`, keep their case.
        cased = {token.lower(): '"' + token for token in written if token[0] in "eEgGbB"}
        codes = ("general", "e+", "e-")
        tokens = [token if token in codes else cased.get(token, token) for token in tokens]
    elif any(token.lower()[0] in "egb" for token in written):
        # These count years by an era or another calendar.
        tokens, localised = [*tokens, "yyyy"], True
    return _Section(tuple(tokens), condition, colour, localised, is_date)


def _choose(sections: tuple[_Section, ...], value: float) -> tuple[_Section, bool]:
    """The section for a value, and whether a minus sign must be added to it."""
    defaults = _DEFAULT_CONDITIONS[len(sections)]
    for index, (section, default) in enumerate(zip(sections, defaults, strict=True)):
        if (condition := section.condition or default) is None:
            only_negative = index == 1 and sections[0].condition in (None, (">=", 0), (">", 0))
        elif COMPARISONS[condition[0]](value, condition[1]):
            sign, bound = condition
            only_negative = (sign == "<" and bound <= 0) or (sign in ("<=", "=") and bound < 0)
        else:
            continue
        # Where only a colour marks a negative number, plain text needs the minus.
        marked = only_negative and _marks(section) - _marks(sections[0 if index else -1])
        return section, not marked
    return _sections("General")[0], True


def _marks(section: _Section) -> set[str]:
    return {token for token in section.tokens if token[0] == '"' and token[1:].strip()}


def _literal(token: str) -> str:
    return token.removeprefix('"')


def _rounded(value: Decimal, places: int) -> Decimal:
    return value.quantize(Decimal(1).scaleb(-places), context=_EXACT)


def _general(value: Decimal) -> str:
    if value and not -10 < value.adjusted() < 15:
        digits, _, exponent = f"{value:.5E}".partition("E")
        return f"{digits.rstrip('0').rstrip('.')}E{int(exponent):+03}"
    # Excel shows ten digits. Large numbers keep their units and cents here.
    return f"{_rounded(value, max(2, 9 - value.adjusted())).normalize():f}"


def _number(value: Decimal, tokens: list[str]) -> tuple[str, bool]:
    """The unsigned text, and whether it shows more than zero."""
    value = value.scaleb(2 * tokens.count("%"))
    if "general" in tokens:
        return "".join(_general(value) if t == "general" else _literal(t) for t in tokens), True
    if not any(token in _DIGITS for token in tokens):
        return "".join(map(_literal, tokens)), True
    for at, token in enumerate(tokens):
        if token in ("e+", "e-"):
            return _scientific(value, tokens[:at], token, tokens[at + 1 :]), True
        if token == "/" and 0 < at < len(tokens) - 1 and tokens[at - 1] in _DIGITS:
            after = tokens[at + 1]
            if after in _DIGITS or after.isdecimal():
                return _fraction(value, tokens[:at], tokens[at + 1 :]), True
    return _decimal(value, tokens)


def _decimal(value: Decimal, written: list[str]) -> tuple[str, bool]:
    tokens: list[str] = []
    grouped = False
    for at, token in enumerate(written):
        if token != "," or not tokens or tokens[-1] not in (*_DIGITS, "."):
            tokens.append(token)
        elif at + 1 < len(written) and written[at + 1] in _DIGITS:
            grouped = True
        else:
            value = value.scaleb(-3)
    point = tokens.index(".") if "." in tokens else len(tokens)
    value = _rounded(value, sum(token in _DIGITS for token in tokens[point:]))
    whole, _, decimals = f"{value:f}".partition(".")
    digits = iter(decimals.rstrip("0"))
    tail = "".join(
        next(digits, "0" if token == "0" else "") if token in _DIGITS else _literal(token)
        for token in tokens[point:]
    )
    return _integer(whole.lstrip("0"), tokens[:point], grouped) + tail, bool(value)


def _integer(digits: str, tokens: list[str], grouped: bool) -> str:
    slots = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if not slots:
        return "".join(map(_literal, tokens)) + digits
    if "0" in tokens:
        digits = digits.zfill(len(slots) - slots.index(tokens.index("0")))
    left = [
        f"{digit}," if grouped and after and after % 3 == 0 else digit
        for digit, after in zip(digits, reversed(range(len(digits))), strict=True)
    ]
    parts = list(map(_literal, tokens))
    for at in reversed(slots[1:]):
        parts[at] = left.pop() if left else ""
    parts[slots[0]] = "".join(left)
    return "".join(parts)


def _scientific(value: Decimal, before: list[str], mark: str, after: list[str]) -> str:
    point = before.index(".") if "." in before else len(before)
    step = max(1, sum(token in _DIGITS for token in before[:point]))
    places = sum(token in _DIGITS for token in before[point:])
    exponent = value.adjusted() // step * step if value else 0
    if _rounded(value.scaleb(-exponent), places) >= 10**step:
        exponent += step
    sign = "-" if exponent < 0 else mark[1].strip("-")
    mantissa, _ = _decimal(value.scaleb(-exponent), before)
    return f"{mantissa}E{sign}{_integer(str(abs(exponent)), after, False)}"


def _fraction(value: Decimal, before: list[str], after: list[str]) -> str:
    while before and before[-1] in _DIGITS:
        before.pop()
    below = ""
    while after and (after[0] in _DIGITS or after[0].isdecimal()):
        below += after.pop(0)
    if below.isdecimal() and int(below):
        denominator = int(below)
        numerator = int(_rounded(value * denominator, 0))
    else:
        nearest = Fraction(value).limit_denominator(10 ** len(below) - 1)
        numerator, denominator = nearest.as_integer_ratio()
    suffix = "".join(map(_literal, after))
    if not any(token in _DIGITS for token in before):
        return f"{''.join(map(_literal, before))}{numerator}/{denominator}{suffix}"
    whole, numerator = divmod(numerator, denominator)
    digits = str(whole) if whole or not numerator else ""
    text = _integer(digits, [token for token in before if token != ","], "," in before)
    return f"{text}{numerator}/{denominator}{suffix}" if numerator else text.rstrip() + suffix


def _moment(value: float, section: _Section, date1904: bool) -> str:
    tokens = _with_minutes(section.tokens)
    dated = [at for at, token in enumerate(tokens) if token[0] in "ymd"]
    if abs(value) > 3e6 or (value < 0 and not date1904):
        raise Unshowable
    places = min(tokens.count("0"), 3)
    ticks = int(_rounded(Decimal(f"{abs(value):.15g}") * _DAY, places).scaleb(places))
    seconds, part = divmod(ticks, 10**places)
    fields = _clock(seconds, tokens)
    if dated:
        day = _date(seconds // _DAY, date1904)
        fields |= _calendar(day)
        if iso := _iso(day, [tokens[at] for at in dated], section.localised):
            timed = any(token[0] in "hns" for token in tokens[dated[0] : dated[-1]])
            if timed or section.localised:
                tokens = ['"' + iso, *_plain_time(tokens)]
            else:
                tokens[dated[0] : dated[-1] + 1] = ['"' + iso]
    decimals = iter(str(part).zfill(places))
    text = "".join(
        next(decimals, "0") if token == "0" else fields.get(token, _literal(token))
        for token in tokens
    )
    if value < 0 and dated:
        raise Unshowable
    return f"-{text}" if value < 0 else text


def _with_minutes(written: tuple[str, ...]) -> list[str]:
    """`m` is minutes after hours or before seconds, and becomes `n`. Long runs are shortened."""
    tokens = list(written)
    codes = [at for at, token in enumerate(tokens) if token[0] in "ymdhs["]
    letters = ["", *(tokens[at].lstrip("[")[0] for at in codes), ""]
    for index, at in enumerate(codes):
        token = tokens[at]
        if token in ("m", "mm") and (letters[index] == "h" or letters[index + 2] == "s"):
            tokens[at] = "n" * len(token)
        elif token[0] == "[":
            tokens[at] = f"[{token[1:-1][:2]}]"
        else:
            tokens[at] = "yyyy" if token[0] == "y" else token[: 2 if token[0] in "hs" else 4]
    return tokens


def _plain_time(tokens: list[str]) -> list[str]:
    if "h" not in tokens and "hh" not in tokens:
        return []
    seconds = ['":', "ss"] if "s" in tokens or "ss" in tokens else []
    half = ['" ', "am/pm"] if "am/pm" in tokens or "a/p" in tokens else []
    return ['" ', "hh", '":', "nn", *seconds, *half]


def _clock(seconds: int, tokens: list[str]) -> dict[str, str]:
    hour = seconds // 3600 % 24
    fields = {"am/pm": "AM" if hour < 12 else "PM", "a/p": "A" if hour < 12 else "P"}
    if "am/pm" in tokens or "a/p" in tokens:
        hour = hour % 12 or 12
    for code, count in (("h", hour), ("n", seconds // 60 % 60), ("s", seconds % 60)):
        fields |= {code: str(count), code * 2: f"{count:02}"}
    for code, count in (("h", seconds // 3600), ("m", seconds // 60), ("s", seconds)):
        fields |= {f"[{code}]": str(count), f"[{code * 2}]": f"{count:02}"}
    return fields


def _date(serial: int, date1904: bool) -> date:
    # The 1900 system has a 0 January and a 29 February, which no calendar has.
    if not date1904 and serial in (0, 60):
        raise Unshowable
    epoch = date(1904, 1, 1) if date1904 else date(1899, 12, 31 if serial < 60 else 30)
    try:
        return epoch + timedelta(serial)
    except OverflowError:
        raise Unshowable from None


def _calendar(day: date) -> dict[str, str]:
    month, weekday = MONTHS[day.month - 1], WEEKDAYS[day.weekday()]
    return {
        "yyyy": str(day.year),
        "m": str(day.month),
        "mm": f"{day.month:02}",
        "mmm": month[:3],
        "mmmm": month,
        "d": str(day.day),
        "dd": f"{day.day:02}",
        "ddd": weekday[:3],
        "dddd": weekday,
    }


def _iso(day: date, codes: list[str], localised: bool) -> str:
    """The date in ISO 8601, or nothing if the format's own form is unambiguous."""
    has_day = "d" in codes or "dd" in codes
    if localised or (len(codes) > 1 and ("m" in codes or "mm" in codes)):
        is_month = not has_day and not any(code[0] == "d" for code in codes)
        return day.isoformat()[: 7 if is_month else 10]
    return ""
