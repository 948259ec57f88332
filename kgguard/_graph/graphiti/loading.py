"""Importing graphiti-core without the side effects that its import has."""

import importlib
import logging
import os
import threading
import warnings

from kgguard.errors import Failed

# Graphiti would load a .env file into our environment, and OpenAI's SDK would set up logging.
_DURING_IMPORT = {"PYTHON_DOTENV_DISABLED": "1", "OPENAI_LOG": None}
_lock = threading.Lock()


def load_graphiti() -> None:
    """Call this before importing any module that imports `graphiti_core`."""
    with _lock:
        # Read whenever a Graphiti object is made, so it has to stay.
        os.environ["GRAPHITI_TELEMETRY_ENABLED"] = "false"
        # Its warnings quote what the model wrote.
        logger = logging.getLogger("graphiti_core")
        logger.propagate = False
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())
        before = {name: os.environ.get(name) for name in _DURING_IMPORT}
        _set(_DURING_IMPORT)
        try:
            with warnings.catch_warnings(action="ignore"):
                importlib.import_module("graphiti_core")
        except (ImportError, ValueError):
            raise Failed(
                "graphiti-core cannot be loaded; unset SEMAPHORE_LIMIT, EMBEDDING_DIM and CHUNK_* "
                "if they are not numbers, or install kgguard again",
                code="graphiti_unavailable",
            ) from None
        finally:
            _set(before)


def _set(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
