"""The `policy` section."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from kgguard._settings.base import NO_SECRET, AbsolutePath, Section, Timeout, http_url


def _server_url(url: str) -> str:
    if url and ("@" in urlsplit(http_url(url)).netloc or "?" in url or "#" in url):
        raise ValueError("should have no user, password or query; put a token in policy.token")
    return url


def _fits_a_header(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]*", token.get_secret_value()):
        raise ValueError("should be ASCII, with no spaces or line breaks")
    return token


class Policy(Section):
    """Where the Rego comes from, and which engine evaluates it."""

    engine: Literal["embedded", "opa"] = "embedded"
    url: Annotated[str, AfterValidator(_server_url)] = Field(default="", repr=False)
    dir: AbsolutePath | None = None
    timeout_seconds: Timeout = 5.0
    token: Annotated[SecretStr, AfterValidator(_fits_a_header)] = NO_SECRET
    ca_file: AbsolutePath | None = None
    publish: Literal["when-missing", "on-activation", "never"] = "when-missing"
    publish_dir: AbsolutePath | None = None

    @model_validator(mode="after")
    def _opa_has_a_url(self) -> Self:
        if self.engine == "opa" and not self.url:
            raise ValueError("the opa engine needs policy.url; set it, or use embedded")
        return self
