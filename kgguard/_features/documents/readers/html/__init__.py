"""Reads HTML as a browser would show it, without its navigation. Nothing is fetched or run.

Rendered Markdown comes through `walk` too.
"""

import codecs
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import turbohtml
import webencodings
from turbohtml import Comment, Element, Node, Text

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import (
    Block,
    Cell,
    Heading,
    Item,
    Paragraph,
    Place,
    Row,
    Table,
    Unread,
    Unreadable,
    lowered,
    raised,
    with_newlines,
)
from kgguard._features.documents.readers.html.flow import Flow, boxed, flattened, item, quoted
from kgguard._features.documents.readers.html.source import Source, prepare, titled
from kgguard._features.documents.readers.html.styles import (
    HIDDEN,
    MARKUP,
    SITE_FOOTER,
    SITE_HEADER,
    Style,
    Styles,
    attribute,
    why_omitted,
)
from kgguard._features.documents.readers.markers import task_box
from kgguard._features.documents.readers.sheet import with_header

# Another format's signature, or a NUL character, which is two bytes in UTF-16.
_BINARY = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:%PDF-|PK\x03\x04|\{\\rtf|GIF8[79]a)"
    rb"|(?:\xff\xfe|\xfe\xff)(?:[^\x00].|\x00[^\x00])*+\x00\x00"
    rb"|(?!\xff\xfe|\xfe\xff)[^\x00]*+\x00",
    re.DOTALL,
)

_BLOCK_TAGS = re.compile(
    r"address|article|aside|body|center|dialog|div|dl|figcaption|figure|footer|form|header|hgroup"
    r"|hr|legend|main|p|section|summary|caption|table|t[rdh]|dd|dt"
)
_NEWLINE_REFERENCE = re.compile(r"&(?:#0*+10(?!\d);?|#[xX]0*+[aA](?![\da-fA-F]);?|NewLine;)")
_NOTE_MARKS = "a[role=doc-noteref], a.footnote-ref, a.footnote-reference, sup > a[href*='#fn']"
_DECORATION = re.compile(r"headerlink|footnote-back|reversefootnote|doc-backlink")
_ICON = re.compile(r"(?:^|\s)(?:fa|bi|icon|glyphicon|octicon)-")
# Wrappers such as <div> and <ul> add depth to a page without adding any to its blocks.
_ELEMENT_DEPTH = 3 * limits.DEPTH
# HTML, "Attributes common to td and th elements".
_MOST_COLUMNS = 1000


def read(data: bytes) -> list[Block]:
    """The blocks of an HTML file, which is UTF-8 unless it declares another encoding."""
    if _BINARY.match(data):
        raise Unreadable("is not HTML, but a file of another format; give it its right extension")
    encoding = webencodings.lookup(_declared_encoding(data)) or webencodings.UTF8
    try:
        text, _ = webencodings.decode(data, encoding, errors="strict")
    except UnicodeError:
        fix = "save it as UTF-8, or give its <meta charset>"
        raise Unreadable(f"is not valid {encoding.name}; {fix}") from None
    return walk(prepare(with_newlines(text), markdown=False))


def _declared_encoding(data: bytes) -> str:
    """What a byte order mark, a <meta> or an XML declaration names. Nothing is guessed."""
    head = turbohtml.parse(data[:4096], positions=False)
    meta = head.select_one("meta[charset], meta[http-equiv=content-type i][content*=charset i]")
    if meta or data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head.encoding or ""
    xml = re.match(rb"<\?xml[^>]{0,100}encoding=[\"']([\w-]+)", data)
    return xml[1].decode() if xml else ""


def walk(source: Source) -> list[Block]:
    """The blocks of a page whose `source` is HTML."""
    try:
        return _Walker(source).blocks()
    except RecursionError:
        # The CSS parser recurses once for each open bracket.
        raise limits.too_deep() from None


