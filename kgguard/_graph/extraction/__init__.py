"""Drafting facts from a document with a model. Graphiti is imported only on first use."""

from kgguard._graph.extraction.drafts import Document
from kgguard._graph.extraction.extractor import Extractor
from kgguard._graph.extraction.failures import TransientModelError

__all__ = ["Document", "Extractor", "TransientModelError"]
