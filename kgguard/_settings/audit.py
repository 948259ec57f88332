"""The `audit` section: witnesses, timestamps and kept checkpoints."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from kgguard._settings.base import AbsolutePath, OptionalUrl, Section, Timeout, http_url, section

_MOST_WITNESSES = 32


def _witness_key(vkey: str) -> str:
    from kgguard.audit._cosignature import witness_key

    try:
        witness_key(vkey)
    except ValueError:
        raise ValueError(
            "should be the witness's Ed25519 cosignature key (type 0x04), written NAME+ID+KEY; "
            "ask the witness's operator for it"
        ) from None
    return vkey


class Witness(Section):
    """A server that cosigns the log's checkpoints."""

    url: Annotated[str, AfterValidator(http_url)] = Field(repr=False)
    vkey: Annotated[str, AfterValidator(_witness_key)]


class Timestamp(Section):
    """An RFC 3161 timestamp authority."""

    url: OptionalUrl = ""
    certificate: AbsolutePath | None = None

    @model_validator(mode="after")
    def _has_a_root(self) -> Self:
        if self.url and not self.certificate:
            raise ValueError("needs certificate, the PEM file of the authority's root; set it")
        return self


class Audit(Section):
    """Where checkpoints are sent, and how often."""

    witnesses: tuple[Witness, ...] = ()
    timestamp: Timestamp = section()
    checkpoint_dir: AbsolutePath | None = None
    heartbeat_seconds: int = Field(default=300, ge=0, le=1_000_000)
    timeout_seconds: Timeout = 10.0

    @model_validator(mode="after")
    def _witnesses_differ(self) -> Self:
        # A cosignature does not cover its witness's name, so one key is one witness.
        keys = {each.vkey.split("+", 2)[2] for each in self.witnesses}
        if len(keys) < len(self.witnesses) or len(keys) > _MOST_WITNESSES:
            raise ValueError(f"should list at most {_MOST_WITNESSES} witnesses, and no key twice")
        return self
