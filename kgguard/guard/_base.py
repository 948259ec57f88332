"""What each family of methods needs of `Guard`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]
AnyPath = str | os.PathLike[str]
Names = str | Sequence[str]


def as_path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


class Commands(ABC):
    @abstractmethod
    def call(self, operation: str, arguments: Mapping[str, Any] | None = None) -> Json: ...
