"""The `policy` section."""

from typing import Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from kgguard._settings.base import AbsolutePath, Section, Timeout


class Policy(Section):
    engine: Literal["embedded", "opa"] = "embedded"
    url: str = Field(default="", repr=False)
    dir: AbsolutePath | None = None
    timeout_seconds: Timeout = 5.0

    @model_validator(mode="after")
    def _opa_has_a_url(self) -> Self:
        if self.engine == "opa" and not self.url:
            raise ValueError("the opa engine needs policy.url; set it, or use embedded")
        return self