class _Walker:
    def __init__(self, source: Source) -> None:
        self._source = source
        # Lines are found by counting newlines, so one that is only a reference must not count.
        self._html = _NEWLINE_REFERENCE.sub("&#13;", source.text)
        self._document = turbohtml.parse(self._html, source_locations=True, scripting=True)
        self._styles = Styles(self._document)
        self._removed = deque(source.unread)
        self._flow = Flow()
        # The line of the HTML. The parser gives it for tags, and text is counted from those.
        self._at = 1
        self._emphasised = False
        self._elements = self._depth = self._cells = 0
        self._marks = self._footnote_marks()
        self._notes: dict[Element, str | None] = dict.fromkeys(self._marks.values())
        self._titles = len(self._document.select("h1"))
        self._handlers: dict[str, Callable[[Element], None]] = {
            **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), self._heading),
            **dict.fromkeys(("ul", "ol", "menu", "dir"), self._list),
            **dict.fromkeys(("pre", "xmp", "listing", "plaintext"), self._code),
            **dict.fromkeys(("details", "fieldset"), self._box),
            **dict.fromkeys(("img", "svg", "math"), self._image),
            **dict.fromkeys(("input", "button"), self._control),
            "blockquote": self._quote,
            "br": lambda _: self._flow.line_break(),
            "head": self._head,
            "li": self._item,
            "q": self._quotation,
            "sub": lambda element: self._shifted(element, lowered),
            "sup": lambda element: self._shifted(element, raised),
            "table": self._table,
        }

    def blocks(self) -> list[Block]:
        self._nodes(self._document.children)
        self._flow.add(*self._removed)
        for note, text in self._notes.items():
            if text is None:
                self._flow.add(Unread("a footnote whose mark is not read", self._place(note)))
        return titled(self._source.title, self._flow.finish(self._line))

    @property
    def _line(self) -> int:
        return self._file_line(self._at)

    def _file_line(self, at: int) -> int:
        lines = self._source.lines
        return lines[min(at, len(lines)) - 1] if lines else 1

    def _place(self, element: Element) -> Place:
        return Place(line=self._file_line(element.source_line or self._at))

    def _nodes(self, nodes: Iterable[Node]) -> None:
        terms: list[Element] = []
        for node in nodes:
            if isinstance(node, Text):
                self._text(node)
            elif isinstance(node, Comment):
                self._flow.leave_out(Unread("a comment", Place(line=self._line)))
                self._at += node.data.count("\n")
            elif isinstance(node, Element):
                if node.tag in ("dt", "dd"):
                    terms.append(node)
                    if not _is_followed_by(node, ("dt", "dd") if node.tag == "dt" else ("dd",)):
                        self._definition(terms)
                        terms = []
                else:
                    self._element(node)

    def _text(self, node: Text) -> None:
        text = node.data
        if text.strip():
            self._find_moved(node)
        for index, line in enumerate(text.split("\n")):
            self._at += index > 0
            number = self._line
            if self._removed and line.strip():
                self._list_removed(number)
            self._flow.write(" " + line if index else line, number, self._emphasised)

    def _find_moved(self, node: Text) -> None:
        """Corrects the line of text that opens an implied <body>, or was moved out of a table."""
        parent, following = node.parent, node.next_sibling
        opens = isinstance(parent, Element) and parent.tag == "body" and not node.previous_sibling
        if opens and parent and not parent.source_location:
            start, line = 0, 1
        elif isinstance(following, Element) and following.tag == "table":
            if not (location := following.source_location):
                return
            end = location.start_tag.start_offset
            if self._html[max(end - 200, 0) : end].rstrip()[-1:] == node.data.rstrip()[-1]:
                return
            start, line = end, location.start_tag.start_line
        else:
            return
        word = node.data.split(maxsplit=1)[0]
        pattern = re.compile(rf"(?:^|(?<!<title)>)\s*+{re.escape(word[:40])}")
        if found := pattern.search(self._html, start, start + 20_000):
            leading = node.data[: node.data.index(word)].count("\n")
            self._at = line + self._html.count("\n", start, found.end()) - leading

    def _list_removed(self, line: int) -> None:
        while self._removed and (self._removed[0].place.line or 0) <= line:
            self._flow.leave_out(self._removed.popleft())

    def _element(self, element: Element, handler: Callable[[Element], None] | None = None) -> None:
        """Reads an element unless it is omitted. Every element that is read passes through here."""
        self._elements += 1
        if self._elements > _ELEMENT_DEPTH:
            raise limits.too_deep()
        if location := element.source_location:
            self._at = location.start_tag.end_line
            self._list_removed(self._line - 1)
        style, outer = self._styles.of(element), self._emphasised
        why = why_omitted(element, style, self._styles)
        if why:
            self._omit(element, why)
        else:
            self._emphasised = _is_emphasised(element, style, outer)
            (handler or self._handler(element, style))(element)
        if location and location.end_tag:
            self._at = location.end_tag.end_line
        self._emphasised = outer
        self._elements -= 1

    def _handler(self, element: Element, style: Style) -> Callable[[Element], None]:
        if element.attrs:
            role, classes = attribute(element, "role"), attribute(element, "class")
            if element in self._marks:
                return self._footnote
            if element in self._notes or _is_decoration(element, classes + role):
                return lambda _: None
            if role == "doc-footnote" and "data-markdown" in element.attrs:
                return lambda each: self._omit(each, "a footnote that nothing refers to")
            if role == "heading":
                return self._heading
            if "admonition" in classes.split():
                return self._box
            if (role == "img" or _ICON.search(classes)) and not element.children:
                return self._image
        if handler := self._handlers.get(element.tag):
            return handler
        if _BLOCK_TAGS.fullmatch(element.tag) or style.get("display") in ("block", "flex", "grid"):
            return self._block
        shift = {"super": "sup", "sub": "sub"}.get(style.get("vertical-align", ""))
        return self._handlers[shift] if shift else self._inline

    def _omit(self, element: Element, why: str) -> None:
        if _BLOCK_TAGS.fullmatch(element.tag) and why != HIDDEN:
            self._flow.end_paragraph()
        if why != MARKUP and (why != HIDDEN or element.children or element.attrs):
            self._flow.leave_out(Unread(why, self._place(element)))
        # A page's only top heading is its title, wherever it stands.
        title = element.select_one("h1") if why == SITE_HEADER and self._titles == 1 else None
        if title and self._is_shown(title):
            self._element(title)
        elif (location := element.source_location) and not location.end_tag:
            self._at += element.text.count("\n")

    def _is_shown(self, element: Element) -> bool:
        above = (each for each in element.ancestors if isinstance(each, Element))
        reasons = (why_omitted(each, self._styles.of(each), self._styles) for each in above)
        return all(why in ("", SITE_HEADER, SITE_FOOTER) for why in reasons)

    def _inline(self, element: Element) -> None:
        self._nodes(element.children)

    def _block(self, element: Element) -> None:
        flow = self._flow
        flow.end_paragraph()
        start = len(flow.blocks)
        self._nodes(element.children)
        flow.end_paragraph()
        if not self._depth and len(flow.blocks) > start:
            first = flow.blocks[start]
            if isinstance(first, Paragraph) and task_box(first.text)[0] is not None:
                flow.blocks[start] = item([first])

    def _within(self, flow: Flow, read: Callable[[], None]) -> list[Block]:
        """The blocks that `read` gives, kept apart from those around them."""
        self._depth += 1
        if self._depth > limits.DEPTH:
            raise limits.too_deep()
        outer, self._flow = self._flow, flow
        read()
        self._flow = outer
        self._depth -= 1
        return flow.finish(self._line)

    def _contents(self, nodes: Iterable[Node]) -> list[Block]:
        return self._within(Flow(), lambda: self._nodes(nodes))

    def _words(self, read: Callable[[], None]) -> str:
        """What `read` gives, as one line."""
        words: list[str] = []
        for each in flattened(self._within(Flow(in_title=True), read)):
            if isinstance(each, Unread):
                self._flow.leave_out(each)
            else:
                words.extend(each.split())
        return " ".join(words)

    def _title(self, element: Element) -> str:
        return self._words(lambda: self._element(element, self._inline))

    def _head(self, element: Element) -> None:
        for each in element.children:
            if not isinstance(each, Element) or each.tag != "title":
                self._nodes([each])
            elif not self._source.title and (text := " ".join(each.text.split())):
                self._source.title = Heading(text, 0, self._first_words(each))

    def _first_words(self, element: Element) -> Place:
        text, location = element.text, element.source_location
        at = location.start_tag.end_line if location else self._at
        return Place(line=self._file_line(at + text.count("\n", 0, len(text) - len(text.lstrip()))))

    def _heading(self, element: Element) -> None:
        self._flow.end_paragraph()
        place = self._first_words(element)
        level = re.search("[1-6]", element.tag + attribute(element, "aria-level"))
        if text := self._words(lambda: self._inline(element)):
            self._flow.blocks.append(Heading(text, int(level[0]) if level else 2, place))
        self._flow.end_paragraph()

    def _list(self, element: Element) -> None:
        self._flow.end_paragraph()
        blocks = self._flow.blocks
        sublists: dict[int, list[Block]] = {}
        start = len(blocks)
        for node in element.children:
            misplaced = isinstance(node, Element) and node.tag in ("ul", "ol")
            last = _last_read(blocks, start) if misplaced else None
            if last is not None and isinstance(blocks[last], Item):
                sublists.setdefault(last, []).extend(self._contents([node]))
            else:
                self._nodes([node])
        for index, inner in sublists.items():
            if isinstance(parent := blocks[index], Item):
                blocks[index] = replace(parent, blocks=(*parent.blocks, *inner))
        self._flow.end_paragraph()

    def _item(self, element: Element) -> None:
        self._flow.end_paragraph()
        if blocks := self._contents(element.children):
            self._flow.add(item(blocks))

    def _definition(self, parts: list[Element]) -> None:
        self._flow.end_paragraph()
        terms = [self._title(each) for each in parts if each.tag == "dt"]

        def read() -> None:
            for each in parts:
                if each.tag == "dd":
                    self._element(each, self._block)

        blocks = self._within(Flow(), read)
        self._flow.add(*boxed(", ".join(filter(None, terms)), blocks, self._place(parts[0])))

    def _box(self, element: Element) -> None:
        self._flow.end_paragraph()
        label = next(filter(_is_label, _elements(element)), None)
        title = self._title(label) if label else ""
        blocks = self._contents(each for each in element.children if each != label)
        self._flow.add(*boxed(title, blocks, self._place(element)))

    def _quote(self, element: Element) -> None:
        self._flow.end_paragraph()
        last = _last_read(self._flow.blocks, 0)
        led_in = last is not None and isinstance(self._flow.blocks[last], Paragraph)
        self._flow.add(*quoted(self._contents(element.children), led_in=led_in))

    def _quotation(self, element: Element) -> None:
        self._flow.write("“", self._line)
        self._nodes(element.children)
        self._flow.write("”", self._line)

    def _code(self, element: Element) -> None:
        self._flow.end_paragraph()
        text = "".join(self._verbatim(element)).strip("\n")
        if text.strip():
            self._flow.add(Unread("a code block", self._place(element), text))

    def _verbatim(self, element: Element, depth: int = 0) -> Iterator[str]:
        if depth > limits.DEPTH:
            raise limits.too_deep()
        for node in element.children:
            if isinstance(node, Text):
                yield node.data.replace("\r", "\n")
            elif isinstance(node, Element):
                if why := why_omitted(node, self._styles.of(node), self._styles):
                    self._flow.leave_out(Unread(why, self._place(node)))
                else:
                    yield from "\n" if node.tag == "br" else self._verbatim(node, depth + 1)

    def _shifted(self, element: Element, shift: Callable[[str], str]) -> None:
        if any(each in self._marks for each in _elements(element)):
            self._nodes(element.children)
            return
        line, raw = self._line, element.text
        text = shift(self._words(lambda: self._inline(element)))
        before, after = " " * raw[:1].isspace(), " " * raw[-1:].isspace()
        self._flow.write(before + text + after, line, self._emphasised)

    def _image(self, element: Element) -> None:
        names = (attribute(element, each) for each in ("alt", "aria-label", "alttext", "title"))
        title = element.select_one("title")
        alt = next(filter(None, names), title.text if title else "")
        if element.tag == "math":
            self._flow.write(f"[{alt or 'formula'}]", self._line)
            self._flow.leave_out(Unread("a formula", self._place(element)))
        else:
            self._flow.image(alt, self._file_line(element.source_line or self._at))

    def _control(self, element: Element) -> None:
        if attribute(element, "type").lower() in ("checkbox", "radio"):
            self._flow.write(" [x] " if "checked" in element.attrs else " [ ] ", self._line)
        elif element.tag == "button" and self._flow.in_title:
            # The heading of an accordion is a button.
            self._nodes(element.children)
        else:
            self._omit(element, "a form control")

    def _footnote_marks(self) -> dict[Element, Element]:
        """Each footnote's mark, with the element that holds its text."""
        # A mark's own text is dropped, so a link that holds words is not one.
        links = self._document.select(_NOTE_MARKS)
        marks = [each for each in links if re.fullmatch(r"\W*(?:\d+|\w)?\W*", each.text[:20])]
        holders = self._document.select("li[id], aside[id], div[id], p[id]") if marks else []
        notes = {"#" + attribute(each, "id"): each for each in reversed(holders)}
        found = ((mark, notes.get(attribute(mark, "href"))) for mark in marks)
        return {mark: note for mark, note in found if note and note not in mark.ancestors}

    def _footnote(self, mark: Element) -> None:
        note = self._marks[mark]
        if self._notes[note] is None:
            at, self._notes[note] = self._at, ""
            removed, self._removed = self._removed, deque()
            if self._is_shown(note):
                self._notes[note] = self._title(note)
            self._at, self._removed = at, removed
        if text := self._notes[note]:
            self._flow.note(text)

    def _table(self, element: Element) -> None:
        if _is_layout(element):
            self._block(element)
            return
        self._flow.end_paragraph()
        captions: list[str] = []
        rows: list[Row] = []

        def read_group(group: Element) -> None:
            start = len(rows)
            for each in self._parts(group, ("tr",)):
                self._element(each, lambda row: rows.append(self._row(row, group.tag == "thead")))
            # HTML, "Forming a table": a cell never spans past the end of its group of rows.
            rows[start:] = [_clamped(rows[n], len(rows) - n) for n in range(start, len(rows))]

        for part in self._parts(element, ("caption", "colgroup", "thead", "tbody", "tfoot")):
            if part.tag == "caption":
                captions.append(self._title(part))
            else:
                self._element(part, read_group)
        caption, place = " ".join(filter(None, captions)), self._place(element)
        if rows:
            self._flow.blocks.append(Table(_headed(rows), place, caption))
        elif caption:
            self._flow.blocks.append(Paragraph(caption, place))
        self._flow.end_paragraph()

    def _parts(self, element: Element, tags: tuple[str, ...]) -> Iterator[Element]:
        """The children with these tags. The others, such as comments, are read as usual."""
        for node in element.children:
            if isinstance(node, Element) and node.tag in tags:
                yield node
            else:
                self._nodes([node])

    def _row(self, element: Element, header: bool) -> Row:
        place = self._place(element)
        cells = [self._cell(each, header) for each in self._parts(element, ("td", "th"))]
        return Row(tuple(filter(None, cells)), place)

    def _cell(self, element: Element, header: bool) -> Cell | None:
        columns = min(_span(element, "colspan") or 1, _MOST_COLUMNS)
        self._cells += columns
        if self._cells > limits.CELLS:
            raise Unreadable(f"has more than {limits.CELLS:,} table cells; split the file")
        if "hidden" in element.attrs or self._styles.of(element).get("display") == "none":
            self._omit(element, HIDDEN)
            return None
        blocks = self._within(Flow(in_cell=True), lambda: self._element(element, self._inline))
        rows = _span(element, "rowspan") or limits.CELLS
        return Cell(tuple(blocks), header or element.tag == "th", rows, columns)


