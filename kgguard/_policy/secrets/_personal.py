"""Personal data. It is flagged and never refused, since a fact may rightly be about a person."""

import importlib
import re

from kgguard._policy.secrets._base import Findings, Lazy

_EMAIL = Lazy(r"@(?<=[\w.+-]@)(?<!\bgit@)(?:[\w-]{1,63}+\.){1,5}[A-Za-z]{2}")
_HINT = Lazy(r"[0-9](?:[ ().-]{0,2}[0-9]){5}")
_PHONE = Lazy(
    r"(?<![\w+])\+[1-9](?:[ ().-]{0,2}\d){7,14}(?!\w)"
    r"|(?<![\w.-])(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4}(?![\w-])"
    r"|\b(?:phone|tel|telefon|mobile|fax|call)\b[^\d\n]{0,20}\(?0(?:[ ()/.-]{0,2}\d){7,12}(?!\w)",
    re.IGNORECASE,
)
# A shape, and the stdnum module that checks it.
_NATIONAL_IDS = (
    (r"\d{3}-\d\d-\d{4}", "us.ssn"),
    (r"\d{3}\.\d{3}\.\d{3}-\d\d", "br.cpf"),
    (r"756\.\d{4}\.\d{4}\.\d\d", "ch.ssn"),
    (r"\d{8}-?[A-Z]", "es.dni"),
    (r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d", "fr.nir"),
    (r"\d{6}-\d{4}", "se.personnummer"),
    (r"\d{17}[\dX]", "cn.ric"),
    # A British national insurance number has no check digit.
    (r"[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]", None),
)
_NATIONAL_ID = Lazy(
    r"(?<![\w.-])(?:" + "|".join(f"({shape})" for shape, _ in _NATIONAL_IDS) + r")(?![\w-])",
    re.ASCII,
)


def find_addresses(text: str, found: Findings) -> None:
    if "@" in text and _EMAIL.re.search(text):
        found.flags.add("email_address")


def find_numbers(text: str, found: Findings) -> None:
    if not _HINT.re.search(text):
        return
    if _PHONE.re.search(text):
        found.flags.add("phone_number")
    if any(map(_is_national_id, _NATIONAL_ID.re.finditer(text))):
        found.flags.add("national_id")


def _is_national_id(match: re.Match[str]) -> bool:
    _, module = _NATIONAL_IDS[(match.lastindex or 1) - 1]
    try:
        return not module or bool(importlib.import_module(f"stdnum.{module}").is_valid(match[0]))
    except (LookupError, ValueError):
        # Its tables lack some regions, and it then raises instead of answering.
        return False
