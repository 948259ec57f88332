"""The built-in model's tokenizer, at little cost to a command that needs only a few words.

Building it whole takes longer than the rest of a search. But byte-pair encoding can only ever
use the tokens that are pieces of the text, so a tokenizer of just those gives the same IDs.
"""

import json
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
from tokenizers import CompiledTokenizer, Tokenizer

# Past these, in all, the whole tokenizer is the cheaper one.
_NARROW_CALLS = 16
_NARROW_CHARS = 4_000
# What the model's normaliser puts before the text, and in place of each space.
_SPACE = "\u2581"


class _Vocabulary:
    def __init__(self, definition: dict[str, Any]) -> None:
        self._definition = definition
        self._ids: dict[str, int] = definition["model"]["vocab"]
        self._merges: list[str] = definition["model"]["merges"]
        self._longest = max(map(len, self._ids))
        special = [each["content"] for each in definition["added_tokens"]]
        self._always = {*special, *(f"<0x{byte:02X}>" for byte in range(256))}

    def narrowed_to(self, texts: Sequence[str]) -> CompiledTokenizer:
        tokens = self._always.union(*map(self._tokens_in, texts))
        halves = {f"{token[:at]} {token[at:]}" for token in tokens for at in range(1, len(token))}
        model = {
            **self._definition["model"],
            "vocab": {token: self._ids[token] for token in tokens},
            "merges": list(filter(halves.__contains__, self._merges)),
        }
        return Tokenizer.from_str(json.dumps({**self._definition, "model": model})).compile()

    def _tokens_in(self, text: str) -> set[str]:
        text = text.replace(" ", _SPACE)
        pieces = {
            text[start : start + length]
            for start in range(len(text))
            for length in range(self._longest + 1)
        }
        # The text begins anew after each special token, so any piece may follow a space.
        return self._ids.keys() & {*pieces, *(_SPACE + piece for piece in pieces)}


class BuiltinTokenizer:
    """Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self._definition = path.read_bytes()
        self._lock = threading.Lock()
        self._whole: CompiledTokenizer | None = None
        self._calls = self._chars = 0

    @cached_property
    def _vocabulary(self) -> _Vocabulary:
        return _Vocabulary(orjson.loads(self._definition))

    def whole(self) -> CompiledTokenizer:
        """The tokenizer with the full vocabulary, which is built once."""
        with self._lock:
            if self._whole is None:
                self._whole = Tokenizer.from_str(self._definition.decode()).compile()
                self.__dict__.pop("_vocabulary", None)
            return self._whole

    def fit_for(self, texts: Sequence[str]) -> CompiledTokenizer:
        """One that is right for these texts, and perhaps for no others."""
        with self._lock:
            if self._whole is None:
                self._calls += 1
                self._chars += sum(map(len, texts))
                if self._calls <= _NARROW_CALLS and self._chars <= _NARROW_CHARS:
                    return self._vocabulary.narrowed_to(texts)
        return self.whole()
