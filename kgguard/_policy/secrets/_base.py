"""What the detectors share: a place for findings, and patterns that compile on first use."""

import re
from collections.abc import Iterable
from functools import cached_property

POSSIBLE_CREDENTIAL = "possible_credential"
IN_PROSE = "credential_in_prose"
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

_COMMONEST_LAST = "zqjxkvwybgfpmucdlhrsnioate "
_PATTERNS: list["Lazy"] = []


class Findings:
    """The codes found so far in one scan."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self.flags: set[str] = set()


class Lazy:
    """A regular expression that costs nothing until some text needs it.

    Compiling all of this package's patterns takes longer than most commands may.
    """

    def __init__(self, source: str, flags: int = 0) -> None:
        self._source = source
        self._flags = flags
        _PATTERNS.append(self)

    @cached_property
    def re(self) -> re.Pattern[str]:
        return re.compile(self._source, self._flags)


class Needles:
    """Many substrings to look for. Those that share a rare character are ruled out together."""

    def __init__(self, needles: Iterable[str]) -> None:
        groups: dict[str, list[str]] = {}
        for needle in sorted(set(needles)):
            groups.setdefault(min(needle, key=_COMMONEST_LAST.find), []).append(needle)
        self._groups = tuple(groups.items())

    def are_in(self, text: str) -> bool:
        for char, needles in self._groups:
            if char in text:
                for needle in needles:
                    if needle in text:
                        return True
        return False


def compile_patterns() -> None:
    """For a server, so that no call waits while one compiles."""
    for each in _PATTERNS:
        _ = each.re


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def holds_any(text: str, needles: tuple[str, ...]) -> bool:
    # On a sentence, this loop is three times as fast as any() or one regular expression.
    for needle in needles:  # noqa: SIM110
        if needle in text:
            return True
    return False
