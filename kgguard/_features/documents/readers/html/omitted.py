"""Which elements are not part of what a document says, and what to call each in the report."""

import re

from turbohtml import Element

from kgguard._features.documents.readers.html.styles import Style, Styles, attribute

HIDDEN = "hidden text"
# It holds none of the author's words, so it is not listed.
MARKUP = "markup"
SITE_HEADER = "the site's header"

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
    "contentinfo": "the site's footer",
}
_NAVIGATION = re.compile(
    r"(?:^|\s)(?:nav|navbar|navigation|breadcrumbs?|(?:\w+-)?skip-?(?:link|nav|to[\w-]*))(?:\s|$)"
)
_SKIP_LINK = re.compile(r"\s*(?:skip|jump|back) (?:to (?:the )?(?:main|content|top|nav)|nav)", re.I)
_SECTIONS = "article, main, section, aside, blockquote, figure, details, td, li, [role=main]"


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
        return SITE_HEADER if tag == "header" else "the site's footer"
    if not element.attrs:
        return ""
    if why := _ROLES.get(attribute(element, "role").lower()):
        return why
    if tag == "a" and attribute(element, "href")[:1] == "#" and _SKIP_LINK.match(element.text):
        return "navigation"
    # A class on a wrapper of the whole page describes its layout, not its content.
    named = tag in ("div", "ul", "ol", "a") and _NAVIGATION.search(attribute(element, "class"))
    return "navigation" if named and element.select_one("main, h1, article") is None else ""
