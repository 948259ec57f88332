"""Reads Markdown as GitHub, MkDocs and Pandoc write it.

It is rendered to HTML and read as that, so that embedded HTML follows the same rules.
"""

from functools import cache

from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from kgguard._features.documents.blocks import Block, Place, Unread
from kgguard._features.documents.readers.html.source import prepare
from kgguard._features.documents.readers.html.walker import walk
from kgguard._features.documents.readers.markdown import inline, rules, tables
from kgguard._features.documents.readers.markdown.render import render
from kgguard._features.documents.readers.markers import Markers, too_deep


def read(text: str) -> list[Block]:
    """The blocks of a Markdown text that has LF line endings."""
    source = prepare(text.replace("\r", " "), markdown=True)
    try:
        tokens = _parser().parse(source.text, {"markers": Markers(source.text.split("\n"))})
    except RecursionError:
        raise too_deep() from None
    # `[Status]: Retired` is a link definition, so it is not shown, though it looks like text.
    for token in tokens:
        if token.type == "definition" and token.map and not _is_address(token.meta["url"]):
            place = Place(line=source.lines[token.map[0]])
            source.unread.append(Unread("a link definition or a comment", place))
    source.unread.sort(key=lambda each: each.place.line or 0)
    return walk(render(tokens, source))


def _is_address(url: str) -> bool:
    return any(each in url.strip("#.") for each in "/.#:") or (len(url) > 1 and url[0] == "#")


@cache
def _parser() -> MarkdownIt:
    options = {"maxNesting": rules.MOST_LEVELS + 8, "inline_definitions": True}
    parser = MarkdownIt("commonmark", options)
    parser.inline = inline.LocatingParser()
    parser.inline.ruler.disable("linkify")
    parser.inline.ruler.before("escape", "attributes", inline.attributes)
    parser.inline.ruler.before("emphasis", "literal", inline.literal)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.disable(["code", "lheading"])

    ruler, ends = parser.block.ruler, ["paragraph", "reference", "blockquote"]
    ruler.before("table", "depth_limit", rules.depth_limit)
    ruler.before("table", "indented_code", rules.indented_code)
    ruler.before("table", "alert", rules.alert)
    for rule in (
        tables.pipe_table,
        tables.grid_table,
        rules.admonition,
        rules.container,
        rules.directive,
        rules.definition,
        rules.clause,
    ):
        ruler.before("fence", rule.__name__, rule, {"alt": ends})
    ruler.before("paragraph", "simple_table", tables.simple_table)
    ruler.at("list", rules.lists, {"alt": ends})
    ruler.at("html_block", rules.raw_html, {"alt": ends})
    ruler.at("heading", rules.heading, {"alt": ends})
    ruler.at("paragraph", rules.paragraph)
    return parser
