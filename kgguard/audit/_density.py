"""Refusing JSON that costs far more to parse than any proof of its size (SPEC section 1)."""

import re

# Everything up to the next bracket or comma that is not in a string.
_STRUCTURE = re.compile(r'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{},])', re.DOTALL)
_ALLOWANCE = 4096
_CHARS_PER_CONTAINER = 100
_CHARS_PER_COMMA = 30
_MOST_KEYS = 64


def check_density(text: str) -> None:
    """Raises ValueError. It builds no value, and stops at the first limit that is passed."""
    containers = _ALLOWANCE + len(text) // _CHARS_PER_CONTAINER
    commas = _ALLOWANCE + len(text) // _CHARS_PER_COMMA
    # For each open container, the commas that it may still hold.
    room: list[int] = []
    end = 0
    while found := _STRUCTURE.match(text, end):
        end, mark = found.end(), found[1]
        if mark in "[{":
            containers -= 1
            room.append(_MOST_KEYS - 1 if mark == "{" else commas)
        elif not room:
            return
        elif mark == ",":
            commas -= 1
            room[-1] -= 1
        else:
            room.pop()
        if containers < 0 or commas < 0 or (room and room[-1] < 0):
            raise ValueError("it holds far more values than a file of its kind and size can")
