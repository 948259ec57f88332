"""One run of Graphiti's `add_episode` on a staging graph, which it changes whole or not at all."""

import asyncio
import threading
from contextlib import suppress
from datetime import UTC
from typing import Any

from graphiti_core import Graphiti
from graphiti_core.cross_encoder.client import CrossEncoderClient
from graphiti_core.edges import EntityEdge
from graphiti_core.embedder.client import EmbedderClient
from graphiti_core.graphiti import AddEpisodeResults
from graphiti_core.llm_client.client import LLMClient, get_extraction_language_instruction
from graphiti_core.llm_client.config import LLMConfig
from graphiti_core.nodes import EpisodeType
from graphiti_core.prompts import prompt_library
from graphiti_core.prompts.dedupe_edges import EdgeDuplicate
from graphiti_core.prompts.models import Message
from graphiti_core.search.search_config_recipes import EDGE_HYBRID_SEARCH_RRF
from pydantic import BaseModel, ValidationError

from kgguard._graph.embedder import Embedder
from kgguard._graph.extraction import failures
from kgguard._graph.extraction.drafts import Document, Draft, records_of
from kgguard._graph.extraction.endpoint import Endpoint
from kgguard._graph.graphiti.driver import LadybugDriver
from kgguard._graph.graphiti.file import GraphFile
from kgguard._settings.sections import Llm
from kgguard.errors import Failed, KgguardError

# A staging graph serves one group, whose real name may hold a dot, which Graphiti refuses.
_CURRENT = "current"
# Facts move here once drafted, where `add_episode` does not look. It would end them, or put one
# in the place of a new fact, though nobody has approved them and the gate may have refused them.
_EARLIER = "earlier"
_REQUESTS_AT_ONCE = 4


class Attempt:
    """One try at one document. It is not used again."""

    def __init__(self, file: GraphFile, llm: Llm, endpoint: Endpoint, embedder: Embedder) -> None:
        self._file = file
        self._model = Model(llm, endpoint)
        self._graphiti = Graphiti(
            graph_driver=LadybugDriver(file),
            llm_client=self._model,
            embedder=Vectors(embedder),
            cross_encoder=KeepOrder(),
        )

    def abort(self) -> None:
        """Drop the requests to the model that are under way, so that `run` soon fails."""
        self._model.abort(Failed("extraction was stopped; run it again"))

    async def run(self, document: Document) -> Draft:
        """Draft the document's records in one transaction, which any failure rolls back."""
        self._file.run("BEGIN TRANSACTION")
        try:
            draft = await self._draft(document)
            self._file.run("COMMIT")
        except BaseException:
            self.abort()
            # Graphiti leaves the siblings of a failed task running. Cancelling them would print
            # a warning for each that had not begun, so they run into the aborted model instead.
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.gather(*others, return_exceptions=True)
            # A statement that fails has rolled the transaction back already.
            with suppress(RuntimeError):
                self._file.run("ROLLBACK")
            raise
        return draft

    async def _draft(self, document: Document) -> Draft:
        result = await self._add_episode(document)
        draft = Draft(records_of(document, result))
        await asyncio.gather(*(self._compare(edge, document, draft) for edge in result.edges))
        if self._model.failure:
            raise self._model.failure
        draft.contradicted.sort()
        draft.repeated.sort()
        self._file.run(
            "MATCH (f:RelatesToNode_ {group_id: $current})"
            " SET f.group_id = $earlier, f.episodes = [$episode]",
            {"current": _CURRENT, "earlier": _EARLIER, "episode": document.uuid},
        )
        return draft

    async def _add_episode(self, document: Document) -> AddEpisodeResults:
        moment = document.valid_at
        return await self._graphiti.add_episode(
            name="document",
            episode_body=document.body,
            source_description="",
            reference_time=moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC),
            source=EpisodeType.text,
            group_id=_CURRENT,
            # With other documents in the prompt, their text could come back under this one's name.
            previous_episode_uuids=[],
        )

    async def _compare(self, edge: EntityEdge, document: Document, draft: Draft) -> None:
        """Put Graphiti's own question about duplicates and contradictions, and only take note."""
        found = await self._graphiti.search_(
            edge.fact, EDGE_HYBRID_SEARCH_RRF, [_EARLIER], query_vector=edge.fact_embedding
        )
        earlier = [each for each in found.edges if document.uuid not in each.episodes]
        if not earlier:
            return
        same_ends = [each for each in earlier if _ends(each) == _ends(edge)]
        ordered = dict(enumerate([*same_ends, *(e for e in earlier if _ends(e) != _ends(edge))]))
        listed = [{"idx": at, "fact": each.fact} for at, each in ordered.items()]
        prompt = prompt_library.dedupe_edges.resolve_edge(
            {
                "new_edge": edge.fact,
                "existing_edges": listed[: len(same_ends)],
                "edge_invalidation_candidates": listed[len(same_ends) :],
            }
        )
        verdict = EdgeDuplicate(**await self._model.generate_response(prompt, EdgeDuplicate))
        for at, other in ordered.items():
            if at in verdict.contradicted_facts:
                draft.contradicted.append((edge.uuid, other.uuid))
            elif at in verdict.duplicate_facts and at < len(same_ends):
                draft.repeated.append((edge.uuid, other.uuid))


def _ends(edge: EntityEdge) -> set[str]:
    return {edge.source_node_uuid, edge.target_node_uuid}


class Model(LLMClient):
    """The first failure ends the attempt.

    It is kept in `failure` because Graphiti swallows some, and would go on to draft a fact
    without its dates.
    """

    def __init__(self, llm: Llm, endpoint: Endpoint) -> None:
        super().__init__(LLMConfig(model=llm.model, max_tokens=llm.max_tokens))
        self.failure: KgguardError | None = None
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
        schema = response_model.model_json_schema()
        text = await asyncio.to_thread(self._endpoint.ask, turns, schema, self._aborted)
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
