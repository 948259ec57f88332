"""Which elements a desktop browser shows as the document's own text. No style sheet is fetched."""

import re
from collections.abc import Iterator
from typing import Any

import tinycss2
from tinycss2.color3 import parse_color
from turbohtml import Document, Element

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Unreadable, is_invisible

Style = dict[str, str]
# Importance, whether it is inline, and specificity. Among equals the last declaration wins.
_Rank = tuple[bool, bool, tuple[int, int, int]]
# A property, its value, and whether it is important.
_Declaration = tuple[str, str, bool]

# Every rule can match every element, so the product needs a limit of its own.
_MOST_MATCHES = 5_000_000
_OFFSETS = ("left", "right", "top", "bottom", "text-indent", "margin-left", "margin-top")
_SIZES = ("width", "height", "max-width", "max-height")
_RELEVANT = re.compile(
    r"display|(content-)?visibility|opacity|font(-size|-weight|-style)?|clip(-path)?|transform"
    r"|overflow(-[xy])?|color|background(-color|-image)?|text-decoration(-line)?|vertical-align"
    r"|mso-hide|" + "|".join(_OFFSETS + _SIZES)
)
_ALIASES = {"text-decoration-line": "text-decoration", "background-color": "background"}
_LENGTH = re.compile(r"([-+]?(?:\d{1,12}(?:\.\d*)?|\.\d+))([a-z%]*)")
_PIXELS = {"em": 16, "rem": 16, "pt": 4 / 3, "%": 0.16, "in": 96, "cm": 38, "vw": 12, "vh": 8}
# The usual frameworks' names for a hidden element, whose rules are in sheets that are not here.
_HIDDEN_CLASSES = frozenset(
    ("hidden", "d-none", "is-hidden", "invisible", "sr-only", "visually-hidden", "visuallyhidden")
)
_SHOWN_WHEN_WIDE = re.compile(r"(?:sm|md|lg|xl):(?:block|flex|inline|grid|table)|d-\w\w-(?!none)")

HIDDEN = "hidden text"
# It holds none of the author's words, so it is not listed.
MARKUP = "markup"
SITE_HEADER, SITE_FOOTER = "the site's header", "the site's footer"

_TAGS = {
    **dict.fromkeys(("script", "noscript"), "a script"),
    **dict.fromkeys(("del", "s", "strike"), "struck-out text"),
    **dict.fromkeys(("nav", "search"), "navigation"),
    **dict.fromkeys(("select", "textarea", "datalist", "progress", "meter"), "a form control"),
    **dict.fromkeys(("iframe", "frame", "object", "embed", "video", "audio"), "embedded content"),
    **dict.fromkeys(("noframes", "noembed", "title"), HIDDEN),
    "frameset": "embedded content",
    "canvas": "an image",
    "rt": "a phonetic guide",
    **dict.fromkeys(("style", "rp"), MARKUP),
    "template": "a template",
}
_ROLES = {
    **dict.fromkeys(("navigation", "search", "menu", "menubar", "doc-toc"), "navigation"),
    "banner": SITE_HEADER,
    "contentinfo": SITE_FOOTER,
}
_NAVIGATION = re.compile(
    r"(?:^|\s)(?:nav|navbar|navigation|breadcrumbs?|(?:\w+-)?skip-?(?:link|nav|to[\w-]*))(?:\s|$)"
)
_SKIP_LINK = re.compile(r"\s*(?:skip|jump|back) (?:to (?:the )?(?:main|content|top|nav)|nav)", re.I)
_SECTIONS = "article, main, section, aside, blockquote, figure, details, td, li, [role=main]"


def attribute(element: Element, name: str) -> str:
    """An attribute's value, or "" if it is absent."""
    value = element.attrs.get(name)
    return " ".join(value) if isinstance(value, list) else value or ""


