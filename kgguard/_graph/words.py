"""Text to the words that keyword search compares.

Every word is exactly one token for FTS5's `ascii` tokenizer, and holds no quote or operator.
Stemming is left to FTS5.
"""

import re
import unicodedata

# Scripts written without spaces, or (Hangul) with endings joined on: Thai and Lao, Myanmar,
# Khmer, kana, Han, Hangul.
_UNSPACED = (
    "\u0e01-\u0edf\u1000-\u1049\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
# Indic vowel signs are marks, which \w leaves out.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_RUN = f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)"
# Accents, Hebrew and Arabic vowel points, and characters that do not show.
_IGNORED = "[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u00ad\u200c\u200d\u2060]"
_ASCII_WORD = re.compile("[a-z0-9]+")
_WITHOUT_DECOMPOSITION = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could did do does for from had has
    have he her him his how i if in into is it its me my of on or our s she should so t than that
    the their them then there these they this those to was we were what when where which who whom
    whose why with would you your""".split()  # noqa: SIM905
)
# Each word costs a scan of the records that hold it.
_QUERY_WORDS = 64


def indexed_words(text: str) -> list[str]:
    """The words of a record. An unspaced run gives its characters and its adjacent pairs."""
    return _words(text, with_characters=True)


def query_words(query: str) -> list[str]:
    """The distinct words of a query, without stop words unless it has nothing else."""
    words = list(dict.fromkeys(_words(query, with_characters=False)))
    return ([word for word in words if word not in _STOP_WORDS] or words)[:_QUERY_WORDS]


def compile_patterns() -> None:
    """Those for text beyond ASCII. `re` keeps them."""
    re.compile(_RUN)
    re.compile(_IGNORED)


def _words(text: str, *, with_characters: bool) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    words: list[str] = []
    # The wide patterns are slow to compile, so `re` does that at their first use.
    for unspaced, word in re.findall(_RUN, _fold(text)):
        if word:
            words.append(word)
            continue
        if with_characters or len(unspaced) == 1:
            words.extend(unspaced)
        words.extend(unspaced[at : at + 2] for at in range(len(unspaced) - 1))
    return words


def _fold(text: str) -> str:
    bare = re.sub(_IGNORED, "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_WITHOUT_DECOMPOSITION)