def _elements(parent: Element) -> Iterator[Element]:
    return (each for each in parent.children if isinstance(each, Element))


def _is_followed_by(element: Element, tags: tuple[str, ...]) -> bool:
    for node in element.next_siblings:
        if isinstance(node, Element):
            return node.tag in tags
        if isinstance(node, Text) and node.data.strip():
            break
    return False


def _is_decoration(element: Element, names: str) -> bool:
    """Whether it is a link such as "¶" or "↩", which a site generator adds."""
    return bool(_DECORATION.search(names)) and not any(map(str.isalpha, element.text))


def _is_label(element: Element) -> bool:
    return element.tag in ("summary", "legend") or "admonition-title" in attribute(element, "class")


def _is_emphasised(element: Element, style: Style, inherited: bool) -> bool:
    weight = style.get("font-weight")
    if style.get("font-style") == "italic" or weight in ("bold", "600", "700", "800", "900"):
        return True
    return weight is None and (inherited or element.tag in ("b", "strong", "i", "em"))


def _last_read(blocks: list[Block], start: int) -> int | None:
    indexes = reversed(range(max(start, len(blocks) - 100), len(blocks)))
    return next((n for n in indexes if not isinstance(blocks[n], Unread)), None)


def _span(cell: Element, name: str) -> int:
    found = re.match(r"\s*\+?([0-9]{1,9})", attribute(cell, name))
    return int(found[1]) if found else 1


def _clamped(row: Row, most: int) -> Row:
    cells = (replace(each, rows=most) if each.rows > most else each for each in row.cells)
    return Row(tuple(cells), row.place)


def _headed(rows: list[Row]) -> tuple[Row, ...]:
    """Many pages and editors write a header row with <td>."""
    marked = any(cell.header for cell in rows[0].cells) or any(
        len(row.cells) > 1 and all(cell.header for cell in row.cells) for row in rows
    )
    return tuple(rows) if marked else with_header(rows)


def _is_layout(table: Element) -> bool:
    """Whether a table only arranges the page, so that its rows mean nothing."""
    if attribute(table, "role") in ("presentation", "none"):
        return True
    parts = list(_elements(table))
    rows = [list(_elements(row)) for part in parts for row in _elements(part)]
    if any(each.tag in ("thead", "caption", "th") for group in (parts, *rows) for each in group):
        return False
    if all(len(row) <= 1 for row in rows) or table.select_one("h1, h2"):
        return True
    return len(rows) == 1 and table.select_one("td table, h3") is not None
