"""Which Ladybug file holds which group."""

import hashlib
from pathlib import Path

from kgguard.config import Config


def group_database_path(directory: str | Path, group: str) -> Path:
    """A group's file in the per-group layout. Being a digest, its name cannot leave the folder."""
    if not isinstance(group, str) or not group:
        raise ValueError("a group is a text of at least one character")
    digest = hashlib.sha256(group.encode(errors="surrogatepass")).hexdigest()
    return Path(directory).expanduser().resolve() / f"{digest}.ladybug"


def graph_path(config: Config, group: str) -> Path:
    """The Ladybug file that holds a group, under the configured layout."""
    ladybug = config.database.ladybug
    if ladybug.layout == "single":
        return ladybug.path
    return group_database_path(ladybug.directory, group)
