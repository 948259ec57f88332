"""Limits on what a Word file may hold, which bound the memory that its blocks take."""

from collections import Counter
from typing import Literal

from kgguard._features.documents.blocks import Unreadable

Unit = Literal[
    "paragraphs and table cells",
    "elements between paragraphs",
    "characters",
    "style and list definitions",
]

LIMITS: dict[Unit, int] = {
    "paragraphs and table cells": 500_000,
    "elements between paragraphs": 1_500_000,
    "characters": 50_000_000,
    "style and list definitions": 100_000,
}


class Budget:
    """Counts what has been read from one file."""

    def __init__(self) -> None:
        self._spent: Counter[Unit] = Counter()

    def spend(self, unit: Unit, amount: int = 1) -> None:
        """Raises `Unreadable` past the limit."""
        self._spent[unit] += amount
        if self._spent[unit] > LIMITS[unit]:
            raise Unreadable(f"has more than {LIMITS[unit]:,} {unit}; split it into smaller files")
