"""What the indexes keep of an entry."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from kgguard.audit._entry import Entry
from kgguard.audit._routine import Forms

# An entry that agrees with it in all else that is indexed, then its seq, time and IDs.
Gist = tuple[Entry, int, str, list[bytes]]

# Made on first use, since most commands index nothing.
_forms = cache(Forms)


def gist(entry: Entry) -> Gist:
    return entry, entry.seq, entry.time, [each.encode(errors="replace") for each in entry.ids or ()]


def gists(bodies: Iterable[tuple[int, bytes]]) -> Iterator[Gist]:
    for _, body in bodies:
        if routine := _forms().read(body):
            yield routine[:4]
        else:
            # An entry that no longer parses is for `verify` to report; it must not stop the log.
            with suppress(ValueError):
                yield gist(Entry.parse(body))
