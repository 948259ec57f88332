"""The operations on documents. `ingest` is the dry run, and `run` adds the steps that follow."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from kgguard._features.documents.formats import InputFormat
from kgguard._features.read.budget import MOST_CHARS
from kgguard._features.shared.embedder import require_embedder
from kgguard._features.shared.requests import InGroups, Name, Text
from kgguard._kernel import Call, Outcome, Request, operation
from kgguard._limits import SNAPSHOT_BYTES
from kgguard._remote import (
    FileArgument,
    Remote,
)


class Ingest(Request):
    file: Path
    domain: str | None = None
    input_format: InputFormat = "auto"
    max_chars: Annotated[int, Field(ge=0)] = 12_000
    resume: bool = True
    fail_fast: bool = False
    skip_invalid: bool = False
    collection: Annotated[Name, Field(min_length=1)] | None = None
    confirm_removals: bool = False
    link: Annotated[Text, Field(max_length=2_000)] = ""
    # Where the input lies on a thin client's machine. Only a keyed digest of it is kept.
    location: Text = ""


class ListDocuments(InGroups):
    # With one, the answer has its versions and its facts.
    document: Text = ""
    collection: Name = ""
    max_chars: Annotated[int, Field(ge=1, le=MOST_CHARS)] = MOST_CHARS


@operation(
    "ingest",
    "ingest",
    "operator",
    Ingest,
    group_argument="domain",
    precondition=require_embedder,
    remote=Remote(
        {
            "file": FileArgument("the input", ("",), (), SNAPSHOT_BYTES, "documents"),
            "review_output": FileArgument(writes=("", ".review.jsonl")),
        },
        proposes=("import",),
    ),
)
def dry_run(call: Call, request: Ingest) -> Outcome:
    # Imported here, since every command loads the registry.
    from kgguard._features.documents.survey import Survey

    return Survey(call, request).dry_run()


@operation("documents", "read", "reader", ListDocuments)
def documents(call: Call, request: ListDocuments) -> Outcome:
    from kgguard._features.documents.listing import listing

    return listing(call, request)
