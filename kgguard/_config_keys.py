"""Checking a file's keys against the models, and finding the key that a writer meant."""

import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from kgguard._config_yaml import Document, Location
from kgguard._settings.base import Section

# Each key maps to the keys below it, or to None where it holds a value.
Keys = dict[str, "Keys | None"]


def keys_of(model: type[Section]) -> Keys:
    keys: Keys = {}
    for name, field in model.model_fields.items():
        keys[name] = None
        # The keys of a mapping are the user's own, and its model checks what is below them.
        listed = () if get_origin(field.annotation) is dict else get_args(field.annotation)
        for inner in (field.annotation, *listed):
            if isinstance(inner, type) and issubclass(inner, Section):
                keys[name] = keys_of(inner)
    return keys


def settings_in(document: Document, known: Keys) -> dict[str, Any]:
    """The document's tree without the keys that were left empty. An unknown key is refused."""

    def walk(value: Any, keys: Keys | None, at: Location) -> Any:
        if keys is not None and isinstance(value, list):
            return [walk(item, keys, (*at, index)) for index, item in enumerate(value)]
        if keys is None or not isinstance(value, dict):
            return value
        for key in value:
            if key not in keys:
                raise document.refusal((*at, key), f"unknown key; {_advice(key, at, keys, known)}")
        return {
            key: walk(item, keys[key], (*at, key))
            for key, item in value.items()
            if item is not None
        }

    settings: dict[str, Any] = walk(document.tree, known, ())
    return settings


def _dotted(keys: Keys, prefix: str = "") -> Iterator[str]:
    for key, below in keys.items():
        yield prefix + key
        yield from _dotted(below or {}, f"{prefix}{key}.")


def _advice(key: str, at: Location, siblings: Keys, known: Keys) -> str:
    from difflib import SequenceMatcher

    if not key.isascii():
        return "it holds a character that is not ASCII, perhaps a no-break space; type it again"
    prefix = "".join(f"{part}." for part in at if isinstance(part, str))
    typed = re.sub(r"[- ]", "_", key[:80].lower())
    depth = typed.count(".") + 1

    def likeness(name: str) -> float:
        tail = ".".join(name.split(".")[-depth:])
        score = SequenceMatcher(None, typed, tail).ratio()
        if len(typed) >= 4 and (tail.startswith(typed) or tail.endswith(typed)):
            score = max(score, 0.7)
        # Between equals, a slip of the finger is likelier than the wrong section.
        return score + 0.1 * (name == prefix + tail) + 0.01 * name.startswith(prefix)

    nearest = max(_dotted(known), key=likeness)
    if likeness(nearest) < 0.7:
        return f"remove it, or use one of {', '.join(siblings)}"
    section, _, name = nearest.rpartition(".")
    if depth == 1 and nearest == prefix + name:
        return f"did you mean {nearest}?"
    place = f"indented under {section}" if section else "at the top level, with no indent"
    return f"did you mean {nearest}? Write {name} {place}"
