"""Write schemas/ from the models. A test fails when the two differ."""

import json
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from kgguard._gate.registry import operations
from kgguard._policy.input_schema import INPUT_SCHEMA
from kgguard._records import Record
from kgguard.audit._entry import Entry, Statement
from kgguard.audit._log_export import LogHeader
from kgguard.audit._receipt import Receipt
from kgguard.audit._snapshot_proof import SnapshotProof
from kgguard.audit._trust import TrustRoot
from kgguard.config import Config

FOLDER = Path(__file__).resolve().parent.parent / "schemas"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def configuration() -> dict[str, object]:
    """The model requires some keys that the loader fills in, and that a file may leave out."""
    schema = Config.model_json_schema()
    del schema["properties"]["path"]
    for part in (schema, *(schema["$defs"][name] for name in ("Graph", "Database", "Ladybug"))):
        part.pop("required", None)
    return schema


def schemas() -> dict[str, str]:
    formats: dict[str, type[BaseModel]] = {
        "entry": Entry,
        "statement": Statement,
        "trust-root": TrustRoot,
        "receipt": Receipt,
        "snapshot-proof": SnapshotProof,
        "log-header": LogHeader,
    }
    made = {name: model.model_json_schema() for name, model in formats.items()}
    made["snapshot-record"] = TypeAdapter(Record).json_schema()
    made["configuration"] = configuration()
    made["policy-input"] = INPUT_SCHEMA
    requests = {
        name: each.request.model_json_schema() for name, each in sorted(operations().items())
    }
    made["operations"] = {"description": "The arguments of each operation.", "$defs": requests}
    return {
        f"{name}.json": json.dumps(DIALECT | each, indent=1) + "\n" for name, each in made.items()
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        (FOLDER / name).write_text(text)
