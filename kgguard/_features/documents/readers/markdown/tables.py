"""Block rules for pipe tables, and for Pandoc's grid and simple tables."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass, field
from itertools import pairwise

from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from kgguard._features.documents.readers.markdown.rules import line_at, push_code, push_inline
from kgguard._features.documents.readers.markers import too_deep

_DELIMITER = re.compile(r"\s*+:?-++:?\s*+")
_PIPE = re.compile(r"(?<!\\)\|")
_CODE_OR_PIPE = re.compile(r"`[^`]*`|(?<!\\)(\|)")
_BORDER = re.compile(r"\+(?:[-=:]++\+)+")
_DASHES = re.compile(r"-{3,}+(?: ++-{3,}+)+")
# Holds the second column of a wide character, so that an offset is a column.
_FILLER = "\0"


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
            push_inline(state, "td" if index else "th", text.strip(), line)
        _close(state, "tr")
    _close(state, "table")


def _split(row: str, columns: int) -> list[str]:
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
    header, rule = line_at(state, start), line_at(state, start + 1)
    if "|" not in rule or "|" not in header:
        return False
    columns = re.split("[|+]", rule.strip("|"))
    if not all(map(_DELIMITER.fullmatch, columns)):
        return False
    if silent:
        return True
    rows, line = [(start, _split(header, len(columns)))], start + 2
    while line < end and state.sCount[line] >= state.blkIndent:
        text = line_at(state, line)
        if "|" not in text or re.match(r"#+ |>|```", text):
            break
        rows.append((line, _split(text, len(columns))))
        line += 1
    _push_rows(state, rows)
    state.line = line
    return True


def simple_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line of headers above a run of dashes for each column, with one line to a row."""
    if start + 2 >= end or state.isEmpty(start + 2):
        return False
    if not _DASHES.fullmatch(line_at(state, start + 1)):
        return False
    stop = start + 2
    while stop < end and not state.isEmpty(stop) and state.sCount[stop] >= state.blkIndent:
        stop += 1
    lines = [_columns(" " * state.sCount[n] + line_at(state, n)) for n in range(start, stop)]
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
    if not _BORDER.fullmatch(line_at(state, start)):
        return False
    if silent:
        return True
    stop = start + 1
    while stop < end and re.match(r"\||\+[-=: ].*[+|]$", line_at(state, stop)):
        stop += 1
    lines = [_columns(line_at(state, each)) for each in range(start, stop)]
    if not (cells := _grid_cells(lines, start)):
        push_code(state, start, stop, state.blkIndent)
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
        _open(state, tag, cell.line).attrs = {
            "rowspan": cell.rows,
            "colspan": cell.right - cell.left,
        }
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
        raise too_deep()
    tokens: list[Token] = []
    state.md.block.parse(textwrap.dedent("\n".join(cell.lines)), state.md, state.env, tokens)
    state.env["grids"] -= 1
    for token in tokens:
        token.map = token.map and [each + cell.line for each in token.map]
        # A cell's lines end where its column does, which says nothing about its sentences.
        token.meta["wrapped"] = True
    state.tokens.extend(tokens)
