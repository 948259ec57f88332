"""A local cross-encoder of the BERT or XLM-RoBERTa family, run on NumPy from its safetensors.

That is the one format which every such model is published in, and it holds no code. The layers
follow Devlin et al. (2019), with the tensor names of Hugging Face's `transformers`.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgguard._graph import deadline
from kgguard._graph.models.source import Loaded, Source, optional

Array = NDArray[np.float32]
_TOKENS = 512
# By model_type: the prefix of the encoder's tensors, and the two layers of the scoring head.
_FAMILIES = {
    "bert": ("bert.", "pooler.dense", "classifier"),
    "xlm-roberta": ("roberta.", "classifier.dense", "classifier.out_proj"),
}


class CrossEncoder:
    """A reranker that runs on this machine. The model is loaded on first use."""

    def __init__(self, source: Source) -> None:
        self._model = Loaded(source, _Network)

    def scores(self, query: str, passages: Sequence[str]) -> list[float]:
        """The sigmoid of the model's logit for each passage."""
        network = self._model.get()
        # Pair by pair, so that a score never depends on the other candidates.
        logits = {passage: network.logit(query, passage) for passage in dict.fromkeys(passages)}
        return [(1 + math.tanh(logits[passage] / 2)) / 2 for passage in passages]


class _Network:
    def __init__(self, source: Source) -> None:
        safetensors = optional("safetensors.numpy", source.section)
        config = json.loads(source.file("config.json").read_bytes())
        prefix, self._pooler, self._classifier = _FAMILIES[config["model_type"]]
        positions = config.get("position_embedding_type", "absolute")
        if config["hidden_act"] != "gelu" or positions != "absolute":
            raise source.unusable()
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = float(config["layer_norm_eps"])
        # RoBERTa counts positions from after its padding token, and has one token type.
        self._is_bert = config["model_type"] == "bert"
        self._first_position = 0 if self._is_bert else config["pad_token_id"] + 1
        room = config["max_position_embeddings"] - self._first_position
        self._tokenizer = source.tokenizer(min(_TOKENS, room))
        tensors = safetensors.load_file(source.file("model.safetensors"))
        self._weights: dict[str, Array] = {}
        while tensors:
            name, tensor = tensors.popitem()
            is_matrix = not name.endswith("_embeddings.weight")
            kept = tensor.T if is_matrix else tensor
            self._weights[name.removeprefix(prefix)] = np.ascontiguousarray(kept, np.float32)
        # Any tensor that is missing or misshapen shows now, and not in some later search.
        if not math.isfinite(self.logit("a", "b")):
            raise source.unusable()

    def logit(self, query: str, passage: str) -> float:
        # The tokenizer refuses lone surrogates.
        pair = tuple(text.encode(errors="replace").decode() for text in (query, passage))
        states = self._embedded(self._tokenizer.encode(pair))
        for number in range(self._layers):
            deadline.check("the reranker")
            # The head reads only the first token of the last layer.
            kept = states[:1] if number + 1 == self._layers else states
            states = self._layer(f"encoder.layer.{number}", kept, states)
        pooled = np.tanh(self._linear(self._pooler, states[0]))
        return float(self._linear(self._classifier, pooled).item())

    def _embedded(self, encoding: Any) -> Array:
        def table(name: str) -> Array:
            return self._weights[f"embeddings.{name}_embeddings.weight"]

        states = table("word")[encoding.ids]
        states += table("position")[self._first_position :][: len(states)]
        states += table("token_type")[encoding.type_ids if self._is_bert else 0]
        return self._norm("embeddings", states)

    def _layer(self, name: str, kept: Array, states: Array) -> Array:
        def heads(part: str, rows: Array) -> Array:
            projected = self._linear(f"{name}.attention.self.{part}", rows)
            return projected.reshape(len(rows), self._heads, -1).swapaxes(0, 1)

        queries, keys, values = heads("query", kept), heads("key", states), heads("value", states)
        attention = queries @ keys.swapaxes(1, 2) / math.sqrt(queries.shape[-1])
        attention = np.exp(attention - attention.max(axis=-1, keepdims=True))
        attention /= attention.sum(axis=-1, keepdims=True)
        mixed = (attention @ values).swapaxes(0, 1).reshape(kept.shape)
        kept = self._added(f"{name}.attention.output", mixed, kept)
        wide = _gelu(self._linear(f"{name}.intermediate.dense", kept))
        return self._added(f"{name}.output", wide, kept)

    def _added(self, name: str, rows: Array, residual: Array) -> Array:
        return self._norm(name, self._linear(f"{name}.dense", rows) + residual)

    def _linear(self, name: str, rows: Array) -> Array:
        return rows @ self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def _norm(self, name: str, rows: Array) -> Array:
        centred = rows - rows.mean(axis=-1, keepdims=True)
        centred /= np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + self._epsilon)
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        scaled: Array = centred * scale + shift
        return scaled


def _gelu(x: Array) -> Array:
    """NumPy has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7."""
    size = np.abs(x)
    t = 1 / (1 + (0.3275911 / math.sqrt(2)) * size)
    tail = t * 1.061405429
    for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        tail += coefficient
        tail *= t
    tail *= np.exp(-0.5 * x * x)
    return (np.maximum(x, 0) - 0.5 * size * tail).astype(np.float32, copy=False)
