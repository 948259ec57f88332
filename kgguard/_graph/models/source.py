"""The files of a local model: from a folder, or from the Hugging Face hub and then its cache."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

from kgguard._graph import deadline
from kgguard.errors import Failed, InvalidInput, KgguardError

T = TypeVar("T")


def optional(module: str, section: str) -> Any:
    """Import a module of the `onnx` extra, or raise InvalidInput that says how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise InvalidInput(
            f"this {section}.provider needs the package {module}; "
            "install it with pip install 'kgguard[onnx]'",
            code="missing_extra",
        ) from None


@dataclass(frozen=True)
class Source:
    """`section` is `embedder` or `reranker`. A folder, where given, is used instead of the hub."""

    section: str
    repository: str
    folder: Path | None

    def file(self, *names: str) -> Path:
        """The first of these files that the model has."""
        if self.folder is None:
            return self._from_hub(names)
        for name in names:
            if os.access(self.folder / name, os.R_OK) and (self.folder / name).is_file():
                return self.folder / name
        raise InvalidInput(
            f"the folder at {self.section}.path has no readable {' or '.join(names)}; "
            "copy the whole model there",
            code="model_missing",
        )

    def tokenizer(self, most_tokens: int) -> Any:
        """The model's tokenizer, set to truncate and not to pad."""
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(self.file("tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=most_tokens)
        return tokenizer.compile()

    def unusable(self) -> Failed:
        """The error for a model that cannot be loaded or run."""
        section = self.section
        return Failed(
            f"the {section}'s model is damaged, or of a kind that kgguard cannot run; fetch it "
            f"again, or check {section}.model and {section}.path",
            code="model_unusable",
        )

    def _from_hub(self, names: tuple[str, ...]) -> Path:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        # Standard error is for one JSON refusal.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        hub = optional("huggingface_hub", self.section)
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        # The cache comes first: it needs no network, and keeps a model from changing under us.
        for name in names:
            with suppress(OSError, ValueError):
                return Path(hub.hf_hub_download(self.repository, name, local_files_only=True))
        for name in names:
            # The hub's errors have no common base, and may quote a URL with its login.
            with suppress(Exception):
                return Path(hub.hf_hub_download(self.repository, name))
        raise Failed(
            f"the {self.section}'s {' or '.join(names)} cannot be fetched from the Hugging Face "
            f"hub; check {self.section}.model and the network, or set {self.section}.path to a "
            "folder that holds the model",
            code="model_unavailable",
        )


class Loaded(Generic[T]):
    """A model that is loaded once, on first use. A read that gives up leaves it loading."""

    def __init__(self, source: Source, load: Callable[[Source], T]) -> None:
        self._source = source
        self._load = load
        self._lock = threading.Lock()
        self._model: T | None = None

    def get(self) -> T:
        """The model. Raises TimedOut if it is still loading at the read's deadline."""
        return self._model or deadline.bounded(self._once, f"the {self._source.section}")

    def _once(self) -> T:
        with self._lock:
            try:
                self._model = self._model or self._load(self._source)
            except KgguardError:
                raise
            except Exception as error:  # tokenizers and onnxruntime raise the bare class
                raise self._source.unusable() from error
            return self._model
