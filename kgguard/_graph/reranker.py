"""Rerankers: a second, closer look at the candidates that search has found."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from kgguard.config import Config

_DEFAULT_MODELS = {
    "cross-encoder": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "bge": "BAAI/bge-reranker-v2-m3",
    "openai": "gpt-4.1-mini",
    "gemini": "gemini-2.5-flash-lite",
}


class Reranker(Protocol):
    """Scores passages against a query."""

    def scores(self, query: str, passages: Sequence[str]) -> list[float]:
        """One score from 0 to 1 for each passage, in their order. Text is never an identity."""


def configured_reranker(config: Config) -> Reranker | None:
    """None for `passthrough`. No model is loaded or called until the first call of `scores`."""
    settings = config.reranker
    if settings.provider == "passthrough":
        return None
    model = settings.model or _DEFAULT_MODELS[settings.provider]
    if settings.is_remote:
        from kgguard._graph.models.remote import GeminiReranker, OpenAiReranker

        kind = OpenAiReranker if settings.provider == "openai" else GeminiReranker
        key = settings.api_key.get_secret_value().strip()
        return kind(settings.api_url, key, model, config.graph.query_timeout_seconds)
    from kgguard._graph.models.local import CrossEncoder, Source

    return CrossEncoder(Source("reranker", model, settings.path))


def passage(fact: str, names: Iterable[str]) -> str:
    """The fact, after the names of its entities where its own words leave them out."""
    absent = [name for name in dict.fromkeys(names) if name.casefold() not in fact.casefold()]
    return f"{', '.join(absent)}: {fact}" if absent else fact
