"""Makes a module go through sets and objects in sorted order, as `opa eval` does.

OPA's WebAssembly runtime keeps them in hash tables, and visits the buckets in turn. So
`concat(",", {"a", "b"})` or `[x | some x in set]` would come out in another order than under
`opa test`, and a denial could be lost. Each bucket is a sorted list, so with a constant hash
function there is one bucket, in the right order. The price is that a lookup is linear.

The binary format is at https://webassembly.github.io/spec/core/binary/.
"""

from collections.abc import Iterator
from io import BytesIO

_HEADER_BYTES = 8
_CUSTOM, _IMPORTS, _CODE = 0, 2, 10
_FUNCTION_NAMES = 1
_HASH_FUNCTION = b"opa_value_hash"
# No locals; `i32.const 0`; `end`.
_RETURN_ZERO = b"\x00\x41\x00\x0b"
_NOP = b"\x01"


def with_sorted_iteration(wasm: bytes) -> bytes:
    """Raises LookupError if this is not a module of OPA's."""
    stream = BytesIO(wasm)
    stream.seek(_HEADER_BYTES)
    index = 0
    bodies: list[range] = []
    names: dict[bytes, int] = {}
    for section, end in _sections(stream, len(wasm)):
        if section == _IMPORTS:
            index -= _imported_functions(stream)
        elif section == _CODE:
            bodies = [_skip_bytes(stream) for _ in range(_number(stream))]
        elif section == _CUSTOM and _bytes(stream) == b"name":
            names = _function_names(stream, end)
    body = bodies[index + names[_HASH_FUNCTION]]
    # Padded to the same length, so that no offset in the module changes.
    constant = _RETURN_ZERO[:-1].ljust(len(body) - 1, _NOP) + _RETURN_ZERO[-1:]
    return wasm[: body.start] + constant + wasm[body.stop :]


def _sections(stream: BytesIO, end: int) -> Iterator[tuple[int, int]]:
    """Each one's ID and end, with the stream at its start."""
    while stream.tell() < end:
        section, size = _number(stream), _number(stream)
        following = stream.tell() + size
        yield section, following
        stream.seek(following)


def _imported_functions(stream: BytesIO) -> int:
    """They are numbered before the module's own. OPA imports only functions and a memory."""
    functions = 0
    for _ in range(_number(stream)):
        _bytes(stream), _bytes(stream)
        is_function, flags = _number(stream) == 0, _number(stream)
        functions += is_function
        for _ in range(0 if is_function else 1 + (flags & 1)):
            _number(stream)
    return functions


def _function_names(stream: BytesIO, end: int) -> dict[bytes, int]:
    for part, _ in _sections(stream, end):
        if part == _FUNCTION_NAMES:
            pairs = [(_number(stream), _bytes(stream)) for _ in range(_number(stream))]
            return {name: index for index, name in pairs}
    return {}


def _number(stream: BytesIO) -> int:
    """Unsigned LEB128."""
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _bytes(stream: BytesIO) -> bytes:
    return stream.read(_number(stream))


def _skip_bytes(stream: BytesIO) -> range:
    size = _number(stream)
    return range(stream.tell(), stream.seek(size, 1))
