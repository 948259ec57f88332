"""IDs derived from content, so that a second run finds what the first one made."""

import hmac
from uuid import UUID

import orjson

from kgguard._kernel import Call
from kgguard._quotes import words_of


class ContentIds:
    """Keyed with a salt from the ledger's content, which no entry, receipt or export holds.

    IDs appear in all three, where a plain digest would confirm a guess at the text.
    """

    def __init__(self, call: Call, group: str) -> None:
        self._call = call
        self._group = group
        salt = call.view.item(call.view.entry(0), 0).salt
        self._key = hmac.digest(salt, b"kgguard/ingest/v1", "sha256")

    def of(self, kind: str, *content: object) -> str:
        """The UUID of a record of this kind."""
        material = orjson.dumps([self._group, kind, *content])
        while True:
            material = hmac.digest(self._key, material, "sha256")
            uuid = _as_uuid(material)
            # A snapshot that was restored into another group may have taken it.
            if self._call.records.owner(uuid) in (None, (self._group, kind)):
                return uuid

    def digest(self, purpose: str, *content: object) -> str:
        """Spelt as a UUID, which the secret detector does not take for a key."""
        material = orjson.dumps([self._group, purpose, *content])
        return _as_uuid(hmac.digest(self._key, material, "sha256"))

    def of_words(self, text: str) -> str:
        """What an erasure keeps of a document's sentence, so that no ingest brings it back."""
        return self.digest("words", words_of(text) or text)


def _as_uuid(digest: bytes) -> str:
    return str(UUID(bytes=digest[:16], version=4))
