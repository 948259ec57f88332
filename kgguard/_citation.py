"""Where a fact comes from. It is part of the fact's record, so its approvers sign it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from kgguard._limits import FIELD_CHARS

# Between the headings and other context that a fact carries, and before its own words.
SEPARATOR = " › "

_Optional = Field(exclude_if=lambda value: value is None)
_Text = Annotated[Annotated[str, Field(max_length=FIELD_CHARS)] | None, _Optional]
_Number = Annotated[Annotated[int, Field(ge=0, lt=2**53)] | None, _Optional]


class Citation(BaseModel):
    """A document's fact has the first five. A proposed one has only `system` and `link`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    document: _Text = None
    collection: _Text = None
    version: _Number = None
    section: _Text = None
    quote: _Text = None
    line: _Number = None
    page: _Number = None
    sheet: _Text = None
    # Of a sheet or a table. The fact is then that row, however many sentences it holds.
    row: _Number = None
    paragraph: _Number = None
    # A model worded the fact, and `quote` is the passage nearest to its words.
    drafted: Annotated[bool | None, _Optional] = None
    system: _Text = None
    link: _Text = None

    def plain(self) -> dict[str, Any]:
        """As it is signed and served."""
        return {key: value for key, value in vars(self).items() if value is not None}


def innermost(text: str) -> str:
    """A fact without its headings. It keeps a lead-in such as `Staff must not:`."""
    return text.rpartition(SEPARATOR)[2]
