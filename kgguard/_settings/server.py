"""The `server` section: MCP, and who may call it."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from kgguard._settings.base import NO_SECRET, AbsolutePath, Groups, Section, listed, section
from kgguard._settings.oauth import OAuth

_TOKEN_CHARS = 16


def _long_enough(token: SecretStr) -> SecretStr:
    if len(token) < _TOKEN_CHARS:
        raise ValueError(f"should have at least {_TOKEN_CHARS} characters")
    return token


OptionalToken = Annotated[SecretStr, AfterValidator(lambda t: t and _long_enough(t))]


class Token(Section):
    """A bearer token, and the groups that it may read."""

    token: Annotated[SecretStr, AfterValidator(_long_enough)]
    groups: Groups = ()
    name: str = ""


class Auth(Section):
    """Bearer tokens that are kept in the configuration."""

    token: OptionalToken = NO_SECRET
    groups: Groups = ()
    tokens: tuple[Token, ...] = ()

    @model_validator(mode="after")
    def _tokens_differ(self) -> Self:
        tokens = [self.token, *(grant.token for grant in self.tokens)]
        if len(set(tokens)) < len(tokens):
            raise ValueError("holds the same token twice; give each its own")
        return self


class Tls(Section):
    """A server's certificate and private key, as PEM files."""

    certificate: AbsolutePath | None = None
    key: AbsolutePath | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("needs both certificate and key, or neither")
        return self


class Server(Section):
    """The MCP server, and who may call it."""

    transport: Literal["stdio", "streamable-http"] = "stdio"
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    rate_limit_per_minute: int = Field(default=6000, ge=1, le=1_000_000_000)
    auth: Auth = section()
    allowed_hosts: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    oauth: OAuth | None = None
    tls: Tls = section()
    log: Literal["requests", "faults"] = "requests"
    metrics_token: OptionalToken = NO_SECRET
    drain_seconds: float = Field(default=0, ge=0, le=600)
