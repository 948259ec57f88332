"""Reads Markdown as GitHub, MkDocs and Pandoc write it.

It is rendered to HTML and read as that, so that embedded HTML follows the same rules. Each line of
that HTML comes from one known line of the file.
"""

import re
from collections.abc import Iterator
from functools import cache
from html import escape
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType
from mdit_py_plugins.footnote import footnote_plugin

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Block, Place, Unread
from kgguard._features.documents.readers.html import walk
from kgguard._features.documents.readers.html.source import Source, prepare
from kgguard._features.documents.readers.markdown import rules
from kgguard._features.documents.readers.markers import Markers

_TAG = re.compile(r"<([A-Za-z][^\s<>/]*+)([^<>]*+)>")
_END_TAG = re.compile(r"</([A-Za-z][\w:-]*)")
# These are markup even with no end tag.
_NEED_NO_END = re.compile(
    r"[bhtw]r|wbr|p|li|d[dt]|t[dh]|t(?:head|body|foot)|[uo]l|img|col|[biu]|em|strong|span|kbd"
)
# In a sentence, <table> is more likely a placeholder.
_CONTAINERS = re.compile(r"div|details|blockquote|center|section|table|pre|h[1-6]")
# These hide text, so they are markup whenever there is doubt.
_HIDING_TAGS = ("script", "style", "del", "s", "strike", "template")
_HIDING = re.compile(r"""\.(?:hidden|d-none|sr-only)\b|style=(?:"[^"]*"|'[^']*')|\shidden\b""")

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


def read(text: str) -> list[Block]:
    """The blocks of a Markdown text that has LF line endings."""
    source = prepare(text.replace("\r", " "), markdown=True)
    try:
        tokens = _parser().parse(source.text, {"markers": Markers(source.text.split("\n"))})
    except RecursionError:
        raise limits.too_deep() from None
    # `[Status]: Retired` is a link definition, so it is not shown, though it looks like text.
    for token in tokens:
        if token.type == "definition" and token.map and not _is_address(token.meta["url"]):
            place = Place(line=source.lines[token.map[0]])
            source.unread.append(Unread("a link definition or a comment", place))
    source.unread.sort(key=lambda each: each.place.line or 0)
    return walk(_Renderer(tokens, source).rendered())


def _is_address(url: str) -> bool:
    return any(each in url.strip("#.") for each in "/.#:") or (len(url) > 1 and url[0] == "#")


@cache
def _parser() -> MarkdownIt:
    options = {"maxNesting": rules.MOST_LEVELS + 8, "inline_definitions": True}
    parser = MarkdownIt("commonmark", options)
    parser.inline = _LocatingParser()
    parser.inline.ruler.disable("linkify")
    parser.inline.ruler.before("escape", "attributes", _attributes)
    parser.inline.ruler.before("emphasis", "literal", _literal)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.disable(["code", "lheading"])

    ruler, ends = parser.block.ruler, ["paragraph", "reference", "blockquote"]
    ruler.before("table", "depth_limit", rules.depth_limit)
    ruler.before("table", "indented_code", rules.indented_code)
    ruler.before("table", "alert", rules.alert)
    tables = (rules.pipe_table, rules.grid_table)
    boxes = (rules.admonition, rules.container)
    for rule in (*tables, *boxes, rules.directive, rules.definition, rules.clause):
        ruler.before("fence", rule.__name__, rule, {"alt": ends})
    ruler.before("paragraph", "simple_table", rules.simple_table)
    ruler.at("list", rules.lists, {"alt": ends})
    ruler.at("html_block", rules.raw_html, {"alt": ends})
    ruler.at("heading", rules.heading, {"alt": ends})
    ruler.at("paragraph", rules.paragraph)
    return parser


