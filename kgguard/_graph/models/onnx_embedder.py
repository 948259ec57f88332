"""A sentence transformer on ONNX Runtime, with mean pooling."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgguard._graph import deadline
from kgguard._graph.embedder import TRANSFORMER_FUSION, normalised, wrong_width
from kgguard._graph.models.source import Loaded, Source, optional

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENS = 256


class OnnxEmbedder:
    """An embedder that runs on this machine. The model is loaded on first use."""

    fusion = TRANSFORMER_FUSION

    def __init__(self, source: Source, dimensions: int) -> None:
        self.name = source.repository if source.folder is None else _by_content(source)
        self.dimensions = dimensions
        self._source = source
        self._model = Loaded(source, _load)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector for each text, from its first 256 tokens. A blank text gets zeros."""
        tokenizer, session = self._model.get()
        wanted = [each.name for each in session.get_inputs()]
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        # Text by text: a quantised model scales by its whole input, so a batch would change them.
        for row, text in enumerate(texts):
            deadline.check("the embedder")
            if not text.strip():
                continue
            ids = np.array([tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            try:
                (tokens,) = session.run(None, {name: inputs[name] for name in wanted})[0]
                vector = np.atleast_2d(tokens).mean(axis=0)
            except Exception as error:  # onnxruntime's errors have no common base
                raise self._source.unusable() from error
            if len(vector) != self.dimensions:
                raise wrong_width(len(vector), self.dimensions)
            vectors[row] = vector
        return normalised(vectors)


def _by_content(source: Source) -> str:
    """A folder may be moved, or given other weights, so its name says nothing."""
    with source.file(*_WEIGHTS).open("rb") as file:
        return f"onnx/{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"


def _load(source: Source) -> tuple[Any, Any]:
    runtime = optional("onnxruntime", source.section)
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # One sentence is too little work to share, and idle workers spin.
    options.intra_op_num_threads = 1
    tokenizer = source.tokenizer(_TOKENS)
    weights = str(source.file(*_WEIGHTS))
    return tokenizer, runtime.InferenceSession(weights, options, ["CPUExecutionProvider"])
