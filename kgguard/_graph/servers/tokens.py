"""Words as a server's full-text index sees them.

Each is the digest of the stem that the local index would use. So every backend matches the same
words, whatever its own analyser does, and nothing that a user wrote reaches a query's syntax.
"""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from kgguard._graph.projection import search_text
from kgguard._graph.words import indexed_words
from kgguard._records import Entity, Fact, Record


def tokens(texts: Sequence[Sequence[str]]) -> list[list[str]]:
    """For the words of each text, from `kgguard._graph.words`, a token for each word."""
    words = list({word for text in texts for word in text})
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5(x, content='', tokenize='porter ascii')")
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(t, instance)")
        db.executemany("INSERT INTO t (rowid, x) VALUES (?, ?)", enumerate(words))
        # A stem can end within a character.
        stems = db.execute("SELECT doc, CAST(term AS BLOB) FROM stems")
        # It ends in a digit, which no stemmer takes off.
        token = {words[at]: f"w{hashlib.sha256(stem).hexdigest()[:12]}0" for at, stem in stems}
    return [[token[word] for word in text] for text in texts]


def search_words(records: Sequence[Record]) -> dict[str, list[str]]:
    """The tokens of each fact's text and each entity's name, by UUID."""
    texts = {
        each.uuid: indexed_words(search_text(each))
        for each in records
        if isinstance(each, Entity | Fact)
    }
    return dict(zip(texts, tokens(list(texts.values())), strict=True))


def joined(words: Sequence[str]) -> str:
    """A search node's `words`: each token once, in order."""
    return " ".join(sorted(set(words)))
