"""Splits text into sentences. A proposal of more than one is not atomic.

Each terminator is judged from a window of fixed size, so time is linear. Rules settle what
`sentencex` gets wrong in short technical facts, and it settles the ordinary case.
"""

import re
from collections.abc import Iterator

from kgguard._policy import sentence_ends as ends
from kgguard._policy.sentence_ends import NEWLINE, NEWLINES, Context

__all__ = ["sentences"]

_WINDOW = 120

_AMBIGUOUS = ".!?…．‼⁇⁈⁉"
_CERTAIN = "。！？｡؟۔।॥։።፧။។\u037e"
_CLOSERS = "\"'”’“»«)]}」』）】*"
_BLANK = r"\s\u200b-\u200f\u2060\ufeff\xad"
_STOPS = _AMBIGUOUS + _CERTAIN

_ANY_BREAK = re.compile(f"[{_STOPS}{NEWLINES}]")
_BREAK = re.compile(
    rf"(?P<stop>[{_STOPS}]++)(?P<closers>[{re.escape(_CLOSERS)}]*+)(?:\[\d{{1,3}}\])*+"
    rf"(?P<gap>[{_BLANK}]*+)|[{NEWLINES}][{_BLANK}]*+"
)
_LITERAL = re.compile(r"`[^`\n]{1,200}`|(?:://|\bwww\.|(?<=\w)@)[!#-&*-;=?-Z_a-z~]*[A-Za-z0-9/]")
# A quotation or aside within a sentence belongs to that sentence, whatever it holds.
_ASIDE = re.compile(
    r"(?<=[\w,:] )(?:\"[^\"\n]{1,200}\"|“[^”\n]{1,200}”|„[^“\n]{1,200}“|«[^»\n]{1,200}»"
    r"|‘[^’\n]{1,200}’|'\w[^'\n]{1,80}'(?!\w)|``[^\n']{1,200}''"
    r"|\([^()\n]{1,200}\)|\[[^\[\]\n]{1,200}\])|(?<=\w)(?:「[^」\n]{1,200}」|（[^）\n]{1,200}）)"
)
_INNER_STOP = re.compile(rf"[{_STOPS}](?!.$)")
_WORD = re.compile(r"[\w\u0900-\u0963\u0966-\u0dff]+(?:[.'’][\w]+)*")
_LIST_MARKER = re.compile(r"(?:[-*+•‣–#>|]+|\d{1,3}[.)]|[a-z]\))\s")
_ALPHANUMERIC = re.compile(r"[^\W_]")


def sentences(text: str) -> list[str]:
    """The sentences of a text, as stripped slices of it. Blank text has none."""
    text = text.strip()
    if not _ANY_BREAK.search(text.rstrip(_STOPS + _CLOSERS)):
        return [text] if text else []
    cuts = [0, *_breaks(text), len(text)]
    return [text[cuts[index] : cut].strip() for index, cut in enumerate(cuts[1:])]


def _breaks(text: str) -> Iterator[int]:
    masked = _LITERAL.sub(lambda found: "x" * len(found[0]), text)
    masked = _ASIDE.sub(lambda found: _INNER_STOP.sub(",", found[0]), masked)
    start = 0
    for found in _BREAK.finditer(masked):
        left = masked[max(start, found.start() - _WINDOW) : found.start()]
        right = masked[found.end() : found.end() + _WINDOW]
        if not (_ALPHANUMERIC.search(left) and _ALPHANUMERIC.search(right)):
            continue
        context = Context(left, right, _WORD.findall(left), _WORD.findall(right[:60]) or [""])
        if _is_break(found, context):
            start = found.end()
            yield start


def _is_break(found: re.Match[str], context: Context) -> bool:
    stop, right = found["stop"], context.right
    newlines = len(NEWLINE.findall(found[0]))
    if newlines > 1 or (newlines and _LIST_MARKER.match(right)):
        return True
    if not stop:
        return ends.line_ends_sentence(context)
    if right[0] in ",;:)]}=，、" or not context.after[0]:
        return False
    if stop[-1] in _CERTAIN:
        return not (found["closers"] and right.startswith(("と", "って", "の", "を", "が")))
    if not found["gap"]:
        asked = stop in "?!" and re.match(r"[A-Z][a-z]+,? ", right) and context.left[-1].isalpha()
        return bool(asked) or ends.unspaced_break(context)
    if found["closers"] or stop.endswith(("..", "…")):
        return ends.after_closer(found, context)
    return ends.after_full_stop(context) if stop in ".．" else ends.after_mark(context)
