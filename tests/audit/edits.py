"""Every small change to a JSON value."""

import copy


def places(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def replaced(whole, path, new):
    if not path:
        return new
    whole = copy.copy(whole)
    whole[path[0]] = replaced(whole[path[0]], path[1:], new)
    return whole


def _others(value):
    yield None
    if isinstance(value, dict):
        yield {**value, "note": "added"}
        yield from ({**value, key: None} for key in ("witnessed", "body") if key not in value)
        yield from ({k: v for k, v in value.items() if k != key} for key in value)
    elif isinstance(value, list):
        yield [*value, value[-1] if value else "0" * 64]
        yield from (value[:i] + value[i + 1 :] for i in range(len(value)))
        if value != value[::-1]:
            yield value[::-1]
    elif isinstance(value, bool):
        yield from (not value, int(value))
    elif isinstance(value, int):
        yield from (value + 1, value - 1, float(value), str(value))
    else:
        middle = len(value) // 2
        yield value[:middle] + ("1" if value[middle] == "0" else "0") + value[middle + 1 :]
        yield value + "\n"


def edits(whole):
    for path, value in places(whole):
        for other in _others(value):
            yield path, replaced(whole, path, other)