class Styles:
    """The cascade of a document's <style> rules and style attributes."""

    def __init__(self, document: Document) -> None:
        self._ranked: dict[Element, dict[str, tuple[_Rank, str]]] = {}
        self._complete = document.select_one("link[rel~=stylesheet]") is None
        matches = 0
        for selector, declarations in _distinct_rules(document):
            elements, specificity = _select(document, selector), _specificity(selector)
            matches += len(elements)
            if matches > _MOST_MATCHES:
                raise Unreadable("has too many style rules; save it as Markdown or simpler HTML")
            for element in elements:
                self._apply(element, declarations, False, specificity)
        for element in document.select("[style]"):
            contents = tinycss2.parse_blocks_contents(attribute(element, "style"), True, True)
            self._apply(element, _declarations(contents), True, (0, 0, 0))

    def of(self, element: Element) -> Style:
        """The properties that are set on the element itself."""
        ranked = self._ranked.get(element)
        return {name: value for name, (_, value) in ranked.items()} if ranked else {}

    def hides(self, element: Element, style: Style) -> bool:
        """Whether a reader would not see the element, given its `style`."""
        if attributes := element.attrs:
            if "hidden" in attributes or attribute(element, "aria-hidden").lower() == "true":
                return True
            classes = attribute(element, "class")
            conventional = not _HIDDEN_CLASSES.isdisjoint(classes.split())
            if conventional and "display" not in style and not _SHOWN_WHEN_WIDE.search(classes):
                return True
        colour = style.get("color") or (element.tag == "font" and attribute(element, "color"))
        return bool((style and _invisible(style)) or (colour and self._blends(element, colour)))

    def _blends(self, element: Element, colour: str) -> bool:
        ink = parse_color(colour)
        if not isinstance(ink, tuple):
            return False
        if ink[3] == 0:
            return True
        for each in (element, *element.ancestors):
            if isinstance(each, Element):
                style = self.of(each)
                if "background-image" in style:
                    return False
                paper = style.get("background") or attribute(each, "bgcolor")
                if paper and paper not in ("none", "transparent"):
                    return _is_invisible_on(ink, parse_color(paper))
        return self._complete and _is_invisible_on(ink, (1, 1, 1, 1))

    def _apply(
        self,
        element: Element,
        declarations: tuple[_Declaration, ...],
        inline: bool,
        specificity: tuple[int, int, int],
    ) -> None:
        ranked = self._ranked.setdefault(element, {})
        for name, value, important in declarations:
            rank = (important, inline, specificity)
            if name not in ranked or ranked[name][0] <= rank:
                ranked[name] = (rank, value)


def _distinct_rules(document: Document) -> list[tuple[str, tuple[_Declaration, ...]]]:
    """The rules in order. Of a rule that is repeated, only the last can have any effect."""
    rules = [
        rule
        for sheet in document.select("style")
        if _on_desktop(attribute(sheet, "media"))
        for rule in _rules(tinycss2.parse_stylesheet(sheet.text, True, True), "", 0)
    ]
    return list(dict.fromkeys(reversed(rules)))[::-1]


def _rules(
    nodes: list[Any], parent: str, depth: int
) -> Iterator[tuple[str, tuple[_Declaration, ...]]]:
    """Each selector with its declarations, through at-rules and nested rules."""
    if depth > limits.DEPTH or len(parent) > 10_000:
        raise limits.too_deep()
    if parent and (declarations := _declarations(nodes)):
        yield parent, declarations
    for node in nodes:
        if node.type not in ("qualified-rule", "at-rule") or node.content is None:
            continue
        contents = tinycss2.parse_blocks_contents(node.content, True, True)
        if node.type == "qualified-rule":
            for each in _selectors(node.prelude):
                if parent:
                    each = each.replace("&", parent) if "&" in each else f"{parent} {each}"
                yield from _rules(contents, each, depth + 1)
        elif node.lower_at_keyword in ("media", "supports", "layer", "container") and _on_desktop(
            tinycss2.serialize(node.prelude)
        ):
            yield from _rules(contents, parent, depth + 1)


def _selectors(prelude: list[Any]) -> list[str]:
    groups: list[list[Any]] = [[]]
    for token in prelude:
        if token == ",":
            groups.append([])
        elif token.type != "comment":
            groups[-1].append(token)
    return [tinycss2.serialize(each).strip() for each in groups]


