"""What the sections share."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
)

from kgguard._limits import GROUP_PATTERN

NO_SECRET = SecretStr("")


def _group(name: str) -> str:
    if not re.fullmatch(GROUP_PATTERN, name):
        raise ValueError(
            "should be 1 to 64 of A-Z, a-z, 0-9, _ . and -, starting with a letter or digit; "
            "list several as [one, two]"
        )
    return name


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("names a group twice; remove the repeat")
    return names


def listed(value: object) -> object:
    """One text stands for a list of one."""
    return [value] if isinstance(value, str) else value


def _absolute(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError("should be a path")
    try:
        return Path(info.context or "", Path(value).expanduser()).resolve()
    except (OSError, RuntimeError, ValueError):
        raise ValueError("cannot be resolved; check its ~, links and characters") from None


def http_url(url: str) -> str:
    """The URL as given. Raises ValueError, which does not quote it."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("should be an http or https URL, in ASCII and with no spaces")
    return url


def section() -> Any:
    """A field whose section may be left out. The parent's validator fills in its defaults."""
    return Field(default_factory=dict, validate_default=True)


Groups = Annotated[
    tuple[Annotated[str, AfterValidator(_group)], ...],
    BeforeValidator(listed),
    AfterValidator(_distinct),
]
# Empty means none. A URL may carry a password, so it is in no repr.
OptionalUrl = Annotated[str, AfterValidator(lambda url: url and http_url(url)), Field(repr=False)]
AbsolutePath = Annotated[Path, BeforeValidator(_absolute)]
Port = Annotated[int, Field(ge=1, le=65535)]
# The upper bound keeps a timeout within what locks and timers accept.
Timeout = Annotated[float, Field(gt=0, le=1_000_000)]


class Section(BaseModel):
    """Settings that cannot change once loaded. An error quotes no value, which may be secret."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )
