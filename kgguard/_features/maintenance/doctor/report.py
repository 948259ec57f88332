"""One line of a health report, and the report made of them."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from kgguard._kernel import Json
from kgguard._kernel.findings import secrets_in
from kgguard.errors import KgguardError

Status = Literal["ok", "warn", "fail"]
Verdict = tuple[Status, str]
SKIPPED: Verdict = ("warn", "skipped (--offline)")
_WORST_LAST = ("ok", "warn", "fail")


class Check(NamedTuple):
    """A check's name, its status, and a sentence that is safe to share."""

    check: str
    status: Status
    detail: str


def attempt(name: str, check: Callable[[], Verdict]) -> Check:
    """A check that breaks is a failed check, and the others still run."""
    try:
        return Check(name, *check())
    except KgguardError as error:
        return Check(name, "fail", str(error))
    except OSError as error:
        return Check(name, "fail", f"{error.strerror or 'a file is unreadable'}; check its access")
    except Exception as error:
        # Its own message may quote a setting or a row.
        return Check(name, "fail", f"it met an unexpected {type(error).__name__}; please report it")


def summary(checks: Iterable[Check]) -> Json:
    """The report. Its status is the worst of its checks'."""
    listed = [{**each._asdict(), "detail": _screened(each.detail)} for each in checks]
    worst = max((each["status"] for each in listed), key=_WORST_LAST.index)
    return {"status": worst, "checks": listed}


def _screened(detail: str) -> str:
    """A key can be pasted into any setting, and reports get pasted into tickets."""
    if secrets_in(detail).secrets:
        return "the detail is withheld, since a setting that it names looks like a secret"
    return detail