def _select(document: Document, selector: str) -> list[Element]:
    try:
        return [] if "::" in selector else list(document.select(selector))
    except ValueError:
        # CSS Selectors, "Invalid selectors and error handling": the rule is ignored.
        return []


def _specificity(selector: str) -> tuple[int, int, int]:
    bare = re.sub(r"\[[^\[\]]*\]", "[", selector)
    classes = len(re.findall(r"[.\[]|:(?!not|is|has|where)", bare))
    return bare.count("#"), classes, len(re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", bare))


def _declarations(nodes: list[Any]) -> tuple[_Declaration, ...]:
    return tuple(
        (_ALIASES.get(node.lower_name, node.lower_name), _text(node.value), node.important)
        for node in nodes
        if node.type == "declaration" and _RELEVANT.fullmatch(node.lower_name)
    )


def _text(tokens: list[Any]) -> str:
    text: str = tinycss2.serialize([each for each in tokens if each.type != "comment"])
    return text.strip().lower()


def _on_desktop(media: str) -> bool:
    return any(
        each.strip() == "not print" or not re.search("print|speech|max-(device-)?width|dark", each)
        for each in media.lower().split(",")
    )


def _pixels(value: str) -> float:
    found = _LENGTH.match(value)
    return float(found[1]) * _PIXELS.get(found[2], 1) if found else float("nan")


def _is_invisible_on(ink: tuple[float, ...], paper: object) -> bool:
    if not isinstance(paper, tuple) or paper[3] < 1:
        return False
    return is_invisible((255 * each for each in ink[:3]), (255 * each for each in paper[:3]))


def _invisible(style: Style) -> bool:
    get = style.get
    clipped = any(get(name) in ("hidden", "clip") for name in ("overflow", "overflow-y"))
    opacity = _LENGTH.match(get("opacity", ""))
    transform = get("transform", "")
    return bool(
        get("display") == "none"
        or get("visibility") in ("hidden", "collapse")
        or get("content-visibility") == "hidden"
        or get("mso-hide") == "all"
        or (opacity and float(opacity[1]) <= (5 if opacity[2] else 0.05))
        or _pixels(get("font-size", "")) < 2
        or re.match(r"0(?:px)?[/ ]", get("font", ""))
        or any(_pixels(style[name]) <= -500 for name in _OFFSETS if name in style)
        or _pixels(get("left", "")) >= 5000
        or (clipped and any(_pixels(get(name, "")) <= 1 for name in _SIZES))
        or re.fullmatch(r"rect\((?:[\s,]*[01](?:px)?){4}\s*\)", get("clip", ""))
        or re.match(r"inset\((?:50|100)%|circle\(0(?:px|%)?\)", get("clip-path", ""))
        or re.search(r"scale[xy]?\(0[,)]|translate[xy]?\((?:0, ?)?-\d{4}", transform)
    )


def why_omitted(element: Element, style: Style, styles: Styles) -> str:
    """What the element is, if it is to be left out with all that it holds. Otherwise ""."""
    tag = element.tag
    if tag in _TAGS:
        return _TAGS[tag]
    if styles.hides(element, style) or (tag == "dialog" and "open" not in element.attrs):
        return HIDDEN
    if "line-through" in style.get("text-decoration", ""):
        return "struck-out text"
    if tag in ("header", "footer") and element.closest(_SECTIONS) is None:
        return SITE_HEADER if tag == "header" else SITE_FOOTER
    if not element.attrs:
        return ""
    if why := _ROLES.get(attribute(element, "role").lower()):
        return why
    if tag == "a" and attribute(element, "href")[:1] == "#" and _SKIP_LINK.match(element.text):
        return "navigation"
    # A class on a wrapper of the whole page describes its layout, not its content.
    named = tag in ("div", "ul", "ol", "a") and _NAVIGATION.search(attribute(element, "class"))
    return "navigation" if named and element.select_one("main, h1, article") is None else ""