class _Renderer:
    """Writes the HTML for the tokens that were parsed from `source`."""

    def __init__(self, tokens: list[Token], source: Source) -> None:
        self._tokens, self._source = tokens, source
        self._parts = ["<!doctype html><body>"]
        self._lines = [0]
        self._in_text = False
        self._closed = {name.lower() for raw in _raw_html(tokens) for name in _END_TAG.findall(raw)}
        self._notes: dict[str, int] = {}

    def rendered(self) -> Source:
        _apply_attributes(self._tokens)
        quotes: list[bool] = []
        for token in self._tokens:
            if token.map:
                self._go(token.map[0])
            if token.type == "blockquote_open":
                quotes.append("alert" in token.meta)
            if token.tag == "blockquote" and (quotes[-1] if token.nesting > 0 else quotes.pop()):
                continue
            self._block(token)
        source, last = self._source, len(self._source.lines) - 1
        lines = [source.lines[min(each, last)] for each in self._lines] if source.lines else []
        return Source("".join(self._parts), lines, source.unread, source.title)

    def _go(self, line: int) -> None:
        """Starts a line of HTML for a line of Markdown, in a way that adds no white space."""
        if line != self._lines[-1]:
            self._parts.append("<wbr\n>" if self._in_text else "\n")
            self._lines.append(line)

    def _raw(self, html: str) -> None:
        first = self._lines[-1] + 1
        self._lines.extend(range(first, first + html.count("\n")))
        self._parts.append(html)

    def _block(self, token: Token) -> None:
        if token.type == "inline":
            self._in_text = True
            for child in token.children or ():
                if child.map and token.map:
                    self._go(token.map[0] + child.map[0])
                self._inline(child, " " if "wrapped" in token.meta else "<br>")
            self._in_text = False
        elif token.type in ("fence", "code_block"):
            # An empty block may have its text on the line of its fence.
            code = token.content if token.content.strip() else token.info
            self._raw(f"<pre><code>{escape(code)}</code></pre>")
        elif token.type == "html_block":
            self._raw(_TAG.sub(self._placeholder, token.content))
        elif token.type == "footnote_reference_open":
            note = self._note(token)
            self._raw(f'<aside role="doc-footnote" data-markdown id="{note}">')
        elif token.type == "footnote_reference_close":
            self._raw("</aside>")
        else:
            self._tag(token)

    def _inline(self, token: Token, soft_break: str) -> None:
        if token.type in ("text", "text_special"):
            self._raw(escape(token.content).replace("\n", " ").replace("\r", " "))
        elif token.type in ("softbreak", "hardbreak"):
            ended = self._parts[-1].lower().replace(" ", "") in ("<br>", "<br/>")
            self._raw("" if ended else soft_break if token.type == "softbreak" else "<br>")
        elif token.type == "code_inline":
            pad = " " * ("`" in token.content)
            self._raw(escape(token.markup + pad + token.content + pad + token.markup))
        elif token.type == "html_inline":
            self._raw(_TAG.sub(self._placeholder, token.content))
        elif token.type == "image":
            alt = " ".join("".join(each.content or " " for each in token.children or ()).split())
            self._raw(f'<img alt="{escape(alt)}">')
        elif token.type == "footnote_ref":
            self._raw(f'<a role="doc-noteref" href="#{self._note(token)}"></a>')
        elif token.type not in ("link_open", "link_close") or "hiding" in token.meta:
            self._tag(token)

    def _note(self, token: Token) -> str:
        return f"markdown-note-{self._notes.setdefault(token.meta['label'], len(self._notes))}"

    def _tag(self, token: Token) -> None:
        if not token.tag:
            return
        spans = (f' {key}="{value}"' for key, value in token.attrs.items() if key.endswith("span"))
        extra = "".join(spans) + token.meta.get("hiding", "")
        self._raw(f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}{extra}>")

    def _placeholder(self, found: re.Match[str]) -> str:
        """Escapes what only looks like a tag, such as <name> or <insert address here>."""
        name, rest = found[1].lower(), found[2]
        markup = (
            name in self._closed
            or name in _HIDING_TAGS
            or _NEED_NO_END.fullmatch(name)
            or (not self._in_text and _CONTAINERS.fullmatch(name))
            or "=" in rest
            or rest.endswith("/")
            or rest.split() == ["hidden"]
        )
        return found[0] if markup else escape(found[0])


def _raw_html(tokens: list[Token]) -> Iterator[str]:
    for token in tokens:
        for each in token.children or (token,):
            if each.type in ("html_block", "html_inline"):
                yield each.content


def _apply_attributes(tokens: list[Token]) -> None:
    """Passes on the attributes that can hide an element, to the element that they follow."""
    opened: list[Token] = []
    last: tuple[Token, Token] | None = None
    for token in tokens:
        if token.children:
            _apply_attributes(token.children)
            final = token.children[-1]
            if opened and final.type == "attributes" and "applied" not in final.meta:
                opened[-1].meta["hiding"] = _hiding(final.content)
        if token.type == "attributes" and last:
            token.meta["applied"] = True
            last[0].meta["hiding"], last[1].meta["hiding"] = _hiding(token.content), ""
        if token.nesting > 0:
            opened.append(token)
        if token.type != "text" or token.content:
            last = (opened.pop(), token) if token.nesting < 0 and opened else None


def _hiding(given: str) -> str:
    found = _HIDING.findall(given)
    return "".join(f" {each}" if each.startswith("style") else " hidden" for each in found)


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


class _LocatingParser(ParserInline):
    """markdown-it gives lines only to blocks, and a link or a code span may cross a line."""

    def parse(self, src: str, md: MarkdownIt, env: EnvType, tokens: list[Token]) -> list[Token]:
        """As markdown-it's own, with a line in each token's `map`."""
        state = _State(src, md, env, tokens)
        self.tokenize(state)
        for rule in self.ruler2.getRules(""):
            rule(state)
        return state.tokens


def _literal(state: StateInline, silent: bool) -> bool:
    """Keeps the characters of `2*3*4`, `/var/*/log/*` and `__init__`."""
    if state.src[state.pos] not in "*_":
        return False
    if not (found := _LITERAL.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _attributes(state: StateInline, silent: bool) -> bool:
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
