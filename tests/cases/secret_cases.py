"""Fill in the sentences of secrets.txt, and hide their secrets in each known way.

Beside the placeholders of expand.py, {word} and {Word} are a common word, {l4} is four lower-case
letters, and {a4} is four lower-case letters and digits.
"""

import base64
import random
import re
import string
from pathlib import Path
from urllib.parse import quote

from cases.expand import DISGUISES, expand

SENTENCES = Path(__file__).with_name("secrets.txt")
_WORDS = (
    "amber anchor autumn badger basil bridge candle canyon cedar cobalt comet copper dragon ember "
    "falcon fox garden harbor hunter island jungle lemon maple meadow monkey night ocean orange "
    "pepper pilot purple rabbit river rocket shadow silver spring summer sun tiger tulip velvet "
    "walnut welcome winter wizard yellow zebra"
)
_LOWER = {"l": string.ascii_lowercase, "a": string.ascii_lowercase + string.digits}
_CYRILLIC = str.maketrans("aceopxyABCEHKMOPTX", "асеорхуАВСЕНКМОРТХ")


def _base64(word: str) -> str:
    return base64.b64encode(word.encode()).decode()


HIDINGS = {
    **DISGUISES,
    "base64url": lambda word: base64.urlsafe_b64encode(word.encode()).decode().rstrip("="),
    "base64-wrapped": lambda word: base64.encodebytes(f"{'.' * 50} {word}".encode()).decode(),
    "base64-utf16": lambda word: base64.b64encode(word.encode("utf-16-le")).decode(),
    "base32": lambda word: base64.b32encode(word.encode()).decode(),
    "hex-spaced": lambda word: word.encode().hex(" "),
    "entities": lambda word: "".join(f"&#{ord(char)};" for char in word),
    "escapes": lambda word: "".join(f"\\u{ord(char):04x}" for char in word),
    "combining": lambda word: "".join(char + "\u0301" for char in word),
    "homoglyph": lambda word: word.translate(_CYRILLIC),
    "tags": lambda word: "".join(chr(ord(char) + 0xE0000) for char in word),
    "nested": lambda word: quote(_base64(_base64(word.encode().hex()))),
}


def templates(sign: str, path: Path = SENTENCES) -> list[str]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line[2:].replace("\\n", "\n") for line in lines if line.startswith(sign)]


def fill(template: str, rng: random.Random, hiding: str | None = None) -> str:
    """The sentence with made-up values, each ASCII word that holds one hidden if asked."""

    def draw(match: re.Match[str]) -> str:
        if match[1]:
            return "".join(rng.choices(_LOWER[match[1]], k=int(match[2])))
        word = rng.choice(_WORDS.split())
        return word.title() if match[0] == "{Word}" else word

    words = []
    for word in template.split(" "):
        drawn = re.sub(r"\{(?:[Ww]ord|([la])(\d+))\}", draw, word)
        filled: str = expand({"fact": drawn, "exit": 0}, rng)["fact"]
        hide = hiding and filled != word and filled.isascii()
        words.append(HIDINGS[hiding](filled) if hiding and hide else filled)
    return " ".join(words)
