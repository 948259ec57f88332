"""How episodes record the versions of a document.

A version is one episode, or several if it is long. Their `entity_edges` are the facts that the
version states. The next version rewrites them as superseded, without their text.
"""

from hashlib import sha256
from typing import Annotated

import orjson
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from kgguard._citation import Citation
from kgguard._records import Episode

_PART, _SUPERSEDED = "kgguard_document", "kgguard_superseded"

# A document's collection, and its path in that.
DocumentName = tuple[str, str]


class DocumentPart(BaseModel):
    """The metadata of one episode of a version."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)

    collection: str
    path: str
    version: Annotated[int, Field(ge=1, lt=2**31)]
    part: Annotated[int, Field(ge=1, lt=2**31)] = 1
    # The file of records that held it, if it was not a file by itself.
    file: str | None = None
    # Keyed digests of where its folder was first found, and of where it was for this version.
    folder: str = ""
    origin: str = ""
    # A keyed digest of its text, less what the gate refused.
    digest: str = ""
    # It is gone from its folder, and this version states nothing.
    removed: bool = False
    # Where it states each fact whose citation is of another document.
    places: dict[str, Citation] = Field(default_factory=dict)
    # For each fact that this version reworded, the fact that took its place.
    successors: dict[str, str] = Field(default_factory=dict)

    @property
    def name(self) -> DocumentName:
        """What the document is known by, within its group."""
        return self.collection, self.path

    def as_metadata(self) -> dict[str, JsonValue]:
        """The episode's metadata, which `part_of` reads back."""
        return {_PART: self.model_dump(mode="json", exclude_defaults=True)}


def part_of(episode: Episode) -> DocumentPart | None:
    """None for an episode that is no version of a document."""
    fields = (episode.episode_metadata or {}).get(_PART)
    try:
        return DocumentPart.model_validate(fields) if fields else None
    except ValidationError:
        return None


def is_superseded(episode: Episode) -> bool:
    """Whether a later version of its document has replaced the episode."""
    return (episode.episode_metadata or {}).get(_SUPERSEDED) is True


def superseded(episode: Episode) -> Episode:
    """The episode as a later version leaves it."""
    metadata = {**(episode.episode_metadata or {}), _SUPERSEDED: True}
    return episode.model_copy(update={"content": "", "episode_metadata": metadata})


def version_metadata(episode: Episode) -> dict[str, JsonValue] | None:
    """What is kept when an episode loses its text. It names the document, and quotes nothing."""
    metadata = episode.episode_metadata or {}
    return {key: metadata[key] for key in (_PART, _SUPERSEDED) if key in metadata} or None


def parts_node(group: str, *, old: bool) -> str:
    """The key of a group's parts in the `links` table. No record's ID holds a space."""
    return f"{'superseded' if old else 'document'} parts of {group}"


def history_node(group: str, name: DocumentName) -> str:
    """The key of every part that one document has had."""
    return f"versions of {sha256(orjson.dumps([group, *name])).hexdigest()[:32]}"
