"""Just enough of Parquet to hand rows to Ladybug: four types, plain values, no compression.

CSV would need no code, but Ladybug parses a vector from it five times more slowly, cannot tell
"" from null in it, and reads commas and brackets inside a list's items as syntax. pyarrow would
be the largest dependency by far. Field numbers are those of the format's parquet.thrift.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, BinaryIO

import numpy as np

from kgguard._graph.ladybug.schema import TEXT, TEXTS, TIME, VECTOR

_MAGIC = b"PAR1"
_GROUP_ROWS = 2_048
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_INT64, _FLOAT, _BYTE_ARRAY = 2, 4, 6
_UTF8, _LIST, _TIMESTAMP_MICROS = 0, 3, 10
_REQUIRED, _OPTIONAL, _REPEATED = 0, 1, 2
_PLAIN, _RLE = 0, 3
_DATA_PAGE = _UNCOMPRESSED = 0
_PHYSICAL = {TEXT: _BYTE_ARRAY, TEXTS: _BYTE_ARRAY, TIME: _INT64, VECTOR: _FLOAT}
_LOGICAL = {TEXT: _UTF8, TEXTS: _UTF8, TIME: _TIMESTAMP_MICROS}
_LISTS = (TEXTS, VECTOR)

# A value in Thrift's compact protocol: its type code and its bytes.
_Value = tuple[int, bytes]


def write_parquet(out: BinaryIO, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> None:
    """`columns` maps names to types of the graph's schema. Any cell may be None."""
    out.write(_MAGIC)
    groups, total, remaining = [], 0, iter(rows)
    while group := list(itertools.islice(remaining, _GROUP_ROWS)):
        start = out.tell()
        chunks = [
            _write_chunk(out, name, kind, cells)
            for (name, kind), cells in zip(columns.items(), zip(*group, strict=True), strict=True)
        ]
        groups.append(_struct({1: _list(chunks), 2: _i64(out.tell() - start), 3: _i64(len(group))}))
        total += len(group)
    schema = [_struct({3: _i32(_REQUIRED), 4: _string("rows"), 5: _i32(len(columns))})]
    for name, kind in columns.items():
        schema += _schema_elements(name, kind)
    _, footer = _struct({1: _i32(1), 2: _list(schema), 3: _i64(total), 4: _list(groups)})
    out.write(footer + _sized(footer)[:4] + _MAGIC)


def _schema_elements(name: str, kind: str) -> list[_Value]:
    leaf = {1: _i32(_PHYSICAL[kind])} | ({6: _i32(_LOGICAL[kind])} if kind in _LOGICAL else {})
    if kind not in _LISTS:
        return [_struct(leaf | {3: _i32(_OPTIONAL), 4: _string(name)})]
    return [
        _struct({3: _i32(_OPTIONAL), 4: _string(name), 5: _i32(1), 6: _i32(_LIST)}),
        _struct({3: _i32(_REPEATED), 4: _string("list"), 5: _i32(1)}),
        _struct(leaf | {3: _i32(_OPTIONAL), 4: _string("element")}),
    ]


def _write_chunk(out: BinaryIO, name: str, kind: str, cells: Sequence[Any]) -> _Value:
    """Write one column of one row group as a single page, and return its description."""
    count, levels = _list_levels(cells) if kind in _LISTS else _scalar_levels(cells)
    body = levels + _values(kind, [cell for cell in cells if cell is not None])
    page = _struct({1: _i32(count), 2: _i32(_PLAIN), 3: _i32(_RLE), 4: _i32(_RLE)})
    _, header = _struct({1: _i32(_DATA_PAGE), 2: _i32(len(body)), 3: _i32(len(body)), 5: page})
    offset, size = _i64(out.tell()), _i64(len(header) + len(body))
    out.writelines((header, body))
    path = [name, "list", "element"] if kind in _LISTS else [name]
    metadata = {
        1: _i32(_PHYSICAL[kind]),
        2: _list([_i32(_PLAIN), _i32(_RLE)]),
        3: _list([_string(part) for part in path]),
        4: _i32(_UNCOMPRESSED),
        5: _i64(count),
        6: size,
        7: size,
        9: offset,
    }
    return _struct({2: offset, 3: _struct(metadata)})


def _scalar_levels(cells: Sequence[Any]) -> tuple[int, bytes]:
    runs = itertools.groupby([cell is not None for cell in cells])
    return len(cells), _sized(b"".join([_run(level, len(list(run))) for level, run in runs]))


def _list_levels(cells: Sequence[Any]) -> tuple[int, bytes]:
    """Repetition is 0 where a list starts. Definition is 0 for null, 1 for [], 3 for an item."""
    count, repetitions, definitions = 0, [], []
    for length, run in itertools.groupby([None if cell is None else len(cell) for cell in cells]):
        lists, entries = len(list(run)), length or 1
        repetitions.append((_run(0, 1) + _run(1, entries - 1)) * lists)
        definitions.append(_run(3 if length else int(length == 0), entries * lists))
        count += entries * lists
    return count, _sized(b"".join(repetitions)) + _sized(b"".join(definitions))


def _values(kind: str, cells: Sequence[Any]) -> bytes:
    if kind == TIME:
        return np.array([(cell - _EPOCH) // _MICROSECOND for cell in cells], "<i8").tobytes()
    if kind == VECTOR:
        return np.concatenate(cells, dtype="<f4").tobytes() if cells else b""
    texts = itertools.chain.from_iterable(cells) if kind == TEXTS else cells
    return b"".join([len(data).to_bytes(4, "little") + data for data in map(str.encode, texts)])


def _run(level: int, count: int) -> bytes:
    return _varint(count << 1) + bytes([level]) if count else b""


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data


def _varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(out) + bytes([number])


def _i32(number: int) -> _Value:
    """Zigzag encoding doubles a number that is not negative, and none here is."""
    return 5, _varint(number << 1)


def _i64(number: int) -> _Value:
    return 6, _varint(number << 1)


def _string(text: str) -> _Value:
    data = text.encode()
    return 8, _varint(len(data)) + data


def _list(items: Sequence[_Value]) -> _Value:
    """There must be at least one item."""
    code, count = items[0][0], len(items)
    header = bytes([count << 4 | code]) if count < 15 else bytes([0xF0 | code]) + _varint(count)
    return 9, header + b"".join(data for _, data in items)


def _struct(fields: Mapping[int, _Value]) -> _Value:
    out, previous = b"", 0
    for number, (code, data) in sorted(fields.items()):
        out += bytes([(number - previous) << 4 | code]) + data
        previous = number
    return 12, out + b"\0"
