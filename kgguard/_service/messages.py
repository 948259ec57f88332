"""What a client may send to open a call."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from kgguard._client.wire import KEY_TAGS

_Tags = Annotated[list[Annotated[str, Field(max_length=16)]], Field(max_length=KEY_TAGS)]


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


class Fault(BaseModel):
    """Why a client could not do what it was asked."""

    code: str
    message: Any


class Proof(_Message):
    principal: Annotated[str, Field(max_length=64)]
    challenge: Annotated[str, Field(max_length=200)]
    signature: Annotated[str, Field(max_length=1000)] = ""
    failed: Fault | None = None


class Opening(_Message):
    method: Literal["call", "refuse", "too_large", "login", "ingest", "verify", "doctor"]
    # These four are the caller's own text, which may be anything, lone surrogates included.
    operation: Any
    principal: Any
    why: Any
    arguments: dict[Any, Any]
    via: Literal["library", "cli", "mcp"]
    use_only_key: bool
    # The keys that the client holds, in KGGUARD_HOME and elsewhere.
    keyring: _Tags
    ssh: _Tags
    # The sizes of the checkpoints that it wants shown to be continued.
    seen: Annotated[list[Annotated[int, Field(ge=0, lt=2**53)]], Field(max_length=4)]
