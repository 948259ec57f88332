"""Block rules for markdown-it: tables, and the ways in which documents depart from CommonMark."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass, field
from itertools import pairwise

from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import COLONS
from kgguard._features.documents.readers.markers import Marker, Markers

# A list and its item are a level each.
MOST_LEVELS = 2 * limits.DEPTH + 2

_HEADING = re.compile(r"(#{1,6})(?:[ \t]+|$|(?=[^\W\d_]))")
_UNDERLINE = re.compile(r"=+|-{2,}")
_ADMONITION = re.compile(r"""(!!!|\?\?\?\+?|===[+!]?(?= +"))[ \t]*(?=["\w])([\w-]*)(.*)""")
_CONTAINER = re.compile(r"(?::{3,}+|/{3,}+(?= |$))[ \t]*(.*)")
_ALERT = re.compile(r"\[!(\w+)\][-+]?(.*)")
_MODIFIERS = re.compile(r"(?:inline|end|\s)*")
_QUOTED_TITLE = re.compile(r'(?:[a-z -]*+|[^"]*title=)"(.*)"[ }]*')
_KINDS = re.compile(
    r"note|tip|hint|info|important|warning|caution|danger|attention|example|question|details|tab",
    re.I,
)
_DIRECTIVE = re.compile(
    r"\\(?:pagebreak|newpage|clearpage|tableofcontents|maketitle|[vh]space\*?\{[^}]*\})"
    r"|\[\[?_?(?i:toc)_?\]\]?|\{:[^{}]*\}"
)
_STRUCTURE = re.compile(r"[<>|]|\+[-=]{2}|```|~~~|!!!|\?\?\?|:::|=== \"|!\[")
_WORD = re.compile(r"""[(\["'“‘*_]*+(?:[^\W_]++(?:[-'’/.,:][^\W_]++)?)+[)\]"'”’*_.,;:!?%]*""")
_SPANS = re.compile(r"`[^`]*`|\]\([^()]*\)|</?\w[^<>]*>")

_DELIMITER = re.compile(r"\s*+:?-++:?\s*+")
_PIPE = re.compile(r"(?<!\\)\|")
_CODE_OR_PIPE = re.compile(r"`[^`]*`|(?<!\\)(\|)")
_BORDER = re.compile(r"\+(?:[-=:]++\+)+")
_DASHES = re.compile(r"-{3,}+(?: ++-{3,}+)+")
# Holds the second column of a wide character, so that an offset is a column.
_FILLER = "\0"


def _line_at(state: StateBlock, line: int) -> str:
    """A line without its indent, or the markers of the blocks that hold it."""
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()


def _push_inline(state: StateBlock, tag: str, text: str, line: int) -> None:
    """Adds an element that holds inline Markdown, which begins on `line`."""
    _open(state, tag, line)
    token = state.push("inline", "", 0)
    token.content, token.map, token.children = text, [line, line + 1], []
    _close(state, tag)


def _push_code(state: StateBlock, start: int, end: int, indent: int) -> None:
    """Adds lines as a code block, and moves past them."""
    token = state.push("code_block", "code", 0)
    token.content, token.map = state.getLines(start, end, indent, False), [start, end]
    state.line = end


def _marker(state: StateBlock, line: int) -> Marker | None:
    markers: Markers = state.env["markers"]
    marker = markers.match(_line_at(state, line))
    # A number such as 4.2 is not renumbered, so it stays in the text.
    return marker if marker and len(marker.value) < 2 else None


def _clause_number(state: StateBlock, line: int) -> tuple[int, ...]:
    markers: Markers = state.env["markers"]
    marker = markers.match(_line_at(state, line))
    return marker.value if marker and len(marker.value) > 1 else ()


def depth_limit(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Refuses what markdown-it would drop in silence for being nested too deeply."""
    if state.level >= MOST_LEVELS:
        raise limits.too_deep()
    return False


def indented_code(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Indented lines are code only if they do not read as prose or as Markdown."""
    indent, line, last = state.blkIndent + 4, start, start
    while line < end and state.sCount[line] >= indent:
        first = _line_at(state, line)
        if line == start and (_STRUCTURE.match(first) or _marker(state, line)):
            return False
        stop = line + 1
        while stop < end and not state.isEmpty(stop) and state.sCount[stop] >= indent:
            if line == start and _marker(state, stop) and _is_prose(first):
                return False
            stop += 1
        if _is_prose(" ".join(_line_at(state, each) for each in range(line, stop))):
            break
        last, line = stop, state.skipEmptyLines(stop)
    if last > start:
        _push_code(state, start, last, indent)
    return last > start


def _is_prose(text: str) -> bool:
    words = _SPANS.sub("", text).split()
    if not words or text.startswith(("#", "$", "//", "--")):
        return not words
    if not text.isascii() and text.endswith(tuple("。！？：")):
        return True
    share = sum(len(each) < 60 and bool(_WORD.fullmatch(each)) for each in words) / len(words)
    if text.rstrip("\"'”’)*_").endswith(tuple(".!?")) and words[-1] != ".":
        return share >= 0.6
    return share >= 0.85 and words[0].strip("*_\"'“(").istitle()


def heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """An ATX heading, which may lack the space. "#1" and "#channel" are not headings."""
    text = _line_at(state, start)
    if not (found := _HEADING.match(text)):
        return False
    title = text[found.end() :]
    if title and found[0] == "#":
        wrapped = silent and _line_at(state, start - 1)[-1:].isalpha()
        if wrapped or title[0].islower() or title.endswith("."):
            return False
    if not silent:
        bare = title.rstrip("#")
        _push_inline(state, f"h{len(found[1])}", bare.strip() if bare[-1:] == " " else title, start)
        state.line = start + 1
    return True


def directive(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line that only instructs the renderer, such as a page break."""
    if not _DIRECTIVE.fullmatch(_line_at(state, start)):
        return False
    if not silent:
        state.push("attributes", "", 0).content = _line_at(state, start)
        state.line = start + 1
    return True


def raw_html(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """CommonMark's HTML block, except that Markdown may resume directly under a tag."""
    text = _line_at(state, start)
    if not text.startswith("<"):
        return False
    if silent or re.match(r"<(?:[!?]|pre|script|style|textarea)", text, re.I):
        return html_block(state, start, end, silent)
    if not html_block(state, start, end, True) and not re.fullmatch(r"<[^<>]*>", text):
        return False
    stop, verbatim = start + 1, "<pre" in text
    while stop < end and not state.isEmpty(stop) and state.sCount[stop] >= state.blkIndent:
        above, text = text, _line_at(state, stop)
        resumes = _HEADING.match(text) or _marker(state, stop) or text.startswith(("|", "```"))
        if above.endswith(">") and resumes and not verbatim:
            break
        stop, verbatim = stop + 1, verbatim or "<pre" in text
    return html_block(state, start, stop, False)


def paragraph(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A paragraph or a setext heading. Unlike CommonMark's, a list at any indent ends it."""
    terminators = state.md.block.ruler.getRules("paragraph")
    outer, state.parentType = state.parentType, "paragraph"
    line, tag = start + 1, "p"
    while line < end and not state.isEmpty(line):
        text = _line_at(state, line)
        underline = state.sCount[line] >= state.blkIndent and _UNDERLINE.fullmatch(text)
        # Under a full sentence, dashes are meant as a rule.
        if underline and (text[0] == "=" or not _line_at(state, line - 1).endswith(".")):
            tag = "h1" if text[0] == "=" else "h2"
            break
        if state.sCount[line] >= 0 and any(rule(state, line, end, True) for rule in terminators):
            break
        if _is_lead_in(state, line, end) or _is_underlined(state, line, end):
            break
        line += 1
    state.parentType = outer
    text = state.getLines(start, line, state.blkIndent, False).strip(" \t")
    _push_inline(state, tag, text, start)
    state.line = line + (tag != "p")
    return True


def _is_underlined(state: StateBlock, line: int, end: int) -> bool:
    """Whether a line just under a finished sentence is a heading of its own."""
    if line + 1 >= end or not _UNDERLINE.fullmatch(_line_at(state, line + 1)):
        return False
    return _line_at(state, line - 1).endswith(".") and not _line_at(state, line).endswith(".")


def _is_lead_in(state: StateBlock, line: int, end: int) -> bool:
    """Whether a line just under an item is not more of it, but introduces the next list."""
    if not 0 <= state.sCount[line] < state.blkIndent:
        return False
    text, below = _line_at(state, line).strip("*_"), state.skipEmptyLines(line + 1)
    return text[:1].isupper() and text[-1] == ":" and below < end and bool(_marker(state, below))


def lists(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A list with any marker. An item holds what is indented two spaces past its marker."""
    if not (marker := _marker(state, start)):
        return False
    if not silent:
        _list(state, start, end, marker, [])
        return True
    if state.parentType != "paragraph" or state.sCount[start] < state.blkIndent:
        return True
    # A wrapped sentence can put "12." or "(b)" at the start of a line.
    opens = marker.value <= (1,) or _line_at(state, start - 1).endswith(":")
    return opens and marker.end < len(_line_at(state, start))


def _list(state: StateBlock, line: int, end: int, marker: Marker, outer: list[Marker]) -> None:
    depth_limit(state, line, end, False)
    state.push("list_open", "ul", 1).map = [line, line + 1]
    while True:
        indent = state.sCount[line]
        state.push("item_open", "li", 1).map = [line, line + 1]
        _contents(state, line, end, marker.end)
        line, following = _next_item(state, end, [marker, *outer])
        styles = [each.style for each in (marker, *outer)]
        while following and following.style not in styles and state.sCount[line] >= indent:
            # Authors often leave a sublist at its parent's indent.
            if not (_ends_with_colon(state) or (marker.value and following.opens_subclause)):
                break
            _list(state, line, end, following, [marker, *outer])
            line, following = _next_item(state, end, [marker, *outer])
        state.push("item_close", "li", -1)
        if not following or following.style != marker.style:
            break
        marker = following
    state.push("list_close", "ul", -1)


def _next_item(state: StateBlock, end: int, open_: list[Marker]) -> tuple[int, Marker | None]:
    line = state.skipEmptyLines(state.line)
    if line >= end or state.sCount[line] < state.blkIndent:
        return line, None
    marker = _marker(state, line)
    is_rule = not _line_at(state, line).strip("-*_ ") and len(_line_at(state, line)) > 2
    return line, marker.after(open_) if marker and not is_rule else None


def _ends_with_colon(state: StateBlock) -> bool:
    token = state.tokens[-2]
    return token.type == "inline" and token.content.rstrip("*_ ").endswith(COLONS)


def _contents(state: StateBlock, line: int, end: int, skip: int) -> None:
    """Parses what follows a marker of `skip` characters, and the lines indented under it."""
    saved = state.blkIndent, state.bMarks[line], state.tShift[line], state.sCount[line]
    state.blkIndent = state.sCount[line] + 2
    state.bMarks[line] += state.tShift[line] + skip
    state.tShift[line] = 0
    state.sCount[line] = state.blkIndent
    state.md.block.tokenize(state, line, end)
    state.line = max(min(state.line, end), line + 1)
    state.blkIndent, state.bMarks[line], state.tShift[line], state.sCount[line] = saved


def clause(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A clause with a typed number, such as 4.2, and the subclauses that follow it."""
    if not (number := _clause_number(state, start)):
        return False
    if silent:
        return _line_at(state, start - 1).endswith(tuple(".:;"))
    depth_limit(state, start, end, False)
    indent = state.sCount[start]
    state.push("list_open", "ul", 1).map = [start, start + 1]
    state.push("item_open", "li", 1)
    paragraph(state, start, end, False)
    leads_in = _ends_with_colon(state)
    while (line := state.skipEmptyLines(state.line)) < end and state.sCount[line] >= indent:
        inner, marker = _clause_number(state, line), _marker(state, line)
        if len(inner) > len(number) and inner[: len(number)] == number:
            clause(state, line, end, False)
        elif marker and (leads_in or marker.opens_subclause or state.sCount[line] > indent):
            _list(state, line, end, marker, [])
        else:
            break
        leads_in = False
    state.push("item_close", "li", -1)
    state.push("list_close", "ul", -1)
    return True


def definition(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line that opens with a colon defines the paragraph above it."""
    if not (found := re.match(r":[ \t]+", _line_at(state, start))):
        return False
    if silent:
        return True
    above = state.tokens[-1].type if state.tokens else ""
    if above not in ("p_close", "dd_close"):
        return False
    if above == "p_close":
        state.tokens[-3].tag = state.tokens[-1].tag = "dt"
    state.push("dd_open", "dd", 1).map = [start, start + 1]
    # Without a wrapper, the HTML parser would end this definition at a term inside it.
    state.push("section_open", "section", 1)
    _contents(state, start, end, found.end())
    state.push("section_close", "section", -1)
    state.push("dd_close", "dd", -1)
    return True


def _open_box(state: StateBlock, kind: str, rest: str, line: int) -> None:
    if quoted := _QUOTED_TITLE.fullmatch(rest):
        title = quoted[1]
    elif _MODIFIERS.fullmatch(rest):
        title = ""
    elif _KINDS.fullmatch(kind) or rest.lstrip()[0] in "[|":
        title = rest.strip(" |[]")
    else:
        # In "!!! Never share keys", the first word is not a type.
        title = kind + rest
    state.push("box_open", "details", 1).map = [line, line + 1]
    _push_inline(state, "summary", title.strip() or kind.capitalize(), line)


def admonition(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MkDocs' `!!! type "Title"`, `??? type` and `=== "Tab"`, above indented content."""
    if not (found := _ADMONITION.fullmatch(_line_at(state, start))):
        return False
    if silent:
        return True
    _open_box(state, found[2], found[3], start)
    outer, state.blkIndent = state.blkIndent, state.sCount[start] + 2
    state.line = below = start + 1
    first = state.skipEmptyLines(below)
    if first < end and state.sCount[first] >= state.blkIndent:
        state.blkIndent = min(state.sCount[first], state.blkIndent + 2)
        state.md.block.tokenize(state, below, end)
    elif first == below < end and state.sCount[below] >= outer:
        state.blkIndent = outer
        terminators = state.md.block.ruler.getRules("paragraph")
        if not any(rule(state, below, end, True) for rule in terminators):
            paragraph(state, below, end, False)
    state.blkIndent = outer
    state.push("box_close", "details", -1)
    return True


def alert(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """GitHub's `> [!WARNING]`, which makes a box of the quote that it opens."""
    in_quote = state.tokens and state.tokens[-1].type == "blockquote_open"
    if not in_quote or not (found := _ALERT.fullmatch(_line_at(state, start))):
        return False
    state.tokens[-1].meta["alert"] = True
    rest = found[2].strip()
    is_text = rest.endswith((".", "!"))
    _open_box(state, found[1], "" if is_text else rest, start)
    if is_text:
        _push_inline(state, "p", rest, start)
    state.line = start + 1
    state.md.block.tokenize(state, start + 1, end)
    state.push("box_close", "details", -1)
    return True


def container(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A `::: type Title` fence or its bare end. The HTML parser pairs them."""
    if not (found := _CONTAINER.fullmatch(_line_at(state, start))):
        return False
    if silent:
        return True
    level = state.level
    if info := re.fullmatch(r"\{?[.#]?([\w-]+)\}?(.*)", found[1].rstrip(": ")):
        attributes = found[1].startswith("{") and "}" in info[2] and "title=" not in info[2]
        _open_box(state, info[1], "" if attributes else info[2], start)
    elif found[1]:
        _open_box(state, "", found[1], start)
    else:
        state.push("box_close", "details", -1)
    state.level, state.line = level, start + 1
    return True


def _open(state: StateBlock, tag: str, line: int) -> Token:
    token = state.push(f"{tag}_open", tag, 1)
    token.map = [line, line + 1]
    return token


def _close(state: StateBlock, tag: str) -> None:
    state.push(f"{tag}_close", tag, -1)


def _push_rows(state: StateBlock, rows: list[tuple[int, list[str]]]) -> None:
    _open(state, "table", rows[0][0])
    for index, (line, cells) in enumerate(rows):
        _open(state, "tr", line)
        for text in cells:
            _push_inline(state, "td" if index else "th", text.strip(), line)
        _close(state, "tr")
    _close(state, "table")


def _split_row(row: str, columns: int) -> list[str]:
    row = row.removeprefix("|")
    row = row if row.endswith("\\|") else row.removesuffix("|")
    cells = _PIPE.split(row)
    if len(cells) > columns:
        cuts = [found.start() for found in _CODE_OR_PIPE.finditer(row) if found[1]]
        cells = [row[left + 1 : right] for left, right in pairwise([-1, *cuts, len(row)])]
    return [each.replace("\\|", "|") for each in cells]


def pipe_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """GitHub's table, except that cells past the last header are kept."""
    if start + 1 >= end or state.sCount[start + 1] < state.blkIndent:
        return False
    header, rule = _line_at(state, start), _line_at(state, start + 1)
    if "|" not in rule or "|" not in header:
        return False
    columns = re.split("[|+]", rule.strip("|"))
    if not all(map(_DELIMITER.fullmatch, columns)):
        return False
    if silent:
        return True
    rows, line = [(start, _split_row(header, len(columns)))], start + 2
    while line < end and state.sCount[line] >= state.blkIndent:
        text = _line_at(state, line)
        if "|" not in text or re.match(r"#+ |>|```", text):
            break
        rows.append((line, _split_row(text, len(columns))))
        line += 1
    _push_rows(state, rows)
    state.line = line
    return True


def simple_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line of headers above a run of dashes for each column, with one line to a row."""
    if start + 2 >= end or state.isEmpty(start + 2):
        return False
    if not _DASHES.fullmatch(_line_at(state, start + 1)):
        return False
    stop = start + 2
    while stop < end and not state.isEmpty(stop) and state.sCount[stop] >= state.blkIndent:
        stop += 1
    lines = [_columns(" " * state.sCount[n] + _line_at(state, n)) for n in range(start, stop)]
    cuts = [found.start() for found in re.finditer("-+", lines[1])][1:]
    rows: list[tuple[int, list[str]]] = []
    for line, text in enumerate(lines, start):
        if not text.strip("- "):
            continue
        inside = [cut for cut in cuts if cut < len(text)]
        if any(" " not in text[cut - 1 : cut + 1] for cut in inside):
            return False
        cells = (text[left:right] for left, right in pairwise([0, *inside, len(text)]))
        rows.append((line, [each.replace(_FILLER, "") for each in cells]))
    if not rows:
        return False
    _push_rows(state, rows)
    state.line = stop
    return True


@dataclass(slots=True)
class _Cell:
    line: int
    row: int
    left: int
    right: int
    rows: int = 1
    lines: list[str] = field(default_factory=list)


def grid_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Pandoc's grid table. One whose borders do not line up is listed as code."""
    if not _BORDER.fullmatch(_line_at(state, start)):
        return False
    if silent:
        return True
    stop = start + 1
    while stop < end and re.match(r"\||\+[-=: ].*[+|]$", _line_at(state, stop)):
        stop += 1
    lines = [_columns(_line_at(state, each)) for each in range(start, stop)]
    if not (cells := _grid_cells(lines, start)):
        _push_code(state, start, stop, state.blkIndent)
        return True
    rules = (n for n, text in enumerate(lines) if n and "=" in text and _BORDER.fullmatch(text))
    header_end = start + next(rules, 0)
    _open(state, "table", start)
    row = -1
    for cell in cells:
        # The HTML parser ends each row at the start of the next.
        for _ in range(row, cell.row):
            _open(state, "tr", cell.line)
            state.level -= 1
        row = cell.row
        tag = "th" if cell.line < header_end < stop - 1 else "td"
        spans = {"rowspan": cell.rows, "colspan": cell.right - cell.left}
        _open(state, tag, cell.line).attrs.update(spans)
        _push_cell(state, cell)
        _close(state, tag)
    _close(state, "table")
    state.line = stop
    return True


def _columns(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c + _FILLER * (unicodedata.east_asian_width(c) in "WF") for c in text)


def _grid_cells(lines: list[str], start: int) -> list[_Cell] | None:
    borders = {text for text in lines if _BORDER.fullmatch(text)}
    edges = sorted({at for text in borders for at, c in enumerate(text) if c == "+"})
    cells: list[_Cell] = []
    current: dict[int, _Cell] = {}
    row = 0
    for line, text in enumerate(lines[1:], start + 1):
        if _BORDER.fullmatch(text):
            row, current = row + bool(current), {}
            continue
        if not (pieces := _pieces(text, edges)):
            return None
        partial = re.search(r"\+[-=:]{3,}+\+", text) is not None
        for left, right, piece in pieces:
            cell = current.get(left)
            if partial and not piece.strip("-=:"):
                for column in range(left, right):
                    current.pop(column, None)
                continue
            if cell is None:
                cells.append(cell := current.setdefault(left, _Cell(line, row, left, right)))
            if cell.right != right:
                return None
            cell.rows += partial
            cell.lines.append(piece.replace(_FILLER, "").rstrip())
        row += partial
    return cells


def _pieces(text: str, edges: list[int]) -> list[tuple[int, int, str]]:
    """The text between each pair of borders on a line, with the columns that it spans."""
    found = [(n, at) for n, at in enumerate(edges[: len(text)]) if text[at : at + 1] in ("|", "+")]
    if len(found) < len(edges) and text.count("|") == len(edges) and text.endswith("|"):
        return [(n, n + 1, piece) for n, piece in enumerate(text.split("|")[1:-1])]
    if len(found) < 2 or found[-1] != (len(edges) - 1, len(text) - 1):
        return []
    return [(a, b, text[left + 1 : right]) for (a, left), (b, right) in pairwise(found)]


def _push_cell(state: StateBlock, cell: _Cell) -> None:
    # Each cell is parsed afresh, which starts markdown-it's own count of levels again.
    depth = state.env["grids"] = state.env.get("grids", 0) + 1
    if depth > 4:
        raise limits.too_deep()
    tokens: list[Token] = []
    state.md.block.parse(textwrap.dedent("\n".join(cell.lines)), state.md, state.env, tokens)
    state.env["grids"] -= 1
    for token in tokens:
        token.map = token.map and [each + cell.line for each in token.map]
        # A cell's lines end where its column does, which says nothing about its sentences.
        token.meta["wrapped"] = True
    state.tokens.extend(tokens)
