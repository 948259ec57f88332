"""One episode on its way in, and what its facts will cite."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from kgguard._citation import Citation
from kgguard._features.documents.episodes import Piece
from kgguard._features.documents.passages import Passage
from kgguard._features.documents.records import Source
from kgguard._kernel import Json
from kgguard._limits import FIELD_CHARS


@dataclass(frozen=True)
class Origin:
    """A document or a record. `record_of` gives the record of a passage that has one."""

    cited: Citation
    provenance: str = ""
    valid_at: datetime | None = None
    record_of: Mapping[Passage, Source] = field(default_factory=dict)

    def citation(self, passage: Passage, drafted: bool) -> Citation:
        fields: Json = {**self.cited.plain(), **passage.place.plain()}
        fields |= {"section": passage.context.section, "quote": passage.quote[:FIELD_CHARS]}
        if record := self.record_of.get(passage):
            fields |= {"line": record.line, "system": record.provenance or None}
            fields["link"] = record.link or self.cited.link
        return Citation(**fields, drafted=drafted or None)

    def valid_from(self, passage: Passage | None) -> datetime | None:
        record = self.record_of.get(passage) if passage else None
        return record.valid_at if record else self.valid_at


@dataclass(eq=False)
class Job:
    """A record that holds a secret, or a file that cannot be read, has neither piece nor UUID."""

    number: int
    place: str
    group: str
    piece: Piece | None = None
    uuid: str = ""
    origin: Origin = field(default_factory=lambda: Origin(Citation()))
    attempts: int = 0

    @property
    def text(self) -> Piece:
        assert self.piece is not None
        return self.piece

    @property
    def passages(self) -> tuple[Passage, ...]:
        return self.text.passages

    def named(self) -> Json:
        return {
            "key": self.uuid.replace("-", "") or None,
            "episode_uuid": self.uuid or None,
            "record": self.number,
            "name": self.piece.name if self.piece else "<withheld>",
            "domain": self.group,
            "attempts": self.attempts,
        }
