"""Just enough of WebAssembly's binary format to give a named function another body.

The format is at https://webassembly.github.io/spec/core/binary/. wasmtime validates the result.
"""

from collections.abc import Iterator
from io import BytesIO

_HEADER_BYTES = 8
_CUSTOM, _IMPORTS, _FUNCTIONS, _CODE = 0, 2, 3, 10
_FUNCTION_NAMES = 1


class Binary:
    """Raises LookupError for a module that is cut short, or has no names."""

    def __init__(self, wasm: bytes) -> None:
        self._header = wasm[:_HEADER_BYTES]
        self._sections = list(_sections(wasm[_HEADER_BYTES:]))
        streams = {section: BytesIO(data) for section, data in self._sections}
        self._imported = _imported_functions(streams[_IMPORTS])
        self._types = [_number(streams[_FUNCTIONS]) for _ in range(_number(streams[_FUNCTIONS]))]
        self._bodies = [_bytes(streams[_CODE]) for _ in range(_number(streams[_CODE]))]
        custom = (BytesIO(data) for section, data in self._sections if section == _CUSTOM)
        named = {_bytes(stream): stream.read() for stream in custom}
        names = BytesIO(dict(_sections(named[b"name"]))[_FUNCTION_NAMES])
        pairs = [(_number(names), _bytes(names)) for _ in range(_number(names))]
        self.functions = {name.decode(errors="replace"): index for index, name in pairs}

    def copy(self, name: str) -> int:
        """Adds a function with this one's type and body, and returns its index."""
        own = self.functions[name] - self._imported
        self._types.append(self._types[own])
        self._bodies.append(self._bodies[own])
        return self._imported + len(self._bodies) - 1

    def replace(self, name: str, instructions: bytes) -> None:
        no_locals, end = b"\x00", b"\x0b"
        self._bodies[self.functions[name] - self._imported] = no_locals + instructions + end

    def encode(self) -> bytes:
        changed = {
            _FUNCTIONS: leb128(len(self._types)) + b"".join(map(leb128, self._types)),
            _CODE: leb128(len(self._bodies)) + b"".join(map(_sized, self._bodies)),
        }
        sections = (
            bytes([each]) + _sized(changed.get(each, data)) for each, data in self._sections
        )
        return self._header + b"".join(sections)


def leb128(number: int) -> bytes:
    """The unsigned form."""
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + leb128(number >> 7)


def _sized(data: bytes) -> bytes:
    return leb128(len(data)) + data


def _sections(data: bytes) -> Iterator[tuple[int, bytes]]:
    stream = BytesIO(data)
    while stream.tell() < len(data):
        yield _number(stream), _bytes(stream)


def _imported_functions(stream: BytesIO) -> int:
    """They are numbered before the module's own. OPA imports only functions and a memory."""
    functions = 0
    for _ in range(_number(stream)):
        _module, _name, kind = _bytes(stream), _bytes(stream), _number(stream)
        type_or_flags = _number(stream)
        if kind == 0:
            functions += 1
        else:
            _limits = [_number(stream) for _ in range(1 + (type_or_flags & 1))]
    return functions


def _number(stream: BytesIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _bytes(stream: BytesIO) -> bytes:
    return stream.read(_number(stream))
