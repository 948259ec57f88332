"""One run of Graphiti's `add_episode` on a staging graph, which it changes whole or not at all."""

import asyncio
from contextlib import suppress
from datetime import UTC

from graphiti_core import Graphiti
from graphiti_core.edges import EntityEdge
from graphiti_core.graphiti import AddEpisodeResults
from graphiti_core.nodes import EpisodeType
from graphiti_core.prompts import prompt_library
from graphiti_core.prompts.dedupe_edges import EdgeDuplicate
from graphiti_core.search.search_config_recipes import EDGE_HYBRID_SEARCH_RRF

from kgguard._graph.embedder import Embedder
from kgguard._graph.extraction.clients import KeepOrder, Model, Vectors
from kgguard._graph.extraction.drafts import Document, Draft, records_of
from kgguard._graph.extraction.endpoint import Endpoint
from kgguard._graph.graphiti_file import GraphFile
from kgguard._graph.graphiti_ladybug import LadybugDriver
from kgguard._settings.models import Llm
from kgguard.errors import Failed

# A staging graph serves one group, whose real name may hold a dot, which Graphiti refuses.
_CURRENT = "current"
# Facts move here once drafted, where `add_episode` does not look. It would end them, or put one
# in the place of a new fact, though nobody has approved them and the gate may have refused them.
_EARLIER = "earlier"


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
