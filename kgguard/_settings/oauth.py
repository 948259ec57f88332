"""The `server.oauth` section: an identity provider, and who its subjects are here."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from kgguard._addresses import is_loopback
from kgguard._limits import PRINCIPAL_PATTERN
from kgguard._settings.base import AbsolutePath, Section, http_url, listed


def _secure(url: str) -> str:
    parts = urlsplit(http_url(url))
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("should be an https URL; http is for loopback only")
    if "@" in parts.netloc or any(each in url for each in '#"\\'):
        raise ValueError("should have no user, password, fragment, quote or backslash")
    return url


def _identifier(url: str) -> str:
    if "?" in url:
        raise ValueError("should have no query")
    return url


_Url = Annotated[str, Field(max_length=512), AfterValidator(_secure)]
_Identifier = Annotated[_Url, AfterValidator(_identifier)]
_Text = Annotated[str, Field(min_length=1, max_length=512)]
# RFC 6749, section 3.3.
_Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]{1,256}$")]


class Subject(Section):
    """The principal that a subject of the identity provider acts as."""

    subject: _Text
    principal: Annotated[str, Field(pattern=f"^{PRINCIPAL_PATTERN}$")]
    renewal: int = Field(default=0, ge=0, le=1_000_000)


class OAuth(Section):
    """An identity provider whose access tokens the server accepts."""

    issuer: _Identifier
    resource: _Identifier
    audience: _Text | None = None
    jwks_url: _Url | None = None
    jwks_file: AbsolutePath | None = None
    ca_file: AbsolutePath | None = None
    subject_claim: _Text = "sub"
    scopes: Annotated[tuple[_Scope, ...], BeforeValidator(listed)] = ()
    subjects: tuple[Subject, ...] = ()

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if (self.jwks_url is None) == (self.jwks_file is None):
            raise ValueError("needs one of jwks_url and jwks_file")
        if len({each.subject for each in self.subjects}) < len(self.subjects):
            raise ValueError("lists a subject twice; map each to one principal")
        return self
