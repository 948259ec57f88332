"""Inline parsing that knows each token's line, and keeps the stars that are not emphasis."""

import re
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

_LITERAL = re.compile(
    # Products and powers. Scripts without spaces, from U+2E80 up, put emphasis inside words.
    r"(?<=[^\W_\u2e80-\uffff]|[)\]])\*(?=[^\W_\u2e80-\uffff]|\()"
    r"|(?<=[^\W_]|\))\*\*(?=\d)"
    # Wildcards.
    r"|(?<=[/=])\*(?![\w*])|(?<=/)\*\*(?=/)|(?<![\w*])\*++(?=/|\.[\w*])|(?<=:)\*(?=[:\"'])|(?<=\*\.)\*"
    r"|(?<=[\"'])\*(?=[\"'])|(?<=\w[-_])\*|\*(?=\.\w)"
    # Python's special names.
    r"|(?<!\w)__[a-z][a-z0-9_]{0,40}?__(?!\w)"
)
_PAIR = r"""(?:[#.][\w:-]++|[\w-]++=(?:"[^"\n]*+"|'[^'\n]*+'|[^\s{}"']++))"""
_ATTRIBUTES = re.compile(rf"\{{(?::[^{{}}\n]{{0,300}}|(?: *+{_PAIR})++ *+)\}}")
_BREAK = re.compile(r"\\(?:pagebreak|newpage)\b(?![\\/.]\w)")


class _State(StateInline):
    """Sets each token's `map` to its line within the inline text, counted from 0."""

    _counted = 0
    _line = 0

    def _located(self, token: Token) -> Token:
        if self.pos > self._counted:
            self._line += self.src.count("\n", self._counted, self.pos)
            self._counted = self.pos
        token.map = [self._line, self._line + 1]
        return token

    def pushPending(self) -> Token:
        return self._located(super().pushPending())

    def push(self, ttype: str, tag: str, nesting: Literal[-1, 0, 1]) -> Token:
        return self._located(super().push(ttype, tag, nesting))


class LocatingParser(ParserInline):
    """markdown-it gives lines only to blocks, and a link or a code span may cross a line."""

    def parse(self, src: str, md: MarkdownIt, env: EnvType, tokens: list[Token]) -> list[Token]:
        """As markdown-it's own, with a line in each token's `map`."""
        state = _State(src, md, env, tokens)
        self.tokenize(state)
        for rule in self.ruler2.getRules(""):
            rule(state)
        return state.tokens


def literal(state: StateInline, silent: bool) -> bool:
    """Keeps the characters of `2*3*4`, `/var/*/log/*` and `__init__`."""
    if state.src[state.pos] not in "*_":
        return False
    if not (found := _LITERAL.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def attributes(state: StateInline, silent: bool) -> bool:
    """Takes out an attribute list, such as `{:target="_blank"}` or `{#id}`, and a page break."""
    source, start = state.src, state.pos
    if source[start] not in "{\\":
        return False
    found = (_ATTRIBUTES if source[start] == "{" else _BREAK).match(source, start, state.posMax)
    if not found:
        return False
    # In running text, `{env=prod}` is what the author wrote.
    attached = start > 0 and source[start - 1] in ")]*_"
    last = found.end() == len(source) and found[0].lstrip("{ ")[0] in "#."
    if not (attached or last or found[0].startswith(("{:", "{#", "\\"))):
        return False
    if not silent:
        state.push("attributes", "", 0).content = found[0]
    state.pos = found.end()
    return True
