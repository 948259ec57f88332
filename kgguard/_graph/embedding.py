"""The embedder that a graph file may be read and written with."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kgguard._graph import fingerprint, private_files
from kgguard._graph.damage import system_errors
from kgguard._graph.embedder import STATIC_FUSION, Embedder, Fusion, configured_embedder
from kgguard.config import Config
from kgguard.errors import InvalidInput

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_NAME = "record of the embedder"


@dataclass
class _Replaced:
    """Stands for an embedder that is no longer configured. Its index still serves keywords."""

    name: str
    dimensions: int
    drift: str
    fusion: Fusion = STATIC_FUSION

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        raise InvalidInput(self.drift, code="embedder_drift")


def in_use(embedder: Embedder) -> Embedder:
    """Refuse one that has been replaced, before any work is done with it."""
    if isinstance(embedder, _Replaced):
        raise InvalidInput(embedder.drift, code="embedder_drift")
    return embedder


class Embedding:
    """The record is read each time, since another process may have rebuilt the graph."""

    def __init__(self, config: Config) -> None:
        self._config = config

    @functools.cached_property
    def configured(self) -> Embedder:
        return configured_embedder(self._config)

    def of(self, graph: Path) -> Embedder:
        """The configured embedder, or if another wrote this graph, one that refuses to embed."""
        ours = self.configured
        with system_errors(_NAME):
            drift = fingerprint.embedder_drift(graph, model=ours.name, dimensions=ours.dimensions)
            record = drift and fingerprint.recorded_embedder(graph)
        if drift and record:
            return _Replaced(record["model"], record["dimensions"], drift)
        return ours

    def is_recorded(self, graph: Path) -> bool:
        with system_errors(_NAME):
            return fingerprint.recorded_embedder(graph) is not None

    def record(self, graph: Path) -> None:
        ours, url = self.configured, self._config.embedder.api_url
        with system_errors(_NAME):
            fingerprint.record_embedder(
                graph, model=ours.name, dimensions=ours.dimensions, api_url=url
            )

    def forget(self, graph: Path) -> None:
        with system_errors(_NAME):
            private_files.delete(fingerprint.sidecar_path(graph))
