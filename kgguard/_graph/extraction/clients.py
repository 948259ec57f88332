"""The model and the embedder, in the shapes that Graphiti calls. One of each for each attempt."""

import asyncio
import threading
from typing import Any

from graphiti_core.cross_encoder.client import CrossEncoderClient
from graphiti_core.embedder.client import EmbedderClient
from graphiti_core.llm_client.client import LLMClient, get_extraction_language_instruction
from graphiti_core.llm_client.config import LLMConfig
from graphiti_core.prompts.models import Message
from pydantic import BaseModel, ValidationError

from kgguard._graph.embedder import Embedder
from kgguard._graph.extraction import failures, wire
from kgguard._graph.extraction.endpoint import Endpoint
from kgguard._settings.models import Llm
from kgguard.errors import KgguardError

_REQUESTS_AT_ONCE = 4


class Model(LLMClient):
    """The first failure ends the attempt.

    It is kept in `failure` because Graphiti swallows some, and would go on to draft a fact
    without its dates.
    """

    def __init__(self, llm: Llm, endpoint: Endpoint) -> None:
        super().__init__(LLMConfig(model=llm.model, max_tokens=llm.max_tokens))
        self.failure: KgguardError | None = None
        self._llm = llm
        self._endpoint = endpoint
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._aborted = threading.Event()

    def abort(self, reason: KgguardError) -> None:
        """Drop the requests that are under way, and send no more."""
        self.failure = self.failure or reason
        self._aborted.set()

    async def generate_response(
        self,
        messages: list[Message],
        response_model: type[BaseModel] | None = None,
        *_: object,
        **__: object,
    ) -> dict[str, Any]:
        """Graphiti's retries are left out, and so is the token budget that its prompts ask for."""
        async with self._slots:
            try:
                if self.failure is None:
                    return await self._generate_response(messages, response_model)
            except KgguardError as error:
                self.abort(error)
        assert self.failure is not None
        raise self.failure

    async def _generate_response(
        self,
        messages: list[Message],
        response_model: type[BaseModel] | None = None,
        *_: object,
        **__: object,
    ) -> dict[str, Any]:
        assert response_model is not None, "every prompt of add_episode has a schema"
        turns = [{"role": m.role, "content": self._clean_input(m.content)} for m in messages]
        turns[0]["content"] += get_extraction_language_instruction()
        route, body = wire.request(self._llm, turns, response_model.model_json_schema())
        reply = await asyncio.to_thread(self._endpoint.post, route, body, self._aborted)
        text = wire.answer(self._llm, reply)
        try:
            return response_model.model_validate_json(text).model_dump()
        except ValidationError:
            raise failures.malformed() from None


class Vectors(EmbedderClient):
    """Our embedder, with each vector cached for the attempt."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._turn = asyncio.Lock()
        self._known: dict[str, list[float]] = {}

    async def create(self, input_data: Any) -> list[float]:
        """The vector of one text, which Graphiti may pass alone or in a list."""
        text = input_data if isinstance(input_data, str) else input_data[0]
        return (await self.create_batch([text]))[0]

    async def create_batch(self, input_data_list: list[str]) -> list[list[float]]:
        """Graphiti asks for most texts twice, and an embedder may be a paid service."""
        async with self._turn:
            if new := [text for text in dict.fromkeys(input_data_list) if text not in self._known]:
                # Off the loop, where a slow embedder would use up the model's timeout.
                vectors = await asyncio.to_thread(self._embedder.embed, new)
                self._known.update(zip(new, vectors.tolist(), strict=True))
        return [self._known[text] for text in input_data_list]


class KeepOrder(CrossEncoderClient):
    """Given no reranker, Graphiti would make one that calls OpenAI."""

    async def rank(self, query: str, passages: list[str]) -> list[tuple[str, float]]:
        """Scores that fall with the place in the list."""
        return [(passage, 1 / place) for place, passage in enumerate(passages, 1)]
