"""The `llm`, `embedder` and `reranker` sections."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from kgguard._settings.base import NO_SECRET, AbsolutePath, OptionalUrl, Section, Timeout


def _blank_is_none(value: object) -> object:
    # `${VAR:}` is the only way to leave an optional value to the environment.
    return None if value == "" else value


class _Endpoint(Section):
    model: str = ""
    # A URL may carry a password, so none appears in a repr.
    api_url: str = Field(default="", repr=False)
    api_key: SecretStr = NO_SECRET


class Llm(_Endpoint):
    """The language model that extracts facts from text."""

    temperature: Annotated[float | None, BeforeValidator(_blank_is_none)] = None
    max_tokens: int = Field(default=4096, ge=1)
    structured_output_mode: Literal["json_schema", "json_object"] = "json_schema"
    api_mode: Literal["auto", "responses", "chat"] = "auto"
    require_all_schema_properties: bool = True
    timeout_seconds: Timeout = 300.0


class _SearchModel(_Endpoint):
    api_url: OptionalUrl = ""
    path: AbsolutePath | None = None


class Embedder(_SearchModel):
    """The model that turns text into vectors for search."""

    provider: Literal["auto", "builtin", "onnx", "openai"] = "auto"
    dimensions: int = Field(default=1536, ge=1, le=16_384)

    @property
    def chosen(self) -> str:
        """The provider, with `auto` settled."""
        if self.provider != "auto":
            return self.provider
        return "openai" if self.api_url else "builtin"

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        if self.chosen == "openai" and not self.api_url:
            raise ValueError("the openai provider needs embedder.api_url, which has no default")
        if self.chosen != "openai" and self.api_url:
            raise ValueError("only the openai provider calls embedder.api_url; remove one of them")
        if self.chosen != "onnx" and self.path:
            raise ValueError("only the onnx provider reads embedder.path; set provider: onnx")
        return self


class Reranker(_SearchModel):
    """The model that reorders search results."""

    provider: Literal["passthrough", "cross-encoder", "bge", "openai", "gemini"] = "passthrough"
    min_score: float = Field(default=0.0, ge=0)
    candidate_multiplier: int = Field(default=3, ge=1, le=10)

    @property
    def is_remote(self) -> bool:
        """Whether queries and facts are sent to `api_url`."""
        return self.provider in ("openai", "gemini")

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        if self.is_remote and not self.api_url:
            raise ValueError("this provider needs reranker.api_url, which has no default; set it")
        if self.path and self.provider not in ("cross-encoder", "bge"):
            raise ValueError("only cross-encoder and bge read reranker.path; choose one of them")
        return self
