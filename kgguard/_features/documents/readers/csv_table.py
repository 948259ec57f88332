"""Reads CSV and TSV as people and spreadsheets save them, as one sheet with no name."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

from kgguard._features.documents import limits
from kgguard._features.documents.blocks import Block, Place, Row, Table, Unreadable, tables_in
from kgguard._features.documents.readers import sheet

# In a tie the earlier wins, since it is the less likely to be part of a cell's text.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 20
_DECLARED = re.compile(r'"?sep=([^\w\n"])"?[,;\t ]*(?:\n|\Z)', re.IGNORECASE)
_QUOTED = re.compile(f'(?<![^{_SEPARATORS}\\n]) *+"(?:[^"]++|"")*+"')
_LINE = re.compile(r"[^\n]+\n?|\n")
# Markdown's rule under a header, and its code fence.
_RULE = re.compile(r":?[-=]{3,}:?|```\w*")
# Exporters write ="007" so that Excel keeps the zeros.
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')


def read(text: str) -> list[Block]:
    """The titles, tables and notes of a file whose `text` has LF line endings."""
    budget = sheet.Budget()
    lines = []
    counts: dict[int | None, int] = {}
    # Every row is counted before any is laid out, so that a refusal is quick.
    for row, line, cells in list(_numbered(text, budget)):
        entries = tuple(sheet.Entry(at, _value(cell)) for at, cell in enumerate(cells) if cell)
        lines.append(sheet.Line(row, Place(line=line), entries))
        counts[line] = len(cells)
    found = sheet.blocks(lines, sheet.Hints(tabular=True), budget)
    _check(list(tables_in(found)), lines, counts, ended=text.rstrip(" ").endswith("\n"))
    return found


def _value(cell: str) -> str:
    kept = _KEPT_AS_TEXT.fullmatch(cell) if cell[0] == "=" else None
    return kept[1] if kept else cell


def _numbered(text: str, budget: sheet.Budget) -> Iterator[tuple[int, int, list[str]]]:
    """Each row that is not blank: its number in the grid, its first line and its bare cells."""
    text = text.removeprefix("\ufeff")
    # The module's own limit is 128 KiB a cell, which a long document passes.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    declared = _DECLARED.match(text)
    separator = declared[1] if declared else _separator(text[:_SAMPLE_CHARACTERS])
    body = text[declared.end() :] if declared else text
    row = 0
    for line, written in _split(body, separator, 2 if declared else 1):
        cells = list(map(str.strip, written))
        if any(cells) and all(map(_RULE.fullmatch, filter(None, cells))):
            continue
        row += 1
        if any(cells):
            # Spare columns are cheap, but not free.
            budget.spend(max(len(cells) - cells.count(""), len(cells) // 16))
            yield row, line, cells


def _split(text: str, separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    # Strict parsing would refuse the padding after a closing quote.
    padding = re.compile(f'(?<!")((?:"")*") +(?={re.escape(separator)}|$)')

    def source() -> Iterator[str]:
        for found in _LINE.finditer(text):
            if len(found[0]) > limits.CELLS:
                sheet.Budget().spend(found[0].count(separator))
            yield padding.sub(r"\1", found[0]) if '" ' in found[0] else found[0]

    reader = csv.reader(source(), delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error:
        raise Unreadable(
            f"has a quoted cell on line {line} that is not closed, or has text after its closing "
            "quote; double each quote inside a cell, or copy the file again if it was cut short"
        ) from None


def _separator(sample: str) -> str:
    # What is inside quotes says nothing of the separator.
    lines = list(islice(filter(None, _QUOTED.sub("q", sample).split("\n")), _SAMPLE_ROWS))
    scores = {separator: _score(lines, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def _score(lines: list[str], separator: str) -> float:
    """Higher as the separator splits more rows, and splits them alike."""
    sampled = [line.split(separator) for line in lines]
    split = [cells for cells in sampled if len(cells) > 1]
    if not split:
        return 0
    # In a file of one column, a few cells may hold what is elsewhere a separator.
    if separator != "," and len(sampled[0]) == 1 and len(split) < max(2, len(sampled) / 4):
        return 0
    usual, _ = Counter(map(len, split)).most_common(1)[0]
    weight = 2 if all(len(cells) == usual for cells in sampled) else 1
    return weight * sum(
        (1 if len(cells) == usual else 0.7) * (0.4 if _is_prose(cells, separator) else 1)
        for cells in split
    )


def _is_prose(cells: list[str], separator: str) -> bool:
    """Each separator could be punctuation or a decimal comma."""
    return separator in ",;" and all(
        after.startswith(" ") or (separator == "," and (before[-1:] + after[:1]).isdecimal())
        for before, after in pairwise(cells)
    )


def _is_header(row: Row) -> bool:
    return all(cell.header for cell in row.cells if cell.blocks)


def _check(
    tables: list[Table], lines: list[sheet.Line], counts: dict[int | None, int], ended: bool
) -> None:
    """Refuses a row whose cells may be under the wrong headers, or incomplete."""
    index = {line.place.line: at for at, line in enumerate(lines)}
    filled = {line.place.line: line.entries[-1].column + 1 for line in lines}
    any_header = any(_is_header(t.rows[0]) and len(t.rows[0].cells) > 1 for t in tables)
    for table in tables:
        header = [row.place.line for row in table.rows if _is_header(row)]
        body = [row.place.line for row in table.rows[len(header) :]]
        if not header:
            at = index[body[0]]
            # What looked like a title is the header of one column, whose cells lack quotes.
            under = at > 0 and lines[at - 1].row + 1 == lines[at].row
            if not any_header and under and counts[lines[at - 1].place.line] == 1:
                raise _too_long(body[0])
        width = max(counts[line] for line in header or body)
        named = max(filled[line] for line in header or body)
        # Where rows may end in an empty cell, a spare one may have been pushed along.
        open_ended = any(counts[line] == width and filled[line] < named for line in body)
        for line in body:
            if counts[line] > width and (
                filled[line] > named or (open_ended and filled[line] == named)
            ):
                raise _too_long(line)
        last = body[-1]
        if not ended and last == lines[-1].place.line and counts[last] < named:
            raise Unreadable(
                f"ends inside the row on line {last}; copy the file again, or end that line"
            )


def _too_long(line: int | None) -> Unreadable:
    return Unreadable(
        f"has more cells on line {line} than in its header; put quotes round a cell that holds "
        "the separator, or name the extra column"
    )
