"""Files of records: JSON Lines, JSON, and CSV that has the columns `name` and `body`."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import orjson

from kgguard._features.documents.records import FIELDS, Fields, Invalid, Row, field_name
from kgguard._files import BadLine, json_object, numbered_lines
from kgguard.errors import InvalidInput

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_LINE = re.compile(r"[^\n]*\n?")
_NOT_A_RECORD = "not a JSON object; write each record as {...}"

# The header's line number, where the next line starts, the separator and the labels.
_Header = tuple[int, int, str, list[str]]


def rows(kind: str, text: str, file: str) -> Iterator[Row] | None:
    """None unless the file is one of records. `text` has LF line endings."""
    if kind == "csv":
        header = _header(text)
        return _table_rows(text, file, header) if header else None
    return (
        _json_lines(text, file)
        if kind == "jsonl"
        else _json(text, file)
        if kind == "json"
        else None
    )


def refuse_snapshot(text: str, file: str) -> None:
    """Raises InvalidInput for the files that go with --restore."""
    with suppress(BadLine):
        first = json_object(text.lstrip().partition("\n")[0].encode())
        if "body" not in first and first.get("kind") == "export":
            raise InvalidInput(f"{file} is a snapshot from `kg export`; pass --restore to load it")
        if "body" not in first and first.get("kind") == "review":
            raise InvalidInput(
                f"{file} holds review decisions; pass it as --review-decisions, with --restore"
            )


def _json_lines(text: str, file: str) -> Iterator[Row]:
    for number, line in numbered_lines(text):
        place = f"{file}, line {number}"
        try:
            yield Fields(place, number, json_object(line))
        except BadLine as problem:
            torn = "the line is cut short; copy the file again, or complete the record"
            yield Invalid(place, torn if problem.ends_early else str(problem))


def _json(text: str, file: str) -> Iterator[Row]:
    try:
        value: Any = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidInput(
            f"{file}, line {error.lineno}: not valid JSON at column {error.colno} ({error.msg}); "
            "correct it, or pass --input-format jsonl if it has one record on each line"
        ) from None
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        place = f"{file}, record {number}"
        yield Fields(place, None, item) if isinstance(item, dict) else Invalid(place, _NOT_A_RECORD)


def _table_rows(text: str, file: str, found: _Header) -> Iterator[Row]:
    """As spreadsheets save them: any usual separator, title rows, blank rows and spare columns."""
    above, start, separator, header = found
    names = [field_name(label) for label in header]
    if twice := next((name for name in FIELDS if names.count(name) > 1), None):
        raise InvalidInput(f"{file}, line {above}: two columns are called {twice}; rename one")
    # The module's own limit is 128 KiB a cell, which a long document passes.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        io.StringIO(text[start:]), delimiter=separator, skipinitialspace=True, strict=True
    )
    last = text.count("\n") + 1
    while True:
        line = above + reader.line_num + 1
        place = f"{file}, line {line}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # Where the next row starts is now unknown, so the rest cannot be read either.
            raise InvalidInput(
                f"{place}: a quoted cell is not closed, or has text after its closing quote; "
                "double each quote inside a cell, or copy the file again if it was cut short"
            ) from None
        if not "".join(cells).strip() or list(map(field_name, cells)) == names:
            continue
        if any(cell.strip() and not name for cell, name in _paired(cells, names)[_width(names) :]):
            problem = "has more cells than the header; put quotes round a cell with a separator"
            yield Invalid(place, problem)
        elif len(cells) < _width(names) and above + reader.line_num == last:
            yield Invalid(place, "the file ends inside this row; copy it again, or end the line")
        else:
            yield Fields(place, line, {name: cell for cell, name in _paired(cells, names) if name})


def _paired(cells: list[str], names: list[str]) -> list[tuple[str, str]]:
    return list(zip_longest(cells, names, fillvalue=""))


def _width(names: list[str]) -> int:
    return max(index for index, name in enumerate(names, 1) if name)


def _header(text: str) -> _Header | None:
    for number, line in zip(range(1, _HEADER_WITHIN + 1), _LINE.finditer(text), strict=False):
        for separator in _SEPARATORS:
            try:
                cells = next(csv.reader([line[0]], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            if {"name", "body"} <= set(map(field_name, cells)):
                return number, line.end(), separator, cells
    return None
