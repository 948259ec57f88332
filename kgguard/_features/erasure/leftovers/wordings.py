"""Recognising erased text by keyed digests, once the ledger no longer has the text."""

import hmac
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from kgguard._quotes import Words, words_of
from kgguard._store.view import View

# Fewer words, such as "Yes", are part of many texts that are no copy of them.
_TELLING_WORDS = 3


class Wording(NamedTuple):
    """An erased text, as keyed digests."""

    group: str
    # Of the first word. It is short, so that it narrows a search and identifies no word.
    start: str
    length: int
    digest: str
    # It counts only as a whole field, and not inside a longer text.
    whole: bool


class Digests:
    """Keyed with a salt in the ledger, so the file that lists them confirms no guess by itself."""

    def __init__(self, view: View) -> None:
        salt = view.item(view.entry(0), 0).salt
        self._key = hmac.digest(salt, b"kgguard/erased-copies/v1", "sha256")
        self.start = lru_cache(maxsize=1 << 16)(lambda word: self.of((word,))[:4])

    def of(self, words: Words) -> str:
        """The keyed digest of these words."""
        return blake2b(" ".join(words).encode(), key=self._key, digest_size=16).hexdigest()

    def wording(self, group: str, words: Words, whole: bool = False) -> Wording:
        """A wording that is `whole`, or very short, matches only a text that is nothing else."""
        whole = whole or len(words) < _TELLING_WORDS
        return Wording(group, self.start(words[0]), len(words), self.of(words), whole)


class Wordings:
    """Case, spacing and punctuation do not count, as in the erasure itself."""

    def __init__(self, digests: Digests, wordings: Iterable[Wording]) -> None:
        self._digests = digests
        self._groups: dict[str, set[str]] = defaultdict(set)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        self._parts: set[str] = set()
        for each in wordings:
            self._groups[each.digest].add(each.group)
            if not each.whole:
                self._parts.add(each.digest)
                self._lengths[each.start].add(each.length)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def within(self, text: str, group: str | None = None) -> Iterator[str]:
        """The digest of each that the text quotes. With no group, those of any group."""
        words = words_of(text) if self._parts else ()
        for at, start in enumerate(map(self._digests.start, words)):
            for length in self._lengths.get(start, ()):
                digest = self._digests.of(words[at : at + length])
                if digest in self._parts and self._is_of(digest, group):
                    yield digest

    def equal_to(self, text: str, group: str | None = None) -> set[str]:
        """The digest of the wording that is this whole text, if there is one."""
        digest = self._digests.of(words_of(text))
        return {digest} if self._is_of(digest, group) else set()

    def _is_of(self, digest: str, group: str | None) -> bool:
        groups = self._groups.get(digest, ())
        return group in groups if group else bool(groups)
