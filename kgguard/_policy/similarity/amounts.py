"""Gives rates, fractions and spoken clock times one form each: "twice a day", "every 12 hours".

It reads what `normalise` wrote. Fingerprints are made without this step, so it may change freely.
"""

import re

from kgguard._policy.similarity.normalise import UNITS, plain_number

_PERIODS = {unit: UNITS[unit] for unit in ("minute", "hour", "day", "week", "month", "year")} | {
    "quarter": (3, "month")
}
_PERIOD_NAMES = {f"{size}{base}": unit for unit, (size, base) in _PERIODS.items()}
_PERIOD = "|".join(_PERIODS)
_NUMBER = r"(?<![\w.:])([0-9]{1,12}(?:\.[0-9]{1,6})?)"
_ORDINALS = {"thirteenth": "13", "fourteenth": "14", "sixteenth": "16", "seventeenth": "17",
             "eighteenth": "18", "nineteenth": "19"}  # fmt: skip
_FRACTIONS = frozenset({"half", "quarter", "past"})


def restated(tokens: list[str]) -> list[str]:
    tokens = [_ORDINALS.get(token, token) for token in tokens]
    text = " ".join(tokens)
    # The patterns take longer to compile than a comparison does, so each waits for its word.
    if not _FRACTIONS.isdisjoint(tokens):
        text = re.sub(
            r"\b(half|(?:a )?quarter) (past|to) ([0-9]{1,2})(?::00)?(?![\w.:])", _clock, text
        )
        text = re.sub(rf"\b(?:an? )?({_PERIOD}) and a half\b", lambda m: _span(m[1], 1.5), text)
        text = re.sub(rf"{_NUMBER} and a half ({_PERIOD})s\b", _and_a_half, text)
        text = re.sub(rf"{_NUMBER}(second|month) and a half\b", _half_more, text)
        text = re.sub(r"\ba quarter of (?:an hour|3600second)\b", "900second", text)
        text = re.sub(rf"\bhalf an? ({_PERIOD})\b", lambda m: _span(m[1], 0.5), text)
        text = re.sub(r"\bhalf a 1(0{2,9})\b", lambda m: f"5{m[1][1:]}", text)
    if "times" in tokens:
        text = re.sub(rf"\b([1-9][0-9]?) times (?:an?|per|every|each) ({_PERIOD})\b", _rate, text)
    if "every other " in text:
        text = re.sub(rf"\bevery other ({_PERIOD})\b", lambda m: f"every {_span(m[1], 2)}", text)
    tokens = text.split()
    return [
        _PERIOD_NAMES.get(token, token) if at and tokens[at - 1] == "every" else token
        for at, token in enumerate(tokens)
    ]


def _span(period: str, count: float) -> str:
    size, base = _PERIODS[period]
    return f"{plain_number(size * count)}{base}"


def _rate(found: re.Match[str]) -> str:
    return f"every {_span(found[2], 1 / int(found[1]))}"


def _and_a_half(found: re.Match[str]) -> str:
    return _span(found[2], float(found[1]) + 0.5)


def _half_more(found: re.Match[str]) -> str:
    period = _PERIOD_NAMES.get(found[1] + found[2])
    return _span(period, 1.5) if period else found[0]


def _clock(found: re.Match[str]) -> str:
    minutes = (30 if found[1] == "half" else 15) * (1 if found[2] == "past" else -1)
    hour, minute = divmod((int(found[3]) * 60 + minutes) % (24 * 60), 60)
    return f"{hour}:{minute:02}"
