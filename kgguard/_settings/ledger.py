"""The `ledger` section: where the log and its tables are kept."""

from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from kgguard._settings.base import NO_SECRET, Section


class Ledger(Section):
    """Where the log and its tables are kept."""

    provider: Literal["sqlite", "postgresql"] = "sqlite"
    # It may carry a password.
    url: SecretStr = NO_SECRET
    password: SecretStr = NO_SECRET
    schema_name: str = Field(default="kgguard", pattern=r"^[a-z_][a-z0-9_]{0,62}$")
    connections: int = Field(default=8, ge=1, le=1000)

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        url = self.url.get_secret_value()
        if self.provider == "sqlite" and url:
            raise ValueError("only postgresql reads ledger.url; set provider: postgresql")
        if self.provider == "postgresql" and not url.startswith(("postgresql://", "postgres://")):
            raise ValueError("postgresql needs ledger.url, as in postgresql://USER@HOST/DATABASE")
        return self
